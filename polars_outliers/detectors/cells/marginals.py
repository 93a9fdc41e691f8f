"""Each quantity on its own: its two forms, raw and logarithmic, and its usual range in each.

A standard value is in one of the forms, from its median, in widths of its usual range.
"""

from typing import Any

import numpy as np

from polars_outliers.limits import LARGEST_VALUE
from polars_outliers.runtime.arrays import Floats, Ints, Records
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, routine, step
from polars_outliers.runtime.keyed import quantile

RAW, LOG = 0, 1
REGULAR_SHARE = 0.01  # of rows, for zero, a sign or more decimals to be regular
# In steps: under the least that a shifted decimal point leaves, and how far float32 is that exact.
_GRID_TOLERANCE, _GRID_STEPS = 0.009, 1e4
_FEWEST_STEPS = 2  # between the 5th and the 95th percentile
_HUGE = 1e300

MARGINAL = np.dtype(
    [
        ("centre", float),
        ("span", float),  # of the usual range: from the 1st to the 99th percentile
        ("unit", float),  # the logarithmic form is asinh(x / unit), which keeps the sign
        ("resolution", float),
        ("off_grid", float),  # the share of values that are not whole steps from the centre
        ("repeats", float),  # the share of rows whose value an earlier row has
        *((name, float, 2) for name in ("low", "median", "high", "width")),  # per form
        ("step", float, 2),  # the resolution at the centre, as a standard value
        ("natural", int),  # the form in which it is more symmetric
        ("has_zeros", bool),  # then zero is a state of its own, and no fit counts it
        ("varies", bool),
    ],
    align=True,
)


def fit_marginal(values: Floats, groups: Groups) -> Records:
    """One for each group."""
    marginals = np.zeros(len(groups), MARGINAL)
    _describe(groups.sort(np.clip(values, -_HUGE, _HUGE)), groups.offsets, marginals)
    return marginals


@kernel
def _describe(ascending: Floats, offsets: Ints, marginals: Records) -> None:
    spare = np.empty(len(ascending))
    for group in range(len(marginals)):
        begin, end, own = offsets[group], offsets[group + 1], marginals[group]
        while end > begin and np.isnan(ascending[end - 1]):
            end -= 1
        values, size = ascending[begin:end], end - begin
        negative, zeros, steps, inner, outer = 0, 0, 0, 0, 0
        for place in range(size):
            negative, zeros = negative + (values[place] < 0), zeros + (values[place] == 0)
            spare[steps] = values[place] - values[max(place - 1, 0)]
            steps += spare[steps] > 1e-9 * abs(values[place])
            inner, outer = (
                steps if 20 * place < size else inner,
                steps if 20 * place < 19 * size else outer,
            )
        own.has_zeros, own.repeats = zeros > REGULAR_SHARE * size, 1 - (steps + 1) / max(size, 1)
        skipped, low, centre, high = zeros if own.has_zeros else 0, 0.0, 0.0, 0.0
        counted = size - skipped
        if counted > 2:
            # The second most extreme value at least, so that one error in a small group sets none.
            first, middle = (counted + 99) // 100, (counted - 1) // 2
            low, centre, high = (
                values[first + skipped * (first >= negative)],
                values[middle + skipped * (middle >= negative)],
                values[counted - 1 - first + skipped * (counted - 1 - first >= negative)],
            )
        own.centre, own.varies = centre, high > low
        own.span = high - low if own.varies else abs(centre) if centre else 1.0
        # The steps between far values say nothing of the resolution.
        first, last = (inner, outer) if outer - inner >= _FEWEST_STEPS else (0, steps)
        finest = quantile(spare[first:last], 0.25) if steps else 0.0
        own.resolution = max(min(finest, own.span / (2 if own.varies else 100)), own.span * 1e-9)
        telling = strays = 1
        for place in range(size):
            offset = abs(values[place] - centre)
            spare[place - zeros * (place >= negative + zeros)] = abs(values[place])
            if (values[place] or not skipped) and 0 < offset < _GRID_STEPS * own.resolution:
                telling, strays = telling + 1, strays + is_off_grid(own, values[place])
        own.off_grid = strays / telling
        own.unit = quantile(spare[: size - zeros], 0.05) if size > zeros else 1.0
        rarer_sign = min(negative, size - zeros - negative)
        if not (own.has_zeros or rarer_sign > REGULAR_SHARE / 2 * size):
            own.unit /= 100
        _describe_forms(own, low, high)


@routine
def _describe_forms(own: Any, low: float, high: float) -> None:
    skew = 0.0
    for form in (RAW, LOG):
        own.low[form], own.high[form] = _in_form(own, form, low), _in_form(own, form, high)
        own.median[form] = _in_form(own, form, own.centre)
        fine = own.resolution / (np.hypot(own.centre, own.unit) if form else 1.0)
        own.width[form] = width = own.high[form] - own.low[form] + fine
        own.step[form] = fine / width
        above, below = own.high[form] - own.median[form], own.median[form] - own.low[form]
        skew += (1 - 2 * form) * abs(np.log((above / width + 1e-9) / (below / width + 1e-9)))
    own.natural = skew > 0.05 or own.centre == low < high


@step
def _in_form(own: Any, form: int, value: float) -> float:
    if form == RAW:
        return value
    size = abs(value) / own.unit
    size = LARGEST_VALUE if size > LARGEST_VALUE else size
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), value)  # np.arcsinh is slower


@step
def to_standard(own: Any, form: int, value: float) -> float:
    standard = (_in_form(own, form, value) - own.median[form]) / own.width[form]
    return np.copysign(LARGEST_VALUE, standard) if abs(standard) > LARGEST_VALUE else standard


@step
def from_standard(own: Any, form: int, standard: float) -> float:
    value = own.median[form] + own.width[form] * standard
    return own.unit * np.sinh(min(max(value, -300.0), 300.0)) if form else value


@step
def slope(own: Any, form: int, value: float) -> float:
    """Raw units to a standard unit, at this raw value."""
    return own.width[form] * (np.hypot(value, own.unit) if form else 1.0)


@step
def is_off_grid(own: Any, value: float) -> bool:
    """As 0.0289 is among whole cents."""
    steps = (value - own.centre) / own.resolution
    return abs(steps - np.rint(steps)) > _GRID_TOLERANCE and abs(steps) < _GRID_STEPS


@routine
def remoteness(own: Any, value: float) -> float:
    """How far past its usual range a value is in both forms. Over 1, it is wrong in any context."""
    least = np.inf if own.varies and value else 0.0
    for form in (RAW, LOG):
        inside = _in_form(own, form, value)
        beyond = max(inside - own.high[form], own.low[form] - inside)
        least = min(least, beyond / own.width[form] / (1 if form else 2))
    return least


@kernel
def standardise(values: Floats, offsets: Ints, marginals: Records, form: int, out: Floats) -> None:
    for group in range(len(marginals)):
        own = marginals[group]
        rows = range(np.uint64(offsets[group]), np.uint64(offsets[group + 1]))
        if form == RAW:  # a loop of its own vectorises
            for row in rows:
                out[row] = to_standard(own, RAW, values[row])
        else:
            for row in rows:
                out[row] = to_standard(own, LOG, values[row])


@kernel
def slopes(values: Floats, offsets: Ints, marginals: Records, forms: Ints) -> Floats:
    found = np.empty(len(values))
    for group in range(len(marginals)):
        for row in range(offsets[group], offsets[group + 1]):
            found[row] = slope(marginals[group], forms[group], values[row])
    return found
