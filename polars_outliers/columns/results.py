"""The columns that methods add."""

from collections.abc import Iterable

import polars as pl

from polars_outliers.errors import ColumnError

VERDICT: dict[str, pl.DataType] = {
    "outlier_score": pl.Float64(),
    "is_outlier": pl.Boolean(),
    "outlier_reason": pl.String(),
}
CLUSTER = {"outlier_cluster": pl.UInt32(), "outlier_cluster_size": pl.UInt32()}
ANGLE = {"outlier_angle": pl.Float64()}
BAND = dict.fromkeys(("outlier_expected", "outlier_low", "outlier_high"), pl.Float64())
WINDOW_START, SINCE = TIME_RESULTS = ("window_start", "since")  # of the time column's type
UNKNOWN_GROUP = "not judged: its group is unknown to the model"


def is_result(name: str) -> bool:
    """Whether a method added the column, with or without a suffix."""
    return name.startswith((*VERDICT, *CLUSTER, *ANGLE, *BAND))


def refuse_taken_names(taken: Iterable[str], wanted: Iterable[str]) -> None:
    if clashes := sorted(set(taken) & set(wanted)):
        raise ColumnError(
            f"The table already has a column {clashes[0]!r}. "
            "Drop it, or set suffix (such as '_2') to rename the new columns."
        )
