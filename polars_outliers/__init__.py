"""Outlier detection for Polars and DuckDB. Importing it adds the `.outliers` namespace."""

from polars_outliers import checks
from polars_outliers.datasets import make_orders, make_transactions
from polars_outliers.errors import (
    ColumnError,
    LimitError,
    ModelError,
    OptionError,
    OutliersError,
    SourceError,
)
from polars_outliers.models.model import Model, load
from polars_outliers.surfaces import namespaces as _namespaces  # noqa: F401
from polars_outliers.surfaces.chart import window_chart
from polars_outliers.surfaces.functions import (
    cells,
    clean,
    cof,
    collective,
    conditional,
    detect,
    inflo,
    knmod,
    knn,
    lof,
    monitor,
    ospca,
    series,
)
from polars_outliers.surfaces.models import fit, score
from polars_outliers.surfaces.roles import default_features, roles
from polars_outliers.surfaces.row_chart import row_chart
from polars_outliers.surfaces.sql import register
from polars_outliers.surfaces.time_chart import time_chart

__version__ = "0.2.0"

__all__ = [
    "ColumnError",
    "LimitError",
    "Model",
    "ModelError",
    "OptionError",
    "OutliersError",
    "SourceError",
    "cells",
    "checks",
    "clean",
    "cof",
    "collective",
    "conditional",
    "default_features",
    "detect",
    "fit",
    "inflo",
    "knmod",
    "knn",
    "load",
    "lof",
    "make_orders",
    "make_transactions",
    "monitor",
    "ospca",
    "register",
    "roles",
    "row_chart",
    "score",
    "series",
    "time_chart",
    "window_chart",
]
