"""The scale on which a series is followed: asinh(value / unit), unless the values are `PLAIN`.

That is a straight line well below the unit, and a logarithm well above it.
"""

from typing import Any

import numpy as np

from polars_outliers.runtime.jit import routine, step
from polars_outliers.windows.usual.lanes import AMOUNT, COUNT, PLAIN, Rules
from polars_outliers.windows.usual.memory import History, Lane
from polars_outliers.windows.usual.recurring import UNUSED

_COUNT_UNIT = 2.0  # asinh(count / 2) is a logarithm from about three rows on
_NEAR_ZERO = 0.3  # a spread of logarithms at which a normal metric reaches it
_LINEAR_UNIT, _LOGARITHMIC_UNIT = 1e5, 0.01  # times the mean size


@step
def to_scale(fit: Any, rules: Rules, value: float) -> float:
    if rules.kind == PLAIN:
        return value
    size = abs(value) / fit.unit
    if size > 1e8 or size < 1e-4:  # where the short formula would overflow, or lose digits
        return np.copysign(np.log(2 * size) if size > 1 else size, value)
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), value)


@step
def from_scale(fit: Any, rules: Rules, value: float) -> float:
    if rules.kind == PLAIN:
        return value
    if abs(value) < 1e-4:
        return fit.unit * value
    grown = np.exp(min(max(value, -700.0), 700.0))
    return fit.unit * (grown - 1 / grown) / 2


@step
def count_noise(rules: Rules, count: float) -> float:
    """Poisson's, on the scale."""
    if rules.kind != COUNT:
        return 0.0
    count = max(count, 1.0)
    return np.sqrt(count / (count * count + _COUNT_UNIT**2))


@routine
def choose_unit(
    fit: Any, state: Any, rules: Rules, lane: Lane, history: History, count: int
) -> None:
    """From the latest `count` points that teach. An amount that takes both signs is linear."""
    if rules.kind != AMOUNT:
        fit.unit = _COUNT_UNIT
        return
    first, size, negative = state.learned - count, 0.0, 0
    for at in range(history.past[first], history.past[state.learned - 1] + 1):
        negative += lane.values[at] < 0 and history.fates[at] != UNUSED
    for at in range(first, state.learned):
        size += abs(lane.values[history.past[at]]) / count
    # One wrong sign makes no signed series of a metric that is otherwise far from zero.
    is_far_from_zero = not state.is_signed and 0 < fit.spread < _NEAR_ZERO
    state.is_signed = negative > (1 + count // 50 if is_far_from_zero else 0)
    unit = (size or 1.0) * (_LINEAR_UNIT if state.is_signed else _LOGARITHMIC_UNIT)
    # Shifts were measured on the old scale, so it stays while it is of the right sort.
    if not (state.shift and (unit > 1e3 * fit.unit) == state.is_signed == (fit.unit > size)):
        fit.unit = unit
