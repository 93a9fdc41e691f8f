"""The options of collective detection."""

from dataclasses import KW_ONLY, dataclass, replace
from datetime import date, datetime
from typing import Any, Literal, Self

import polars as pl

from polars_outliers.columns.results import VERDICT, WINDOW_START
from polars_outliers.errors import OptionError
from polars_outliers.limits import MAX_BINS, MAX_K, MAX_WINDOWS
from polars_outliers.options import Columns, Method, require, require_choice, require_count

Distance = Literal[
    "hellinger", "jensen_shannon", "kl", "bhattacharyya", "total_variation", "wasserstein", "ks"
]
Against = Literal["auto", "history", "peers", "all"]
Search = Literal["auto", "exact", "approximate", "bbf"]
Output = Literal["windows", "rows"]


@dataclass(frozen=True)
class Collective(Method):
    name = "collective"
    subject = "value"
    column_options = ("value", "group_by", "time")
    scoring_options = ("suffix", "start", "end", "output")
    results = {WINDOW_START: pl.Datetime("us"), "n_rows": pl.UInt32()} | VERDICT

    value: Columns | None = None
    _: KW_ONLY
    time: str | None = None
    every: str | None = None
    start: date | str | None = None
    end: date | str | None = None
    time_zone: str | None = None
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
        return {name: getattr(self, name) for name in ("time", "every", "time_zone", "volume")}

    def for_each_row(self) -> Self:
        return replace(self, output="rows")

    def during(self, start: datetime | None, end: datetime | None, zone: str | None) -> Self:
        return replace(self, start=start, end=end, time_zone=zone)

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
        for option in ("time", "every", "time_zone"):
            text = getattr(self, option)
            require(option, text, isinstance(text, str | None), "text")
        require_count("k", self.k, least=1, limit=MAX_K)
        require_count("bins", self.bins, least=2, limit=MAX_BINS)
        require_count("min_rows", self.min_rows, least=1)
        require_count("max_backtracks", self.max_backtracks, least=0)
        object.__setattr__(self, "max_backtracks", min(int(self.max_backtracks), MAX_WINDOWS))
        if (self.time is None) != (self.every is None):
            raise OptionError("time and every go together, as in time='ts', every='1d'.")
        if self.time is None:
            for option in ("start", "end", "time_zone"):
                if getattr(self, option) is not None:
                    raise OptionError(f"{option} needs windows: give time and every too.")
            if self.against == "history":
                raise OptionError("against='history' needs windows: give time and every too.")
