"""Put the features of each group on one scale."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from polars_outliers.limits import LARGEST_VALUE
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.runtime.keyed import quantiles_by
from polars_outliers.runtime.threads import run_pieces, run_ranges

# Robustly scaled values snap to this grid, so that 0.1 + 0.2 is a copy of 0.3.
_GRID = 2.0**-32
_CAP_QUANTILE, _CAP_FACTOR = 0.75, 3.0  # caps a normal feature at 3.5 standard deviations
_MODE_STEPS, _GAP_FACTOR, _MOST_SHRINKAGE = 32, 4.0, 50.0  # tuned on `benchmarks accuracy`
_LOG_UNIT_QUANTILE = 0.01  # of the sizes: nearly all values are then on the logarithmic part
# Tuned on `benchmarks flag_rates`. Three rows of a value are no accident.
_FEWEST_REGULAR, _RARE_SHARE, _SPARSE_SHARE, _SPARSE_REACH = 3, 0.1, 0.35, 10.0
_BLOCK_ROWS, _PIECE_ROWS, _WORK_PER_VALUE = 128, 1024, 10  # tuned on `benchmarks shapes`
# Beside the square of a larger value, float64 keeps under ten digits of an ordinary one.
_HUGE = 1e3
_LARGE_OFFSET = 100.0  # in interquartile ranges: it costs a float two digits
_SAME_VALUE = 2e-7  # a float32 copy of a value is this near to it
_VALUES_PER_TASK = 100_000  # about a millisecond of work


class Scales(NamedTuple):
    centre: Floats  # (feature, group)
    spread: Floats  # infinite where a group has no value, which silences the feature
    quantum: Floats  # the decimal place to which offsets from the centre are exact, or 0
    jump: Floats  # added to a new value that differs from a column which was constant
    unit: Floats  # values are first taken as asinh(x / unit), unless this is 0
    # In a column that is mostly 0 or has two values: how far a scaled value is rare but regular.
    regular: Floats

    def restore(self, dimension: int | Ints, ids: Ints, scaled: Floats) -> Floats:
        centre, spread, unit = (
            part[dimension, ids] for part in (self.centre, self.spread, self.unit)
        )
        values = centre + np.where(spread < np.inf, spread, 0.0) * scaled
        return np.where(unit > 0, unit * np.sinh(np.clip(values, -700, 700) * (unit > 0)), values)


def measure_scales(
    columns: Floats,
    groups: Groups,
    method: str,
    codes: Ints,
    inspect: Callable[[int, Floats], None] = lambda *_: None,
    in_logs: Sequence[int] = (),
) -> Scales:
    """`columns` is (dimension, row), finite or NaN. Category `codes` are left as they are.

    `inspect` sees each column sorted within its groups, which spares it a sort.
    """
    shape, measured = (len(columns), len(groups)), sorted({*range(len(columns))} - {*codes})
    scales = Scales(np.zeros(shape), np.ones(shape), *np.zeros((4, *shape)))

    def measure(start: int, stop: int) -> None:
        for dimension in measured[start:stop]:
            ascending = groups.sort(columns[dimension])
            inspect(dimension, ascending)
            if dimension in in_logs:
                sizes = np.where(ascending == 0, np.nan, np.abs(ascending))
                low = quantiles_by(sizes, groups.ids, len(groups), _LOG_UNIT_QUANTILE)[0][0]
                scales.unit[dimension] = np.nan_to_num(low, nan=1.0)
                ascending = _in_logs(ascending, groups.per_row(scales.unit[dimension]))
            _measure_groups(ascending, groups.offsets, method != "standard", dimension, scales)

    if method != "none":
        run_ranges(measure, len(measured), 1 + _VALUES_PER_TASK // columns.shape[1])
    return scales


def apply_scales(
    columns: Floats, groups: Groups, scales: Scales, method: str
) -> tuple[Floats, bool]:
    """The scaled values as (row, dimension), and whether any is huge. Uses up `columns`."""
    for dimension in np.flatnonzero(scales.unit.any(axis=1)):
        columns[dimension] = _in_logs(columns[dimension], groups.per_row(scales.unit[dimension]))
    values, snap = np.empty(columns.shape[::-1]), method in ("robust", "log")
    pieces, of_group = groups.pieces(_PIECE_ROWS)
    shared = (pieces.offsets, of_group.ids, columns, scales, snap, values)
    return values, any(run_pieces(_apply, pieces, _WORK_PER_VALUE * len(columns), *shared))


def _in_logs(values: Floats, units: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.arcsinh(np.clip(values / units, -1e300, 1e300))


@kernel
def _apply(
    start: int,
    stop: int,
    offsets: Ints,
    owners: Ints,
    columns: Floats,
    scales: Scales,
    snap: bool,
    values: Floats,
) -> int:
    huge, line = 0, np.empty(_BLOCK_ROWS)
    for piece in range(start, stop):
        group, end = owners[piece], offsets[piece + 1]
        for first in range(offsets[piece], end, _BLOCK_ROWS):  # its columns and rows stay in cache
            count = min(_BLOCK_ROWS, end - first)
            for feature in range(len(columns)):
                centre, spread = scales.centre[feature, group], scales.spread[feature, group]
                quantum, jump = scales.quantum[feature, group], scales.jump[feature, group]
                for row in range(count):  # with no branch, so that it vectorises
                    offset = _tidy(columns[feature, np.uint64(first + row)] - centre, quantum)
                    value = offset / spread if spread < np.inf else 0.0
                    differs = abs(offset) > _SAME_VALUE * abs(centre)
                    value += np.copysign(jump if differs else 0.0, value)
                    snapped = np.rint(value * (1 / _GRID)) * _GRID if snap else value
                    is_beyond = abs(value) > LARGEST_VALUE
                    value = np.copysign(LARGEST_VALUE, value) if is_beyond else snapped
                    # One bit pattern for zero and one for NaN: copies are found by their bits.
                    line[row] = value + 0.0 if value == value else np.nan
                    huge += abs(value) >= _HUGE
                for row in range(count):
                    values[np.uint64(first + row), feature] = line[row]
    return huge


@kernel
def _measure_groups(
    ascending: Floats, offsets: Ints, robust: bool, dimension: int, scales: Scales
) -> None:
    centres, spreads = scales.centre[dimension], scales.spread[dimension]
    quanta, jumps = scales.quantum[dimension], scales.jump[dimension]
    steps = np.empty(_MODE_STEPS)
    for group in range(len(centres)):
        begin, end = offsets[group], offsets[group + 1]
        while end > begin and np.isnan(ascending[end - 1]):
            end -= 1
        if end == begin:
            spreads[group] = np.inf
            continue
        values = ascending[begin:end]
        centres[group] = median = values[(len(values) - 1) // 2]
        if (
            robust
            and abs(median)
            > _LARGE_OFFSET * (values[3 * len(values) // 4] - values[len(values) // 4])
            > 0
        ):
            # Beside 1e9 a float holds 20.37 only roughly, and its error would settle ties.
            quanta[group] = 10.0 ** np.ceil(np.log10(abs(median) * 2.0**-50))
            for place in range(len(values)):
                values[place] = _tidy(values[place] - median, quanta[group])
            median = 0.0
        if robust:
            spread = _capped_deviation(
                values, median, _CAP_FACTOR * _usual_deviation(values, median)
            )
            within_modes = _range_without_gaps(values, steps) / 2
            if 0 < within_modes < spread:
                spread = max(within_modes, spread / _MOST_SHRINKAGE)
        else:
            shift = 0.0
            for value in values:
                shift += (value - median) / len(values)
            centres[group] += shift
            spread = _capped_deviation(values, centres[group], values[-1] - values[0])
        if 0 < spread < np.inf:
            spreads[group] = spread
            scales.regular[dimension, group] = (
                _regular_reach(values, median, centres[group]) / spread
            )
        else:  # a lone exception among these rows would lie this far out, in any unit
            jumps[group] = np.sqrt(len(values))


@step
def _regular_reach(values: Floats, median: float, centre: float) -> float:
    """How far from the centre the rare values of a sparse or two-valued column are ordinary."""
    if values[len(values) // 3] != values[2 * len(values) // 3]:
        return 0.0
    others = ends = 0
    for value in values:
        others += value != median
        ends += value == values[0] or value == values[-1]
    most = _RARE_SHARE if ends == len(values) else _SPARSE_SHARE * (median == 0)
    if not _FEWEST_REGULAR <= others <= most * len(values):
        return 0.0
    return _SPARSE_REACH * _usual_deviation(values, median) + abs(centre - median)


@step
def _tidy(offset: float, quantum: float) -> float:
    return np.rint(offset / quantum) * quantum if abs(offset) < 1e15 * quantum else offset


@step
def _usual_deviation(values: Floats, median: float) -> float:
    """The upper quartile of the deviations, among values that deviate by more than rounding."""
    rounding = abs(median) * 2.0**-50
    deviating = 0
    for place in range(len(values)):
        deviating += abs(values[place] - median) > rounding
    if deviating == 0:
        return 0.0
    # Drop the largest deviations from the two ends, finding by bisection how many from the low one.
    width = len(values) - (deviating - int(_CAP_QUANTILE * (deviating - 1)))
    low, most = 0, len(values) - 1 - width
    while low < most:
        middle = (low + most) // 2
        if median - values[middle] > values[middle + width + 1] - median:
            low = middle + 1
        else:
            most = middle
    return max(median - values[low], values[low + width] - median)


@step
def _capped_deviation(values: Floats, centre: float, cap: float) -> float:
    """The root mean square deviation, with none counted as more than `cap`."""
    total = 0.0
    for place in range(len(values)):
        share = abs(values[place] - centre) / cap
        share = 1.0 if share > 1.0 else share
        total += share * share
    return cap * np.sqrt(total / len(values))


@step
def _range_without_gaps(values: Floats, steps: Floats) -> float:
    """The 5% to 95% range with the gaps between modes closed; 0 for a column of few values."""
    previous = values[int(0.05 * len(values))]
    for count in range(_MODE_STEPS):
        value = values[int((0.05 + 0.9 * (count + 1) / _MODE_STEPS) * len(values))]
        steps[count], previous = value - previous, value
    usual, zeros = np.inf, 0
    for count in range(_MODE_STEPS):  # counting vectorises, and so beats a sort of so few
        no_larger = 0
        for other in range(_MODE_STEPS):
            no_larger += steps[other] <= steps[count]
        usual = min(usual, steps[count] if no_larger >= 3 * _MODE_STEPS // 4 else np.inf)
        zeros += steps[count] == 0
    if zeros > _MODE_STEPS // 2:
        return 0.0
    total, cap = 0.0, _GAP_FACTOR * usual
    for size in steps:
        total += min(size, cap)
    return total
