"""Put the features of each group on one scale."""

from typing import NamedTuple

import numpy as np

from polars_outliers.limits import LARGEST_VALUE
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.runtime.threads import run_ranges

# Robustly scaled values snap to this grid, so that 0.1 + 0.2 is a copy of 0.3.
_GRID = 2.0**-32
_CAP_QUANTILE, _CAP_FACTOR = 0.75, 3.0  # caps a normal feature at 3.5 standard deviations
_MODE_STEPS, _GAP_FACTOR, _MOST_SHRINKAGE = 32, 4.0, 50.0  # tuned on `benchmarks accuracy`
_BLOCK_ROWS = 128  # tuned on `benchmarks shapes`
_LARGE_OFFSET = 100.0  # in interquartile ranges: it costs a float two digits
_SAME_VALUE = 2e-7  # a float32 copy of a value is this near to it
_VALUES_PER_TASK = 100_000  # about a millisecond of work


class Scales(NamedTuple):
    centre: Floats  # (feature, group)
    spread: Floats  # infinite where a group has no value, which silences the feature
    quantum: Floats  # the decimal place to which offsets from the centre are exact, or 0
    jump: Floats  # added to a new value that differs from a column which was constant


def measure_scales(columns: Floats, groups: Groups, method: str, codes: Ints) -> Scales:
    """`columns` is (feature, row), finite or NaN. Category `codes` are left as they are."""
    shape, measured = (len(columns), len(groups)), np.setdiff1d(range(len(columns)), codes)
    scales = Scales(np.zeros(shape), np.ones(shape), np.zeros(shape), np.zeros(shape))

    def measure(start: int, stop: int) -> None:
        for feature in measured[start:stop]:
            ascending = groups.sort(columns[feature])
            parts = (part[feature] for part in scales)
            _measure_groups(ascending, groups.offsets, method == "robust", *parts)

    if method != "none":
        run_ranges(measure, len(measured), 1 + _VALUES_PER_TASK // columns.shape[1])
    return scales


def apply_scales(
    columns: Floats, groups: Groups, scales: Scales, method: str
) -> tuple[Floats, float]:
    """The scaled values as (row, feature), and the size of the largest."""
    values, snap = np.empty(columns.shape[::-1]), method == "robust"
    rows_per_task = 1 + _VALUES_PER_TASK // len(columns)
    shared = (columns, groups.ids, scales, snap, values)
    return values, max(run_ranges(_apply, len(values), rows_per_task, *shared))


@kernel
def _apply(
    start: int, stop: int, columns: Floats, ids: Ints, scales: Scales, snap: bool, values: Floats
) -> float:
    largest = 0.0
    for block in range(start, stop, _BLOCK_ROWS):  # a block's columns and rows both stay in cache
        for feature in range(len(columns)):
            for row in range(np.uint64(block), np.uint64(min(block + _BLOCK_ROWS, stop))):
                group = np.uint64(ids[row])
                centre, spread = scales.centre[feature, group], scales.spread[feature, group]
                offset = _tidy(columns[feature, row] - centre, scales.quantum[feature, group])
                value = offset / spread if spread < np.inf else 0.0
                if scales.jump[feature, group] and abs(offset) > _SAME_VALUE * abs(centre):
                    value += np.copysign(scales.jump[feature, group], value)
                if abs(value) > LARGEST_VALUE:
                    value = LARGEST_VALUE if value > 0 else -LARGEST_VALUE
                elif snap:
                    value = np.rint(value * (1 / _GRID)) * _GRID
                # One bit pattern for zero and one for NaN, since copies are found by their bits.
                values[row, feature] = value + 0.0 if value == value else np.nan
                largest = abs(value) if abs(value) > largest else largest
    return largest


@kernel
def _measure_groups(
    ascending: Floats,
    offsets: Ints,
    robust: bool,
    centres: Floats,
    spreads: Floats,
    quanta: Floats,
    jumps: Floats,
) -> None:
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
        else:  # a lone exception among these rows would lie this far out, in any unit
            jumps[group] = np.sqrt(len(values))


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
        place = count
        while place and steps[place - 1] > value - previous:
            steps[place] = steps[place - 1]
            place -= 1
        steps[place], previous = value - previous, value
    if steps[_MODE_STEPS // 2] == 0:
        return 0.0
    total, cap = 0.0, _GAP_FACTOR * steps[3 * _MODE_STEPS // 4 - 1]
    for size in steps:
        total += min(size, cap)
    return total
