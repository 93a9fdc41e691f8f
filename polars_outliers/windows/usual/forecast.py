"""What a point is expected to be, and the band around that."""

from typing import Any, NamedTuple

import numpy as np

from polars_outliers.runtime.jit import step
from polars_outliers.windows.usual.lanes import AMOUNT, COUNT, LAST_WORKDAY, MONTH_END, Rules
from polars_outliers.windows.usual.memory import History, Lane, is_logarithmic
from polars_outliers.windows.usual.recurring import day_effect
from polars_outliers.windows.usual.refit import RECENT, phase, side_spread, widening
from polars_outliers.windows.usual.scales import count_noise, from_scale, to_scale

_ROUNDING = 1e-6  # of a value: a float32 copy is nearer
_GOING_ON = 0.75  # of the band, after one flagged point
STILL_GOING_ON = 0.5  # after more
SCORE, EXPECTED, LOW, HIGH = range(4)  # the rows of `Lane.found`


class Forecast(NamedTuple):
    """On the series' scale."""

    level: float  # with the trend
    mean: float  # the level, the season and what is `certain`
    below: float  # from the mean to the band's edge
    above: float
    width: float  # how much more than usual this point varies
    certain: float  # what this day of the month adds
    possible: float  # what it may add


@step
def forecast(
    fit: Any, state: Any, rules: Rules, lane: Lane, history: History, now: int
) -> Forecast:
    level = fit.level + fit.slope * min(lane.steps[now] - fit.last_step, lane.reach // 4)
    season = history.season[phase(lane.steps[now], fit.period)] if fit.points else 0.0
    if len(lane.noise):
        noise = lane.noise[now]
    else:
        noise = count_noise(rules, from_scale(fit, rules, level + season))
    width = widening(fit, noise, season * is_logarithmic(state, rules))
    certain, possible = 0.0, 0.0
    if lane.days[now] and fit.points:
        least = 2.5 * max(fit.spread * width, noise)
        certain, possible = _day_of_month(state, rules, lane, history, now, least)
    mean, strictness = level + season + certain, strictness_at(lane, now)
    below = _half_width(fit, state, rules, 0, strictness, width, noise, mean) + max(-possible, 0)
    above = _half_width(fit, state, rules, 1, strictness, width, noise, mean) + max(possible, 0)
    if not possible and rules.drifts and min(fit.points, 2 * state.since_shift) >= 4 * RECENT:
        below, above = _narrow_for_drift(fit, state, rules, strictness, width, below, above)
    if state.side:  # a change that is under way needs less to go on
        ease = _GOING_ON if state.run == 1 else STILL_GOING_ON
        below, above = (below, above * ease) if state.side > 0 else (below * ease, above)
    return Forecast(level, mean, below, above, width, certain, possible)


@step
def strictness_at(lane: Lane, now: int) -> float:
    return lane.strictness[min(now, len(lane.strictness) - 1)]


@step
def score_of(usual: Forecast, off: float) -> float:
    return off / (usual.above if off > 0 else usual.below)


@step
def shifted(usual: Forecast, shift: float) -> Forecast:
    level, mean, below, above, width, certain, possible = usual
    return Forecast(level + shift, mean + shift, below, above, width, certain, possible)


@step
def widened_to(usual: Forecast, off: float) -> Forecast:
    level, mean, below, above, width, certain, possible = usual
    return Forecast(level, mean, max(below, -off), max(above, off), width, certain, possible)


@step
def report(fit: Any, rules: Rules, lane: Lane, now: int, usual: Forecast, score: float) -> None:
    """Write the score and the band, in the values' own units, as the user's options have them."""
    expected = from_scale(fit, rules, usual.mean)
    slack = rules.min_change * abs(expected)
    low = min(from_scale(fit, rules, usual.mean - rules.threshold * usual.below), expected - slack)
    high = max(from_scale(fit, rules, usual.mean + rules.threshold * usual.above), expected + slack)
    if slack and abs(score) > rules.threshold and abs(lane.values[now] - expected) <= slack:
        score = np.copysign(rules.threshold, score)
    lane.found[SCORE, now] = 0.0 if rules.side * score < 0 else score
    lane.found[EXPECTED, now] = expected
    lane.found[LOW, now] = -np.inf if rules.side > 0 else low
    lane.found[HIGH, now] = np.inf if rules.side < 0 else high


@step
def _day_of_month(
    state: Any, rules: Rules, lane: Lane, history: History, now: int, least: float
) -> tuple[float, float]:
    """A month that ends on a weekend may have its peak on its last workday instead."""
    is_last_workday = lane.marks[now] & LAST_WORKDAY > 0
    day = MONTH_END if is_last_workday else lane.days[now]
    certain, possible = day_effect(history.months, day, least, rules.is_fault)
    if is_last_workday or (day == MONTH_END and state.peaked_early):
        return 0.0, certain + possible
    return certain, possible


@step
def _half_width(
    fit: Any,
    state: Any,
    rules: Rules,
    side: int,
    strictness: float,
    width: float,
    noise: float,
    mean: float,
) -> float:
    """`side` is 0 below the mean, and 1 above it."""
    spread = side_spread(fit, side)
    if side:
        spread = min(spread, rules.longest_upper_tail * fit.spread)
    # About Student's quantile, for a spread from few points; and a new level is not yet sure.
    doubt = 1 + (strictness * strictness + 1) / 2.5 / max(fit.points - fit.period, 1)
    doubt *= 1 + 0.4 / (1 + state.since_shift) * (state.shift != 0)
    least = max(rules.least, _ROUNDING if is_logarithmic(state, rules) else _ROUNDING * abs(mean))
    if rules.kind == AMOUNT and state.is_whole:  # one more or fewer is never news
        least = max(least, 1.2 / np.hypot(abs(from_scale(fit, rules, mean)) - 0.5, fit.unit))
    if rules.kind == COUNT and not side:  # Poisson's lower tail is normal in the power 2/3
        count = max(from_scale(fit, rules, mean), 0.0)
        fewest = max(count ** (2 / 3) - strictness * count ** (1 / 6) / 1.5, 0.0) ** 1.5
        least = max(least, mean - to_scale(fit, rules, fewest))
    return max(strictness * max(doubt * spread * width, noise), least, 1e-300)


@step
def _narrow_for_drift(
    fit: Any, state: Any, rules: Rules, strictness: float, width: float, below: float, above: float
) -> tuple[float, float]:
    """The band that also keeps the mean of the latest deviations within its own."""
    earlier, most = 0.0, strictness * fit.recent_spread * (1 + 2 * RECENT / fit.points)
    for at in range(RECENT - 1):
        earlier += state.recent[at]
    floor = max(most * width, rules.least, min(below, above) / 3)
    return (
        min(below, max((RECENT * most + earlier) * width, floor)),
        min(above, max((RECENT * most - earlier) * width, floor)),
    )
