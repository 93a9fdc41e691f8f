"""Watch every column of a feed, window by window.

docs/monitor.md describes it. Its constants are tuned on `benchmarks incidents`, unless they say
otherwise.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

import polars as pl

from polars_outliers.columns.names import as_list
from polars_outliers.columns.results import SINCE, VERDICT, WINDOW_START
from polars_outliers.columns.roles import Roles, check_roles
from polars_outliers.options import Columns, require, require_choice
from polars_outliers.windows.options import InWindows, require_causal

Kind = Literal[
    "volume",
    "duplicates",
    "nulls",
    "scale",
    "sentinel",
    "new_value",
    "lost_value",
    "format",
    "timing",
    "distribution",
]
Kinds = Kind | Sequence[Kind] | None
Findings = Literal["findings", "metrics"]


@dataclass(frozen=True)
class Monitor(InWindows):
    name = "monitor"
    is_causal = True
    subject = "features"
    column_options = ("features", "group_by", "time")
    results = (
        {WINDOW_START: pl.Datetime("us")}
        | dict.fromkeys(("kind", "column", "segment", "metric"), pl.String())
        | dict.fromkeys(("observed", "expected", "low", "high"), pl.Float64())
        | {SINCE: pl.Datetime("us")}
        | VERDICT
    )
    only_with = dict.fromkeys(("metric", "low", "high", "is_outlier"), "metrics")

    features: Columns | None = None
    _: KW_ONLY
    roles: Roles | None = None
    kinds: Kinds = None
    output: Findings = "findings"

    @property
    def per_row(self) -> bool:
        return False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_causal(self, "time", "every")
        require_choice("output", self.output, Findings)
        check_roles(self.roles)
        are_kinds = all(kind in get_args(Kind) for kind in as_list(self.kinds))
        require("kinds", self.kinds, are_kinds, f"among {get_args(Kind)}")
