"""Detectors: arrays in, arrays out. Listing one here puts it in SQL and in the contract tests."""

from typing import Any

from polars_outliers.detectors.base import Columns, Detector, RowDetector
from polars_outliers.detectors.classic import Cof, Inflo, Knn, Lof
from polars_outliers.detectors.conditional import Conditional
from polars_outliers.detectors.detect import Detect
from polars_outliers.detectors.knmod import Knmod
from polars_outliers.detectors.ospca import Ospca
from polars_outliers.errors import OptionError, suggest
from polars_outliers.windows.collective.options import Collective

ROW_DETECTORS: tuple[type[RowDetector], ...] = (
    Knmod,
    Lof,
    Knn,
    Inflo,
    Cof,
    Ospca,
    Conditional,
    Detect,
)
DETECTORS: tuple[type[Detector], ...] = (*ROW_DETECTORS, Collective)
METHODS = {detector.name: detector for detector in DETECTORS}


def find_method(name: str) -> type[Detector]:
    if not isinstance(name, str) or name not in METHODS:
        raise OptionError(f"There is no method {name!r}. {suggest(str(name), METHODS, 'methods')}")
    return METHODS[name]


def make_detector(method: str, features: Columns | None, /, **options: Any) -> Detector:
    """`features` is collective's `value`."""
    return find_method(method).from_options(*([] if features is None else [features]), **options)
