"""A metric judged against its own past."""

from dataclasses import dataclass

from polars_outliers.columns.results import BAND, VERDICT
from polars_outliers.options import Columns
from polars_outliers.windows.options import OverTime, require_causal


@dataclass(frozen=True)
class Series(OverTime):
    name = "series"
    is_causal = True
    subject = "value"
    column_options = ("value", "group_by", "time")
    results = VERDICT | BAND

    value: Columns | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_causal(self, "time")
