"""Zeros, which have no logarithm; and series that have had little else."""

from typing import Any

import numpy as np

from polars_outliers.runtime.jit import routine, step
from polars_outliers.windows.usual.forecast import (
    EXPECTED,
    HIGH,
    LOW,
    SCORE,
    Forecast,
    report,
    strictness_at,
)
from polars_outliers.windows.usual.lanes import ACCEPTED, FEWEST_POINTS, JUDGED, TEACHES, Rules
from polars_outliers.windows.usual.memory import History, Lane
from polars_outliers.windows.usual.recurring import (
    CLOSED,
    GAP,
    OUTAGE,
    UNUSED,
    gap_share,
    is_closed,
    mark_outage,
)
from polars_outliers.windows.usual.scales import from_scale

_CLOCKWORK = 0.5  # of Poisson's variance
_SAME_BY_CHANCE = 0.3  # about the chance of a small count's commonest value
_EMPTY_SCORE = 10.0  # of a window that could not be empty by chance
_BURST = 10.0  # times the greatest of a few values: all that can be said with no fit
_ABOVE_ZERO = 1e-3  # of the expected value: the least that a band which excludes zero starts at


@routine
def follow_zero(
    fit: Any, state: Any, rules: Rules, lane: Lane, history: History, now: int, usual: Forecast
) -> None:
    found, mark = lane.found, lane.marks[now]
    score = _score_zero(fit, state, rules, lane, history, now, usual.mean)
    if lane.steps_a_day == 1 and lane.steps[now] - lane.steps[0] < 7:
        mark &= ~JUDGED  # this weekday has not come before, and may always be empty
    if mark & JUDGED and not fit.points and state.known >= FEWEST_POINTS:
        _report_burst(state, rules, lane, history, now, state.learned)
    elif mark & JUDGED and fit.points:
        report(fit, rules, lane, now, usual, score)
        if history.fates[now] == CLOSED:
            found[EXPECTED, now] = 0.0
        # The band holds zero exactly if zero passes.
        if abs(found[SCORE, now]) <= rules.threshold:
            found[LOW, now] = min(found[LOW, now], 0.0)
        else:
            found[LOW, now] = max(found[LOW, now], _ABOVE_ZERO * found[EXPECTED, now])
    if mark & TEACHES:
        state.known += 1
    else:
        history.fates[now] = UNUSED


@routine
def judge_after_zeros(state: Any, rules: Rules, lane: Lane, history: History, now: int) -> None:
    """A value where nearly all were zero, as in a count of errors. Its own run is no evidence."""
    at, run = now, 0
    while at >= 0 and history.fates[at] not in (GAP, CLOSED, OUTAGE):
        if lane.marks[at] & ACCEPTED:
            return
        at, run = at - 1, run + int(history.fates[at] != UNUSED)
    if state.known - run >= FEWEST_POINTS:
        _report_burst(state, rules, lane, history, now, state.learned - run)


@routine
def _report_burst(
    state: Any, rules: Rules, lane: Lane, history: History, now: int, count: int
) -> None:
    """Against zero and the first `count` values that were not."""
    value = lane.values[now]
    least, greatest = 0.0, 1.0 if state.is_whole and value == np.floor(value) else 0.0
    for place in range(count):
        earlier = lane.values[history.past[place]]
        least, greatest = min(least, earlier), max(greatest, earlier)
    score = value / (_BURST * abs(greatest if value > 0 else least)) if value else 0.0
    lane.found[SCORE, now] = 0.0 if rules.side * score < 0 else score
    lane.found[EXPECTED, now] = 0.0
    lane.found[LOW, now] = -np.inf if rules.side > 0 else rules.threshold * _BURST * least
    lane.found[HIGH, now] = np.inf if rules.side < 0 else rules.threshold * _BURST * greatest


@step
def _score_zero(
    fit: Any, state: Any, rules: Rules, lane: Lane, history: History, now: int, mean: float
) -> float:
    """By the chance of a gap so long. Also settles the point's fate."""
    fates, day = history.fates, lane.steps_a_day
    state.is_dead, state.is_accepting = state.is_dead or state.is_accepting, False
    known = now
    while known and fates[known - 1] == UNUSED:
        known -= 1
    if state.is_dead or (known and is_closed(lane.steps, fates, known, lane.steps[now], day)):
        fates[now] = OUTAGE if state.is_dead else CLOSED
        return 0.0
    fates[now] = GAP
    if not state.gap:
        by_chance = _chance_of_zero(fit, state, rules, mean)
        state.gap_start, state.gap_chance = now, max(by_chance, gap_share(fates, known, lane.reach))
    gap = state.gap + 1
    state.gap += lane.marks[now] & TEACHES > 0
    # As the normal deviation that is as rare. Gaps come in runs, so later windows count less.
    deviation = np.sqrt(-(1 + gap) * np.log(max(state.gap_chance, 1e-300)))
    score = min(deviation / strictness_at(lane, now), _EMPTY_SCORE)
    if score > 1:
        mark_outage(fates, state.gap_start, now, day)
    return -score


@step
def _chance_of_zero(fit: Any, state: Any, rules: Rules, mean: float) -> float:
    """For whole numbers: a negative binomial's, or a binomial's if they run like clockwork."""
    if not fit.points:
        return 1.0
    if not state.is_whole:
        return 0.0
    expected = max(from_scale(fit, rules, mean) - 1, 1e-9)
    excess = max(fit.spread**2 - 1 / (expected + 1), 1e-6)
    chance = (1 + expected * excess) ** (-1 / excess)
    of_poisson = fit.spread**2 * (1 + 8 / fit.points) * (expected + 1 + 4 / (expected + 1))
    if of_poisson < _CLOCKWORK:
        binomial = of_poisson ** ((expected + 1 - of_poisson) / (1 - of_poisson))
        return min(chance, max(binomial, _SAME_BY_CHANCE**fit.points))
    return chance
