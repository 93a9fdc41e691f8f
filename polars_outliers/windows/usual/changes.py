"""When a flagged change becomes the new normal: it is accepted, goes back, lasts or recurs."""

from typing import Any

import numpy as np

from polars_outliers.runtime.jit import routine, step
from polars_outliers.windows.usual.forecast import (
    STILL_GOING_ON,
    Forecast,
    score_of,
    shifted,
    widened_to,
)
from polars_outliers.windows.usual.lanes import FEWEST_POINTS, Rules
from polars_outliers.windows.usual.memory import History, Lane
from polars_outliers.windows.usual.recurring import ABOVE, BELOW, UNTESTED, USUAL, repeats_every
from polars_outliers.windows.usual.refit import RECENT

_CLEAR = 2.0  # a fault's score. A lesser change may be a drift that the band just missed.
_LEANING = 0.25  # of a change
_SETTLING = 6  # the latest points of a change, whose trimmed mean is the new level
_RETURN = 8  # for so many times the patience, a level that was left is still usual


@step
def excuse(
    fit: Any,
    state: Any,
    rules: Rules,
    lane: Lane,
    history: History,
    now: int,
    usual: Forecast,
    off: float,
) -> tuple[Forecast, float, float]:
    """For a point outside its band: the forecast, deviation and score that it gets in the end."""
    is_recent = now < state.shifted_at + _RETURN * lane.patience
    if state.is_accepting or (is_recent and -usual.below < off + state.last_shift < usual.above):
        shift = off if state.is_accepting else -state.last_shift
        _shift_level(fit, state, now, shift, 0.0)
        return shifted(usual, shift), off - shift, score_of(usual, off - shift)
    if not rules.is_fault:
        fate = ABOVE if off > 0 else BELOW
        period = repeats_every(lane.steps, history.fates, now, fate, lane.steps_a_day)
        if period:
            _adopt_rhythm(state, lane, history, now, period, fate)
            return widened_to(usual, off), off, np.copysign(1.0, off)
    return usual, off, score_of(usual, off)


@step
def extend_run(
    fit: Any,
    state: Any,
    rules: Rules,
    lane: Lane,
    history: History,
    now: int,
    usual: Forecast,
    side: int,
) -> None:
    """Count a flagged point into the run on its side."""
    history.fates[now] = ABOVE if side > 0 else BELOW
    if side != state.side:
        state.run_start, state.run, state.side = now, 0, side
    state.run += 1
    if state.run % lane.patience == 0:
        half_width = (usual.above if side > 0 else usual.below) / STILL_GOING_ON
        shift = _size_of_change(history, now)
        is_slight = abs(shift) <= _CLEAR * rules.least
        is_drift = abs(shift) <= _CLEAR * half_width and _had_begun(state, history, shift)
        if is_slight or is_drift or not rules.is_fault:
            _settle(fit, state, history, now, shift, half_width)


@step
def _had_begun(state: Any, history: History, shift: float) -> bool:
    """Whether the last points that passed leaned this way too, as before a drift and not a step."""
    count, total = min(state.learned, _SETTLING), 0.0
    for place in range(state.learned - count, state.learned):
        total += history.offs[history.past[place]]
    return total / shift > _LEANING * count


@step
def _size_of_change(history: History, now: int) -> float:
    total, least, greatest, at = 0.0, np.inf, -np.inf, now
    for _ in range(_SETTLING):
        while history.fates[at] != history.fates[now]:
            at -= 1
        off = history.offs[at]
        total, least, greatest, at = total + off, min(least, off), max(greatest, off), at - 1
    return (total - least - greatest) / (_SETTLING - 2)


@routine
def _settle(
    fit: Any, state: Any, history: History, now: int, shift: float, half_width: float
) -> None:
    """A change has lasted: the level moves, and the points at the new one teach."""
    fates, offs, extras, past = history.fates, history.offs, history.extras, history.past
    fate = fates[now]
    for place in range(state.learned - 1, max(state.learned - 1 - 2 * RECENT, 0), -1):
        if not offs[past[place]] / shift > 0.5:
            break
        fates[past[place]] = UNTESTED  # the change began before it was seen
        extras[past[place]] += shift
    for at in range(state.run_start, now + 1):
        if fates[at] == fate and abs(offs[at] - shift) < half_width:
            fates[at], past[state.learned] = UNTESTED, at
            extras[at] += shift
            state.learned += 1
    _shift_level(fit, state, now, shift, shift)
    state.since_shift, state.refit_at = 3, state.learned


@step
def _shift_level(fit: Any, state: Any, now: int, shift: float, undone_by: float) -> None:
    fit.level += shift
    state.shift, state.last_shift, state.shifted_at = state.shift + shift, undone_by, now
    state.since_shift, state.side = 0, 0
    for at in range(RECENT - 1):
        state.recent[at] = 0.0


@routine
def _adopt_rhythm(
    state: Any, lane: Lane, history: History, now: int, period: int, fate: int
) -> None:
    """Start the history again from when a new rhythm began, with its peaks in it."""
    fates, state.learned = history.fates, 0
    for at in range(now):
        if lane.steps[at] > lane.steps[now] - 4 * period or now - at <= 2 * FEWEST_POINTS:
            if fates[at] == fate:
                fates[at] = USUAL
            if fates[at] in (UNTESTED, USUAL):
                history.past[state.learned] = at
                state.learned += 1
    state.refit_at = state.learned + 1
