"""Add the table functions to a DuckDB connection."""

import threading
from typing import TYPE_CHECKING, Any

from polars_outliers.detectors import DETECTORS
from polars_outliers.surfaces.sql_macros import macro, returned_type

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_registering = threading.Lock()


def register(connection: "DuckDBPyConnection") -> None:
    """Add `outliers_knmod` and the other table functions to a DuckDB connection.

    Nothing is written to the database. Call it on every connection and cursor that needs them;
    calling it twice is harmless.
    """
    from polars_outliers.surfaces import sql_arrow

    functions: dict[str, tuple[Any, str, Any]] = {
        "__po_describe": (sql_arrow.describe_model, "VARCHAR", "native"),
        "__po_refuse_width": (sql_arrow.refuse_width, "BOOLEAN", "native"),
    }
    for detector in (*DETECTORS, None):
        name = f"__po_{detector.name if detector else 'score'}"
        functions[name] = (sql_arrow.arrow_function(detector), returned_type(detector), "arrow")  # type: ignore[arg-type]
    with _registering:  # the cursors of one database share its functions
        listing = "SELECT function_name FROM duckdb_functions() WHERE function_name LIKE '__po%'"
        present = {name for (name,) in connection.execute(listing).fetchall()}
        for name, (function, returns, kind) in functions.items():
            if name not in present:
                connection.create_function(
                    name, function, None, returns, type=kind, null_handling="special"
                )  # type: ignore[call-overload]
    for detector in (*DETECTORS, None):
        connection.execute(macro(detector))
