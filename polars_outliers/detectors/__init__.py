"""Detectors: arrays in, arrays out. Listing one here puts it in SQL and in the contract tests."""

from polars_outliers.detectors.base import Detector, RowDetector
from polars_outliers.detectors.classic import Cof, Inflo, Knn, Lof
from polars_outliers.detectors.collective import Collective
from polars_outliers.detectors.conditional import Conditional
from polars_outliers.detectors.detect import Detect
from polars_outliers.detectors.knmod import Knmod
from polars_outliers.detectors.ospca import Ospca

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
