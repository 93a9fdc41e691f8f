"""Every kind of value as a 42-bit code, so that one sketch and one binning serve them all.

Numbers keep their order and nine digits. A category's code is a hash of its text.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel
from polars_outliers.search.distinct import mix
from polars_outliers.windows.clock import DAY
from polars_outliers.windows.collective.grid import Batch, Grid, read_only

CODE_BITS = 42  # the other 22 of a 64-bit key number the group
MISSING = -1
_DROPPED_BITS = 64 - CODE_BITS
_MIDDLE = 1 << (CODE_BITS - 1)


class Variable(NamedTuple):
    """Something whose distribution is compared."""

    name: str
    place: int  # among the value columns
    kind: Literal["number", "whole number", "duration", "category", "time of day", "offset"]

    @property
    def title(self) -> str:
        return f"{self.name} into the window" if self.kind == "offset" else self.name

    @property
    def is_quantity(self) -> bool:
        return self.kind != "category" and not self.is_timing

    @property
    def is_timing(self) -> bool:
        return self.kind in ("time of day", "offset")


def variables(grid: Grid) -> list[Variable]:
    plan, found = grid.plan, []
    for place, (name, dtype) in enumerate(zip(plan.values, plan.value_types, strict=True)):
        if plan.clock and name == plan.time:
            if plan.clock.length != DAY:
                found.append(Variable(name, place, "offset"))
            if plan.clock.length >= DAY:
                found.append(Variable(name, place, "time of day"))
        elif dtype.is_numeric():
            found.append(Variable(name, place, "whole number" if dtype.is_integer() else "number"))
        else:
            found.append(Variable(name, place, "duration" if dtype == pl.Duration else "category"))
    return found


def encode(variable: Variable, batch: Batch, grid: Grid) -> Ints:
    column = batch.values.to_series(variable.place)
    if variable.kind == "category":
        return category_codes(column)
    if variable.is_timing:
        column = pl.Series(_timing(variable, batch, grid))
    elif variable.kind == "duration":
        column = column.dt.total_seconds(fractional=True)
    return _number_codes(read_only(column.cast(pl.Float64)))


def _timing(variable: Variable, batch: Batch, grid: Grid) -> Floats:
    """Seconds into the day or the window. Months are stretched to one length."""
    calendar, clock = grid.calendar, grid.plan.clock
    assert clock is not None
    times = np.where(batch.slots >= 0, batch.times, calendar.edges[0])
    if clock.length < DAY:
        return (times - calendar.edges[batch.slots]) / 1e6
    wall = clock.wall_clock(times)
    if variable.kind == "time of day":
        return wall % DAY / 1e6
    lengths = np.diff(calendar.wall_edges)
    return (wall - calendar.wall_edges[batch.slots]) * (np.median(lengths) / lengths / 1e6)[
        batch.slots
    ]


@kernel
def _number_codes(numbers: Floats) -> Ints:
    codes, bits = np.empty(len(numbers), np.int64), numbers.view(np.int64)
    for row in range(len(numbers)):
        size = ((bits[row] & (2**63 - 1)) + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS
        code = _MIDDLE - size if bits[row] < 0 else _MIDDLE + size
        codes[row] = code if numbers[row] == numbers[row] else MISSING
    return codes


def number_of(codes: Any) -> Any:
    """Of one code, or an array of them."""
    offsets = np.asarray(codes) - _MIDDLE
    sizes = np.minimum(np.abs(offsets), 0x7FF << (52 - _DROPPED_BITS)) << _DROPPED_BITS
    return np.copysign(sizes.view(np.float64), offsets)


def category_codes(column: pl.Series) -> Ints:
    """The same in every version of Polars, and for text, Categorical and Enum alike."""
    text = column.cast(pl.String)
    letters = text.str.join("").cast(pl.Binary).item() or b""
    lengths = text.str.len_bytes().cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    return _hash_words(np.frombuffer(letters, np.uint8), lengths)


@kernel
def _hash_words(letters: NDArray[np.uint8], lengths: Ints) -> Ints:
    codes, start = np.empty(len(lengths), np.int64), 0
    for row in range(len(lengths)):
        state = np.uint64(0xCBF29CE484222325)
        for place in range(start, start + lengths[row]):
            state = (state ^ letters[place]) * np.uint64(0x100000001B3)
        codes[row] = (
            np.int64(mix(state) >> np.uint64(_DROPPED_BITS)) if lengths[row] >= 0 else MISSING
        )
        start += max(lengths[row], 0)
    return codes
