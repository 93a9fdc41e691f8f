"""Connectors are installed on demand."""

from importlib.util import find_spec

from polars_outliers.errors import SourceError

_MODULES = {
    "delta": ["deltalake"],
    "excel": ["python_calamine"],
    "postgres": ["polars_database", "adbc_driver_postgresql"],
}


def require_extra(extra: str, why: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise SourceError(f"{why}. To read it: pip install 'polars-outliers[{extra}]'")
