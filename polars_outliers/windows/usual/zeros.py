"""Judge a zero, which has no logarithm, by the chance of a gap so long."""

from typing import Any

import numpy as np

from polars_outliers.runtime.jit import routine, step
from polars_outliers.windows.usual.forecast import (
    EXPECTED,
    LOW,
    SCORE,
    Forecast,
    report,
    strictness_at,
)
from polars_outliers.windows.usual.lanes import FEWEST_POINTS, JUDGED, TEACHES, Rules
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

_EMPTY_SCORE = 10.0  # of a window that could not be empty by chance
_ABOVE_ZERO = 1e-3  # of the expected value: the least that a band which excludes zero starts at


@routine
def follow_zero(
    fit: Any, state: Any, rules: Rules, lane: Lane, history: History, now: int, usual: Forecast
) -> None:
    found, mark = lane.found, lane.marks[now]
    score = _score_zero(fit, state, rules, lane, history, now, usual.mean)
    if mark & JUDGED and (fit.points > 0 or state.known >= FEWEST_POINTS):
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


@step
def _score_zero(
    fit: Any, state: Any, rules: Rules, lane: Lane, history: History, now: int, mean: float
) -> float:
    """Also settles the point's fate."""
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
    """For whole numbers, a negative binomial's."""
    if not fit.points:
        return 1.0
    if not state.is_whole:
        return 0.0
    expected = max(from_scale(fit, rules, mean) - 1, 1e-9)
    excess = max(fit.spread**2 - 1 / (expected + 1), 1e-6)
    return (1 + expected * excess) ** (-1 / excess)
