"""Values that are impossible on their own: a far block of one value, a wrong sign, or a lone
exception in a constant column. Their rows are flagged, and take no part in any fit.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.jit import kernel, routine, step

_FEWEST_ROWS = 8  # so that five are left when a third are set aside
_BLOCK_ROWS, _MOST_BLOCK_SHARE, _RARE_SHARE = 3, 1 / 3, 0.01
# How far a block lies from the rest, in its widths. 0 is then far from 100 +- 10. A column of a
# few values, such as list prices, often has one that is several widths from the others.
_FAR, _FAR_FROM_FEW, _MANY_VALUES = 1.5, 10.0, 20
# Where negative values continue a tail, about as many positive ones lie as near to zero. With
# this ratio, flipped signs count up to 1 row in 60, and more are regular, as refunds are.
_SIGN_RATIO = 30
_YEAR = 365.25 * 86_400
_TIME_WIDTHS, _FUTURE_YEARS = 5.0, 20.0  # a model must go on accepting later times
SIGNED, UNSIGNED, TIME = range(3)


class Limits(NamedTuple):
    """(below or above, feature, group)."""

    ends: Floats  # the last possible values
    blocks: Floats  # the value of the nearest block past each end, or NaN

    @classmethod
    def none(cls, features: int, groups: int) -> "Limits":
        ends = np.full((2, features, groups), np.inf)
        ends[0] = -np.inf
        return cls(ends, np.full(ends.shape, np.nan))

    @property
    def exist(self) -> Bools:
        """Per feature."""
        return np.asarray(np.isfinite(self.ends).any(axis=(0, 2)))

    def exceeded(self, feature: int, values: Floats, ids: Ints | slice) -> Bools:
        return (values < self.ends[0, feature][ids]) | (values > self.ends[1, feature][ids])


@kernel
def find_limits(ascending: Floats, offsets: Ints, kind: int, feature: int, limits: Limits) -> None:
    for group in range(len(offsets) - 1):
        begin, end = offsets[group], offsets[group + 1]
        while end > begin and np.isnan(ascending[end - 1]):
            end -= 1
        if end - begin < _FEWEST_ROWS:
            continue
        for side in range(2):  # the upper side is the lower side of the negated values
            sign = 1 - 2 * side
            values = ascending[begin:end][::sign]
            block_end = 0 if kind == TIME and side else _far_block(values, sign, kind == SIGNED)
            rest, limit = values[block_end:], -np.inf
            if block_end:
                limits.blocks[side, feature, group] = values[block_end - 1]
                limit = np.nextafter(sign * values[block_end - 1], np.inf)
            if kind == TIME:
                low, high = sign * rest[len(rest) // 100], sign * rest[-1 - len(rest) // 100]
                reach = max(_TIME_WIDTHS * (high - low), _YEAR * (_FUTURE_YEARS if side else 1.0))
                limit = max(limit, low - reach)
            elif rest[0] != rest[1] and rest[1] == rest[-1]:
                limit = np.nextafter(sign * rest[0], np.inf)
            if kind == SIGNED:
                limit = max(limit, _sign_limit(rest, sign))
            limits.ends[side, feature, group] = sign * limit


@routine
def _far_block(values: Floats, sign: int, signed: bool) -> int:
    """Where the innermost far block ends, or 0. `sign * values` is ascending."""
    count, found, start, scattered = len(values), 0, 0, 0
    while True:
        # Leap over runs that are too short for a block, but not over zero, which needs no copies.
        if scattered > 2 * _BLOCK_ROWS:
            bound = sign * values[start + (scattered - 1) // 2]
            stop = _count_below(
                values, sign, bound if sign * values[start] > 0 else min(bound, 0.0)
            )
            start, scattered = stop, scattered + stop - start
        stop = start + 1
        while stop < count and values[stop] == values[start]:
            stop += 1
        if stop > _MOST_BLOCK_SHARE * count + 1:
            return found
        is_far = False
        is_rare_zero = signed and values[start] == 0 and stop - start <= _RARE_SHARE * count + 1
        if is_rare_zero or stop - start >= max(_BLOCK_ROWS, scattered / 2):
            is_far = _is_far(
                sign * values[start], stop - start, values[stop:], sign, signed, is_rare_zero
            )
        found, scattered = (stop, 0) if is_far else (found, scattered + stop - start)
        start = stop


@routine
def _is_far(
    value: float, copies: int, rest: Floats, sign: int, signed: bool, is_rare_zero: bool
) -> bool:
    size, distinct = len(rest), _distinct(rest)
    low, middle = sign * rest[size // 100], sign * rest[size // 2]
    # The other side may hold a block too, so the width is taken from this side's half.
    width = max(2 * (middle - low), 12 * (sign * rest[size * 2 // 3] - middle))
    width = min(width, sign * rest[-1 - size // 100] - low)
    reach = (_FAR if distinct >= _MANY_VALUES else _FAR_FROM_FEW) * width
    if is_rare_zero and distinct >= _MANY_VALUES and middle > low:
        reach = min(reach, 2 * (middle - low))  # the commonest placeholder needs less distance
    if signed and distinct >= _MANY_VALUES and sign > 0 and value < 0 <= rest[0]:
        # Nor need one such as -1 be far, if it is the only value of its sign.
        second = rest[min(_count_below(rest, sign, np.nextafter(rest[0], np.inf)), size - 1)]
        if rest[0] - value > 3 * (second - rest[0]):
            return True
    nearer = _count_below(rest, sign, (value + low) / 2)
    return distinct >= 3 and width > 0 and low - value > reach and 2 * nearer <= copies


@routine
def _sign_limit(values: Floats, sign: int) -> float:
    wrong, zero = _count_below(values, sign, 0.0), _count_below(values, sign, 5e-324)
    if not wrong:  # a new value of the other sign is wrong once it is as large as usual ones
        return (
            -sign * values[zero + _SIGN_RATIO - 1] if zero + _SIGN_RATIO <= len(values) else -np.inf
        )
    size = np.nextafter(-sign * values[(wrong - 1) // 2], np.inf)
    if sign < 0 and size > -values[-1]:  # placeholders are negative, so this is a centred column
        return -np.inf
    return 0.0 if _count_below(values, sign, size) - zero >= _SIGN_RATIO * wrong else -np.inf


@step
def _count_below(values: Floats, sign: int, bound: float) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sign * values[middle] < bound else (low, middle)
    return low


@step
def _distinct(values: Floats) -> int:
    """Among at most 256 evenly spaced values."""
    stride, count = 1 + len(values) // 256, 1
    for place in range(stride, len(values), stride):
        count += values[place] != values[place - stride]
    return count
