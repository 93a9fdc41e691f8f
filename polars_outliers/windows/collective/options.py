"""Collective detection: windows whose distribution or row count is strange."""

from dataclasses import KW_ONLY, dataclass
from datetime import date
from typing import Literal

from polars_outliers.detectors.base import Columns, Detector, require, require_choice, require_count
from polars_outliers.errors import OptionError
from polars_outliers.limits import MAX_BINS, MAX_K, MAX_WINDOWS

Distance = Literal[
    "hellinger", "jensen_shannon", "kl", "bhattacharyya", "total_variation", "wasserstein", "ks"
]
Against = Literal["auto", "history", "peers", "all"]
Search = Literal["auto", "exact", "bbf"]
Output = Literal["windows", "rows"]


@dataclass(frozen=True)
class Collective(Detector):
    """Find the groups and time windows whose rows, taken together, look wrong.

    Returns one row per group and window: the keys, `window_start`, `n_rows`, `outlier_score`,
    `is_outlier` and `outlier_reason`.

    Args:
    value: Numeric or categorical columns. The time column stands for timing within a window.
    time: A Date or Datetime column. Without it, each group is one collection.
    every: The length of a window, as a Polars duration such as "1d".
    start: When the data should begin. By default, when it does.
    end: When the data should end, so that a feed that stopped shows as empty windows.
    time_zone: The zone in which windows are cut. By default, the column's.
    against: Compare with the group's "history", its "peers" in the same window, or "all"
        windows. "auto" is history where a group has enough, and all otherwise.
    distance: The statistical distance between distributions.
    k: How many similar windows make up a window's usual distribution.
    bins: About how many bins a numeric column gets.
    min_rows: The fewest rows whose distribution is judged.
    volume: Whether the row count is evidence too.
    reverse_filter: Whether to judge again without the windows that no normal one is near.
    search: "exact", "bbf" (best-bin-first, approximate) or "auto".
    max_backtracks: How many more leaves best-bin-first visits after its first.
    output: "windows", or "rows" for the input rows with their window's verdict.
    """

    name = "collective"
    subject = "value"
    column_options = ("value", "group_by", "time")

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
