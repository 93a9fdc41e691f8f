"""Walk along each series: forecast a point, judge it, and learn from it if it was usual."""

from typing import Any

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.interpreter import Starter, interpreted, plain_records
from polars_outliers.runtime.jit import kernel, routine, step
from polars_outliers.runtime.threads import run_pieces
from polars_outliers.windows.usual.changes import excuse
from polars_outliers.windows.usual.forecast import Forecast, forecast, report, score_of
from polars_outliers.windows.usual.lanes import (
    ACCEPTED,
    AMOUNT,
    FEWEST_POINTS,
    JUDGED,
    MONTH_END,
    PATIENCE,
    TEACHES,
    Bands,
    Lanes,
    Rules,
)
from polars_outliers.windows.usual.learning import learn, relearn
from polars_outliers.windows.usual.memory import (
    STATE,
    History,
    Lane,
    is_logarithmic,
    longest_period,
    reach_of,
)
from polars_outliers.windows.usual.recurring import MONTHS, UNUSED
from polars_outliers.windows.usual.refit import FIT, SCRATCH_ROWS
from polars_outliers.windows.usual.scales import to_scale
from polars_outliers.windows.usual.zeros import follow_zero, judge_after_zeros

_WORK_PER_POINT = 600
_INTERPRETED_POINTS = 30_000  # Python takes most of a compilation's time for these


def follow(lanes: Lanes, rules: Rules) -> Bands:
    found, groups = np.full((len(Bands._fields), len(lanes.values)), np.nan), lanes.groups
    if not len(lanes.values):
        return Bands(*found)
    # One set of types, so that the kernel is compiled once.
    parts = (groups.offsets, lanes.values, *lanes.times, *lanes[3:])
    kinds = (np.int64, float, np.int64, np.int8, np.int8, np.int64, float, float)
    arrays = (np.require(part, kind, ["C", "W"]) for part, kind in zip(parts, kinds, strict=True))
    casts = Rules.__annotations__.values()
    exact = Rules(*(cast(value) for cast, value in zip(casts, rules, strict=True)))
    shared = (*arrays, exact, found)
    period = max(map(interpreted(longest_period), np.unique(lanes.steps_a_day).tolist()))
    sizes = (int(groups.sizes.max()), period)

    def arguments(start: int, stop: int, records: Any = np.zeros) -> tuple[Any, ...]:
        models = (records(stop - start, FIT), records(stop - start, STATE))
        return start, *models, _blank_history(*sizes), *shared

    if _STARTER.should_interpret(len(lanes.values), arguments(0, 0)):
        with np.errstate(all="ignore"):
            interpreted(_follow)(*arguments(0, len(groups), plain_records))
    else:
        run_pieces(lambda start, stop: _follow(*arguments(start, stop)), groups, _WORK_PER_POINT)
    return Bands(*found)


def _blank_history(points: int, period: int) -> History:
    """Lanes take turns with it."""
    return History(
        fates=np.zeros(points, np.int8),
        offs=np.zeros(points),
        extras=np.zeros(points),
        past=np.zeros(points, np.int64),
        season=np.zeros(period),
        months=np.zeros((MONTH_END + 1, MONTHS)),
        work=np.zeros((SCRATCH_ROWS, max(min(interpreted(reach_of)(period), points), period))),
    )


@kernel
def _follow(
    first: int,
    fits: Any,
    states: Any,
    history: History,
    offsets: Ints,
    values: Floats,
    steps: Ints,
    days: Ints,
    marks: Ints,
    steps_a_day: Ints,
    strictness: Floats,
    noise: Floats,
    rules: Rules,
    found: Floats,
) -> None:
    for place in range(len(fits)):
        a, b, day = offsets[first + place], offsets[first + place + 1], steps_a_day[first + place]
        lane = Lane(
            values[a:b],
            steps[a:b],
            days[a:b],
            marks[a:b],
            strictness[a:b] if len(strictness) > 1 else strictness,
            noise[a:b],
            day,
            reach_of(longest_period(day)),
            max(PATIENCE, 2 * day),
            found[:, a:b],
        )
        _walk(fits[place], states[place], rules, lane, history)


_STARTER = Starter(_follow, _INTERPRETED_POINTS)


@routine
def _walk(fit: Any, state: Any, rules: Rules, lane: Lane, history: History) -> None:
    state.refit_at, state.is_whole = FEWEST_POINTS, True
    for day in range(MONTH_END + 1):
        for month in range(MONTHS):
            history.months[day, month] = 0.0
    for now in range(len(lane.values)):
        value, mark = lane.values[now], lane.marks[now]
        history.fates[now] = UNUSED
        state.is_accepting |= mark & ACCEPTED > 0
        if value != value or not mark & (JUDGED | TEACHES):
            continue
        if state.learned >= state.refit_at:
            relearn(fit, state, rules, lane, history)
        usual = forecast(fit, state, rules, lane, history, now)
        if value == 0 and is_logarithmic(state, rules):
            follow_zero(fit, state, rules, lane, history, now, usual)
        else:
            _follow_value(fit, state, rules, lane, history, now, usual)


@step
def _follow_value(
    fit: Any, state: Any, rules: Rules, lane: Lane, history: History, now: int, usual: Forecast
) -> None:
    off = to_scale(fit, rules, lane.values[now]) - usual.mean if fit.points else 0.0
    teaches, score = lane.marks[now] & TEACHES > 0, 0.0
    if fit.points and lane.marks[now] & JUDGED:
        score = score_of(usual, off)
        if teaches and abs(score) > 1 and abs(off) < np.inf:
            usual, off, score = excuse(fit, state, rules, lane, history, now, usual, off)
        report(fit, rules, lane, now, usual, score)
    elif lane.marks[now] & JUDGED and rules.kind == AMOUNT:
        judge_after_zeros(state, rules, lane, history, now)
    if teaches:
        learn(fit, state, rules, lane, history, now, usual, off, score)
