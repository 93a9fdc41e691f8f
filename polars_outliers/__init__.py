"""Outlier detection for Polars and DuckDB. Importing it adds the `.outliers` namespace."""

from polars_outliers.datasets import make_transactions
from polars_outliers.errors import ColumnError, LimitError, OptionError, OutliersError
from polars_outliers.surfaces import namespaces as _namespaces  # noqa: F401
from polars_outliers.surfaces.chart import window_chart
from polars_outliers.surfaces.functions import collective, knmod
from polars_outliers.surfaces.sql import register
from polars_outliers.table.columns import default_features

__all__ = [
    "ColumnError",
    "LimitError",
    "OptionError",
    "OutliersError",
    "collective",
    "default_features",
    "knmod",
    "make_transactions",
    "register",
    "window_chart",
]
