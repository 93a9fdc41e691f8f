"""What a point teaches: a little at once, and the rest at the next refit."""

from typing import Any

import numpy as np

from polars_outliers.runtime.jit import routine, step
from polars_outliers.windows.usual.changes import extend_run
from polars_outliers.windows.usual.forecast import Forecast
from polars_outliers.windows.usual.lanes import JUDGED, LAST_WORKDAY, MONTH_END, Rules
from polars_outliers.windows.usual.memory import History, Lane, is_logarithmic, longest_period
from polars_outliers.windows.usual.recurring import UNTESTED, USUAL, remember_day
from polars_outliers.windows.usual.refit import (
    NOISE,
    RECENT,
    STEP,
    TESTED,
    VALUE,
    add_deviation,
    refit,
)
from polars_outliers.windows.usual.scales import choose_unit, count_noise, to_scale

_SLOPE_GAIN = 0.2  # of the square of the level's


@step
def learn(
    fit: Any,
    state: Any,
    rules: Rules,
    lane: Lane,
    history: History,
    now: int,
    usual: Forecast,
    off: float,
    score: float,
) -> None:
    """Only a point inside its band moves the model. One outside may be the start of a change."""
    value, is_judged = lane.values[now], fit.points > 0 and lane.marks[now] & JUDGED > 0
    state.gap, state.is_dead, state.is_accepting, state.known = 0, False, False, state.known + 1
    history.offs[now], history.extras[now] = off, state.shift + usual.certain
    state.is_whole &= value == np.floor(value)
    if not (abs(score) < np.inf and abs(value) < np.inf):
        return
    side = int(score > 1) - int(score < -1)
    is_days_own = usual.possible != 0 and abs(off - usual.possible) < abs(off)
    if lane.days[now] and lane.marks[now] & LAST_WORKDAY:
        state.peaked_early = is_days_own
    elif lane.days[now] and fit.points and not (side and side == state.side):
        if lane.days[now] == MONTH_END and state.peaked_early:
            state.peaked_early = False
        else:
            remember_day(history.months, lane.days[now], off + usual.certain)
    if side:
        extend_run(fit, state, rules, lane, history, now, usual, side)
        return
    state.side = 0
    if not is_days_own:  # which is no lesson for other days
        history.fates[now], history.past[state.learned] = USUAL if is_judged else UNTESTED, now
        state.learned += 1
        if fit.points:
            _smooth(fit, state, usual.level, off / usual.width, lane.steps[now], is_judged)


@routine
def relearn(fit: Any, state: Any, rules: Rules, lane: Lane, history: History) -> None:
    """Refit to the latest points that teach, as if all were at today's level."""
    count, work = min(state.learned, lane.reach), history.work
    choose_unit(fit, state, rules, lane, history, count)
    for at in range(count):
        own = history.past[state.learned - count + at]
        value = lane.values[own]
        work[VALUE, at] = to_scale(fit, rules, value) + state.shift - history.extras[own]
        work[STEP, at], work[TESTED, at] = lane.steps[own], history.fates[own] == USUAL
        work[NOISE, at] = lane.noise[own] if len(lane.noise) else count_noise(rules, value)
    season = history.season[: longest_period(lane.steps_a_day)]
    refit(fit, season, work, count, lane.steps_a_day, is_logarithmic(state, rules))
    state.refit_at = state.learned + min(1 + state.learned // 4, lane.reach // 4)


@step
def _smooth(fit: Any, state: Any, level: float, off: float, step: int, is_judged: bool) -> None:
    """Holt's update of the level and the slope, with the deviation clipped as Huber does."""
    most = 2.5 * max(fit.spread, abs(off) * (fit.spread < 1e-100))
    clipped = min(max(off, -most), most)
    gain = max(fit.gain, 1 / (min(fit.points, state.since_shift if state.shift else 99) + 2))
    fit.level, fit.last_step = level + gain * clipped, step
    fit.slope += _SLOPE_GAIN * fit.gain**2 * clipped
    add_deviation(fit, off * is_judged)
    state.since_shift += 1
    for at in range(RECENT - 2, 0, -1):
        state.recent[at] = state.recent[at - 1]
    state.recent[0] = min(max(off, -1.6 * most), 1.6 * most)
