"""The columns of a table as the cell model reads them, and the keys that they offer."""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints, read_only
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.keyed import combine

NO_KEY = -1
_HOUR = 3600
# In seconds: the step, and how many steps until it repeats. 0 never repeats.
TIME_KEYS = {
    "the hour": (_HOUR, 24),
    "the weekday": (24 * _HOUR, 7),
    "that hour": (_HOUR, 0),
    "those 6 hours": (6 * _HOUR, 0),
    "that day": (24 * _HOUR, 0),
    "that week": (168 * _HOUR, 0),
    "that month": (730 * _HOUR, 0),
}


class CellTable(NamedTuple):
    """Rows group after group."""

    quantities: list[Floats]  # NaN where missing
    categories: list[Floats]  # codes; NaN where missing
    times: list[Floats]  # seconds on the wall clock
    groups: Groups

    @property
    def columns(self) -> list[Floats]:
        return self.quantities + self.categories + self.times

    @property
    def judged(self) -> int:
        return len(self.quantities) + len(self.categories)

    @property
    def key_count(self) -> int:
        """Each judged column is a key, under its own number. Each time is several."""
        return self.judged + len(self.times) * len(TIME_KEYS)

    def column_of(self, key: int) -> int:
        return min(key, self.judged) + max(key - self.judged, 0) // len(TIME_KEYS)

    def time_key(self, key: int) -> str | None:
        return list(TIME_KEYS)[(key - self.judged) % len(TIME_KEYS)] if key >= self.judged else None

    def take(self, rows: Ints, groups: Groups) -> "CellTable":
        quantities, categories, times = ([one[rows] for one in part] for part in self[:3])
        return CellTable(quantities, categories, times, groups)

    def codes(self, key: int, rows: Ints | slice = slice(None)) -> Ints:
        values, name = self.columns[self.column_of(key)][rows], self.time_key(key)
        return _codes(
            read_only(values), np.empty(len(values), np.int64), *TIME_KEYS.get(name or "", (0, 0))
        )

    def chosen_codes(self, keys: Ints) -> Ints:
        """`keys` is (part, group). One code for each row's group and all its parts."""
        codes = self.groups.ids
        for part in keys:
            if len(part) == 1:
                own = np.zeros_like(codes) if part[0] == NO_KEY else self.codes(int(part[0]))
            else:
                own = np.zeros(len(codes), np.int64)
                for key in np.unique(part[part != NO_KEY]).tolist():
                    rows = np.flatnonzero(self.groups.per_row(part == key))
                    own[rows] = self.codes(key, rows)
            codes = combine(codes, own)
        return codes


@kernel
def _codes(values: Floats, codes: Ints, step: int, cycle: int) -> Ints:
    numbers = codes.view(np.float64)
    for row in range(len(values)):
        if values[row] != values[row]:
            codes[row] = -(2**62)
        elif step:
            steps = int(np.floor(values[row] / step))
            codes[row] = steps % cycle if cycle else steps
        else:  # Six digits are dropped, so that 0.1 + 0.2 is 0.3. Adding 0 merges the two zeros.
            numbers[row] = values[row] + 0.0
            codes[row] = (codes[row] + 2**19) >> 20
    return codes
