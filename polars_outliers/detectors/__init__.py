"""Detectors: arrays in, arrays out. Listing one here puts it in SQL and in the contract tests."""

from polars_outliers.detectors.base import Detector, RowDetector
from polars_outliers.detectors.collective import Collective
from polars_outliers.detectors.knmod import Knmod

ROW_DETECTORS: tuple[type[RowDetector], ...] = (Knmod,)
DETECTORS: tuple[type[Detector], ...] = (*ROW_DETECTORS, Collective)
