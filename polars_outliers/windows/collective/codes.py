"""Every kind of value as a 42-bit code, so that one sketch and one binning serve them all.

A number's code keeps the order and nine digits of its distance from an origin, which is 0 unless
that is too few. A category's code is a hash of its text.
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
# Below this a Float32 holds cents. There a code has a Float32's digits, so a copy is the same.
_FLOAT32_BELOW, _FLOAT32_SPARES = 2.0**17, 7  # bits of a code
_NOISE = 2.0**-46  # of a value: what is finer comes from the order in which it was summed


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


def encode(variable: Variable, batch: Batch, grid: Grid, scales: Ints, origins: Floats) -> Ints:
    """`scales` is each row's, and `origins` each scale's."""
    column = batch.values.to_series(variable.place)
    column = pl.Series(_timing(variable, batch, grid)) if variable.is_timing else column
    return codes_of(column, variable, origins[scales] if origins.any() else None)


def codes_of(column: pl.Series, variable: Variable, origins: Floats | None = None) -> Ints:
    if variable.kind == "category":
        return category_codes(column)
    numbers = read_only(as_numbers(column))
    if origins is not None:
        unit = np.ldexp(_NOISE, np.frexp(origins)[1])
        with np.errstate(over="ignore"):
            numbers = np.where(origins == 0, numbers, np.rint((numbers - origins) / unit) * unit)
        numbers.flags.writeable = False
    return _number_codes(numbers)


def as_numbers(column: pl.Series) -> pl.Series:
    is_duration = column.dtype == pl.Duration
    return column.dt.total_seconds(fractional=True) if is_duration else column.cast(pl.Float64)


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
    stretch = np.median(calendar.wall_lengths) / calendar.wall_lengths / 1e6
    return (wall - calendar.wall_starts[batch.slots]) * stretch[batch.slots]


@kernel
def _number_codes(numbers: Floats) -> Ints:
    codes, bits = np.empty(len(numbers), np.int64), numbers.view(np.int64)
    for row in range(len(numbers)):
        spare = _FLOAT32_SPARES * (abs(numbers[row]) < _FLOAT32_BELOW)
        size = ((bits[row] & (2**63 - 1)) >> (_DROPPED_BITS + spare - 1)) + 1 >> 1 << spare
        code = _MIDDLE - size if bits[row] < 0 else _MIDDLE + size
        codes[row] = code if numbers[row] == numbers[row] else MISSING
    return codes


def number_of(codes: Any) -> Any:
    """Of one code, or an array of them."""
    offsets = np.asarray(codes) - _MIDDLE
    sizes = np.minimum(np.abs(offsets), 0x7FF << (52 - _DROPPED_BITS)) << _DROPPED_BITS
    return np.copysign(sizes.view(np.float64), offsets)


def code_steps(codes: Ints) -> Ints:
    """How far each of these numbers' codes is from the next."""
    return np.where(np.abs(number_of(codes)) < _FLOAT32_BELOW, 1 << _FLOAT32_SPARES, 1)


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
