"""A value beside its prediction, and the sign or power of ten that would bring them together."""

from typing import Any

import numpy as np

from polars_outliers.detectors.cells.marginals import (
    REGULAR_SHARE,
    from_standard,
    is_off_grid,
    slope,
    to_standard,
)
from polars_outliers.runtime.arrays import Floats, Ints, Records
from polars_outliers.runtime.jit import kernel, routine

_NEAR_A_POWER = 0.2  # decades; twice that from a hundredfold
_MOST_MISS = 2.5  # spreads
_EXACT = 0.02  # a relative spread under this is more than a repair can be asked to meet


@routine
def gap_of(own: Any, form: int, value: float, mean: float, factor: float) -> float:
    """From the prediction to the value times a factor, less what rounding could explain."""
    value, rounding = value * factor, own.resolution * abs(factor) / 2
    if value != value:
        return np.nan
    nearest = min(max(from_standard(own, form, mean), value - rounding), value + rounding)
    return to_standard(own, form, nearest) - mean


@routine
def repair(own: Any, form: int, value: float, mean: float, scale: float) -> tuple[float, float]:
    """The factor, or 1; and the chance that an arbitrary wrong value would be brought as near."""
    expected = from_standard(own, form, mean)
    decades, factor = np.log10(abs(expected / value)), -1.0
    if not abs(decades) < np.inf:
        return 1.0, 1.0
    if (expected > 0) == (value > 0):
        power = min(max(np.rint(decades), -9.0), 9.0)
        if not abs(decades - power) < _NEAR_A_POWER * min(abs(power), 2.0):
            return 1.0, 1.0
        factor = 10.0**power
        # 15,098 items are not 1.5098 items with a slipped point.
        if power < 0 and own.off_grid < REGULAR_SHARE and is_off_grid(own, value * factor):
            return 1.0, 1.0
    miss = abs(gap_of(own, form, value, mean, factor)) / scale
    relative = scale * slope(own, form, expected) / abs(expected)
    if not miss * min(relative / _EXACT, 1.0) < _MOST_MISS:
        return 1.0, 1.0
    rounding = own.resolution * max(factor, 1.0) / abs(expected)
    return factor, min((2 * max(miss, 0.3) * relative + rounding) / np.log(10), 1.0)


@kernel
def repairs(
    offsets: Ints, marginals: Records, forms: Ints, values: Floats, means: Floats, scales: Floats
) -> Floats:
    """(expected value, factor or chance, row)."""
    found = np.empty((3, len(values)))
    for group in range(len(marginals)):
        own, form = marginals[group], forms[group]
        for row in range(offsets[group], offsets[group + 1]):
            found[0, row] = from_standard(own, form, means[row])
            found[1, row], found[2, row] = repair(own, form, values[row], means[row], scales[row])
    return found
