"""The options of collective detection."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import polars as pl

from polars_outliers.columns.results import VERDICT, WINDOW_START
from polars_outliers.errors import OptionError
from polars_outliers.limits import MAX_BINS, MAX_K, MAX_WINDOWS
from polars_outliers.options import Columns, require, require_choice, require_count
from polars_outliers.windows.options import InWindows

Distance = Literal[
    "hellinger", "jensen_shannon", "kl", "bhattacharyya", "total_variation", "wasserstein", "ks"
]
Against = Literal["auto", "history", "peers", "all"]
Search = Literal["auto", "exact", "approximate", "bbf"]
Output = Literal["windows", "rows"]
DEFAULT_CUT = 4.5  # standard deviations; tuned on `benchmarks collective_accuracy`


@dataclass(frozen=True)
class Collective(InWindows):
    name = "collective"
    subject = "value"
    column_options = ("value", "group_by", "time")
    scoring_options = (
        "suffix",
        "start",
        "end",
        "output",
        "direction",
        "min_change",
        "exclude",
        "holidays",
    )
    results = {WINDOW_START: pl.Datetime("us"), "n_rows": pl.UInt32()} | VERDICT

    value: Columns | None = None
    _: KW_ONLY
    against: Against = "auto"
    distance: Distance = "hellinger"
    k: int = 40
    bins: int = 12
    min_rows: int = 5
    volume: bool = True
    reverse_filter: bool = True
    search: Search = "auto"
    max_backtracks: int = 105
    output: Output = "windows"

    @property
    def per_row(self) -> bool:
        return self.output == "rows"

    @property
    def timing(self) -> dict[str, Any]:
        return super().timing | {"volume": self.volume}

    def for_each_row(self) -> Self:
        return replace(self, output="rows")

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, choices in [
            ("against", Against),
            ("distance", Distance),
            ("search", Search),
            ("output", Output),
        ]:
            require_choice(option, getattr(self, option), choices)
        for option in ("volume", "reverse_filter"):
            switch = getattr(self, option)
            require(option, switch, isinstance(switch, bool), "True or False")
        require_count("k", self.k, least=1, limit=MAX_K)
        require_count("bins", self.bins, least=2, limit=MAX_BINS)
        require_count("min_rows", self.min_rows, least=1)
        require_count("max_backtracks", self.max_backtracks, least=0)
        object.__setattr__(self, "max_backtracks", min(int(self.max_backtracks), MAX_WINDOWS))
        if (self.time is None) != (self.every is None):
            raise OptionError("time and every go together, as in time='ts', every='1d'.")
        if self.time is None:
            for option in ("start", "end", "time_zone", "exclude", "holidays", "accept"):
                if getattr(self, option) is not None:
                    raise OptionError(f"{option} needs windows: give time and every too.")
            if self.against == "history":
                raise OptionError("against='history' needs windows: give time and every too.")
