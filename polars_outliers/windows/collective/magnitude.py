"""Windows with values far beyond those of the others, or are stuck at an unusual one.

A histogram knows a value only by its bin, in which 1e9 looks like the top of the usual range. So
each window's least and greatest value are compared with those of its group's other windows.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.collective.codes import number_of
from polars_outliers.windows.collective.expectation import FEWEST_WINDOWS, quantile_where
from polars_outliers.windows.collective.histograms import NO_EXTREME, Histogram

# In widths of the usual range. The clean windows of `benchmarks collective_accuracy` stay within.
_SUSPECT_WIDTHS, _FAR_WIDTHS = 5, 10
_FAR_SURPRISE = 5.0  # just past the default cut; each further tenfold of distance adds 1
_ROWS_TO_BREAK_A_CONSTANT = 5  # the default of min_rows
_ROWS_TO_BE_STUCK = 12  # a value that half of all rows hold fills such a window once in 4,000
_SAME_VALUE = 1e-13  # of a constant, so that a distance from it is finite


class Ranges(NamedTuple):
    """Per group. NaN where it has too few windows."""

    usual: Floats  # (least or greatest, group), over the windows that are not suspect
    middle: Floats  # the lower quartile of the windows' least values, the upper of their greatest
    suspects: Ints
    constant: Ints  # windows that hold a single value

    def of_groups(self, places: Ints) -> "Ranges":
        """Some of the groups, and then one that is unknown, as is any at place -1."""
        places = np.append(places, -1)
        usual, middle = (np.append(one, [[np.nan]] * 2, axis=1)[:, places] for one in self[:2])
        return Ranges(usual, middle, *(np.append(one, 0)[places] for one in self[2:]))


def extremes_of(histogram: Histogram, scales: Ints) -> Floats:
    """(least, greatest, and the last kept from each end; window). NaN where there is none."""
    codes = histogram.extremes[: len(scales), :, [0, -1]].T.reshape(4, -1)
    numbers = number_of(np.abs(codes)) + histogram.bins.origins[scales]
    return np.where((codes > NO_EXTREME) & histogram.variable.is_quantity, numbers, np.nan)


def measure_ranges(extremes: Floats, rows: Ints, groups: Groups) -> Ranges:
    def quantiles(keep: Bools, share: float) -> Floats:
        ends = zip(extremes[:2], (share, 1 - share), strict=True)
        return np.array([quantile_where(end, groups, keep, at)[0] for end, at in ends])

    finite = np.isfinite(extremes[0]) & np.isfinite(extremes[1])
    finite &= groups.per_row(groups.sum(finite) >= FEWEST_WINDOWS)
    middle, constant = quantiles(finite, 0.25), finite & (extremes[0] == extremes[1])
    around = groups.per_row(middle.T).T
    suspect = _widths_beyond(extremes, around) > _SUSPECT_WIDTHS
    suspect |= _is_stuck(extremes, rows, around) & groups.per_row(groups.sum(constant) == 1)
    counts = (groups.sum(part).astype(np.int64) for part in (suspect, constant))
    # One wild row must not stretch the range, unless most windows are constant.
    suspect |= (_widths_beyond(extremes[1::-1], around) > _SUSPECT_WIDTHS) & (around[1] > around[0])
    return Ranges(quantiles(finite & ~suspect, 0.0), middle, *counts)


def magnitude_surprise(
    extremes: Floats, rows: Ints, ranges: Ranges, owners: Ints, are_members: bool
) -> Floats:
    """Each window's surprise. `are_members` says that the ranges were measured on these windows."""
    usual = ranges.usual[:, owners]
    widths, group_count = _widths_beyond(extremes, usual), np.isfinite(ranges.usual[0]).sum()
    # Where a constant is often broken, or among many groups by a few rows, that may be chance.
    telling = (rows >= _ROWS_TO_BREAK_A_CONSTANT) | (group_count == 1)
    telling &= ranges.suspects[owners] <= are_members
    far = (widths > _FAR_WIDTHS) & ((usual[1] > usual[0]) | telling)
    stuck = _is_stuck(extremes, rows, ranges.middle[:, owners])
    stuck &= ranges.constant[owners] <= are_members
    in_part = np.where(usual[1] > usual[0], _widths_beyond(extremes[:1:-1], usual), 0)
    widths, far = np.fmax(widths, in_part), far | (in_part > _FAR_WIDTHS)
    distance = np.log10(np.clip(np.nan_to_num(widths) / _FAR_WIDTHS, 1, 1e15))
    return np.where(far | stuck, _FAR_SURPRISE + distance, 0.0)


def _widths_beyond(extremes: Floats, usual: Floats) -> Floats:
    """How far the first of two values is above the range, or the second below it."""
    with np.errstate(over="ignore", invalid="ignore"):
        width = usual[1] - usual[0] + _SAME_VALUE * np.abs(usual[1]) + 1e-300
        return np.maximum(extremes[0] - usual[1], usual[0] - extremes[1]) / width


def _is_stuck(extremes: Floats, rows: Ints, middle: Floats) -> Bools:
    unusual = _widths_beyond(extremes, middle) > 0
    return unusual & (extremes[0] == extremes[1]) & (rows >= _ROWS_TO_BE_STUCK)
