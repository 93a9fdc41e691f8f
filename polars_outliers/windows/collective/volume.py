"""How strange each window's row count is, by the model of what is usual at a time."""

from typing import Any, NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.clock import DAY
from polars_outliers.windows.collective.expectation import FEWEST_WINDOWS, quantile_where
from polars_outliers.windows.collective.grid import Grid
from polars_outliers.windows.collective.options import DEFAULT_CUT
from polars_outliers.windows.dates import Dates, steps_a_day
from polars_outliers.windows.usual.follow import follow
from polars_outliers.windows.usual.lanes import (
    COUNT,
    JUDGED,
    LEAST_OF_COUNTS,
    TEACHES,
    Lanes,
    Rules,
    Times,
    strictness_for,
)

_RULES = Rules(COUNT, LEAST_OF_COUNTS, longest_upper_tail=1.0)
_WARM_UP_WEEKS, _LOOK_AHEAD_WEEKS = 3, 12  # of at least 7 windows each
_KEPT_WINDOWS, _KEPT_WEEKS = 200, 6  # six month ends, and all that the model remembers
# Standard deviations, windows and a share. Tuned on `benchmarks collective_accuracy`.
_ROUNDS, _STANDS_OUT, _DOUBT, _MANY = 3, 2.0, 8, 0.04
# Where a tenth of the counts are too high, a flag is right far more often, and needs less.
_RIFE, _RIFE_GAIN = 0.1, 1.2
_LARGE = 1.3  # times the expected count. A timetable's small steps hide nothing.
_OFTEN_SILENT = 0.05  # of the windows: more than holidays
_UNKNOWN_RHYTHM = 0.2  # the relative spread allowed in a history too short to show its weekdays


class History(NamedTuple):
    """The counts that teach, group after group. A model keeps the latest."""

    offsets: Ints
    is_rife: Bools  # per group: whether its counts were often far too high
    counts: Floats
    steps: Ints
    days: Ints
    marks: Ints


class Volume(NamedTuple):
    surprise: Floats  # the edge of the usual band is the default cut
    expected: Floats  # NaN where the count is not judged
    history: History


def judge_counts(grid: Grid, rows: Ints, trusted: Bools) -> Volume:
    """Each count against the earlier ones, and a group's first against the later ones."""
    groups, counts = grid.groups, rows / _lengths(grid)
    judged = grid.due & ~grid.excluded & ~grid.holidays
    teaches = judged & trusted & ~grid.partial & ~_uneven(grid)
    if not grid.plan.clock:
        none = np.zeros(np.count_nonzero(teaches), np.int8)
        history = History(
            np.array([0, len(none)]), np.zeros(1, bool), counts[teaches], none, none, none
        )
        return judge_new_counts(grid, rows, history)

    is_rife = np.zeros(len(groups), bool)
    found, teaches = _both_ways(grid, counts, judged, teaches)
    for _ in range(_ROUNDS):
        high = _often_high(counts, found, groups, teaches)
        is_masked = groups.sum(masked := high & teaches & (found[0] <= 1)) > 0
        if not is_masked.any():
            break
        is_rife |= is_masked & (groups.sum(high) > _RIFE * groups.sum(judged))
        again = judged & groups.per_row(is_masked)
        anew, teaches = _both_ways(grid, counts, again, teaches & ~masked)
        found = np.where(again, anew, found)

    kept = groups.where(teaches)
    times = grid.dates.times(grid.slots[teaches], kept)
    history = History(kept.offsets, is_rife, counts[teaches], *times)
    return _conclude(grid, counts, found, judged, history, groups.ids)


def _often_high(counts: Floats, found: Floats, groups: Groups, teaches: Bools) -> Bools:
    """Counts that stand out by the low side's spread, where enough do to have widened the band."""
    scores, expected = found
    usual = teaches & (scores != 0) & (np.abs(scores) <= 1)
    (low, sizes), (middle, _) = (quantile_where(scores, groups, usual, at) for at in (0.16, 0.5))
    edge = middle + _STANDS_OUT * (middle - low) * (1 + _DOUBT / np.maximum(sizes, 1))
    high = (scores > groups.per_row(edge)) & (counts > _LARGE * expected)
    return high & groups.per_row(groups.sum(high) >= 2 + _MANY * sizes)


def _both_ways(grid: Grid, counts: Floats, judged: Bools, teaches: Bools) -> tuple[Floats, Bools]:
    """(score or expected, window), and which windows still teach."""
    groups, dates, teaches = grid.groups, grid.dates, teaches.copy()
    found, is_filled = np.full((2, len(counts)), np.nan), judged & (counts > 0)
    strictness, week = _strictness(len(groups)), max(grid.calendar.cycle, 7)
    filled = groups.per_row(groups.sum(is_filled))
    before: Ints = np.cumsum(is_filled) - is_filled
    before -= before[groups.per_row(groups.starts)]  # how many windows with rows
    is_early = judged & (before < np.minimum(_WARM_UP_WEEKS * week, filled // 2))

    def walk(cells: Ints, lanes: Groups, dates: Dates) -> None:
        times = dates.times(grid.slots[cells], lanes)
        times.marks[~teaches[cells]] &= ~TEACHES
        found[:, cells] = _follow(grid, lanes, counts[cells], times, strictness)

    ahead = judged & (before < np.minimum(_LOOK_AHEAD_WEEKS * week, filled))
    backward = dates._replace(
        steps=-dates.steps, eras=-dates.eras, last_workdays=np.zeros_like(dates.last_workdays)
    )
    walk(np.flatnonzero(ahead)[::-1], Groups.of_sizes(groups.where(ahead).sizes[::-1]), backward)
    is_early &= ~np.isnan(found[0])
    early = found[:, is_early]
    teaches[is_early] &= np.abs(early[0]) <= 1
    walk(np.flatnonzero(judged), groups.where(judged), dates)
    found[:, is_early] = early
    return found, teaches


def judge_new_counts(grid: Grid, rows: Ints, history: History) -> Volume:
    """Each count as if it alone came after its group's history."""
    past, counts = Groups(history.offsets), rows / _lengths(grid)
    judged, found = grid.due & ~grid.excluded & ~grid.holidays, np.full((2, len(rows)), np.nan)
    owners = grid.groups.per_row(grid.known_as) % len(past)
    if grid.plan.clock and len(history.counts):
        cells = np.flatnonzero(judged & (past.sizes[owners] > 0))
        steps, days, marks = grid.dates.times(grid.slots[cells], grid.groups.subset(cells))
        # A window that is not later than the history stands for the next of its weekday.
        overlap, period = (
            history.steps[past.offsets[owners[cells] + 1] - 1] - steps,
            2 * grid.calendar.cycle,
        )
        steps = steps + period * np.maximum(overlap // max(period, 1) + 1, 0)
        new = owners[cells], counts[cells], steps, days, marks & ~TEACHES | JUDGED
        joined: list[Any] = list(map(np.append, (past.ids, *history[2:]), new))
        lane, values, *times = joined
        order = np.lexsort((times[0], lane))
        lanes = Groups.of_sizes(np.bincount(lane, minlength=len(past)))
        both = np.empty((2, len(order)))
        strictness = _strictness(len(past) - 1)
        both[:, order] = _follow(grid, lanes, values[order], Times(*times).take(order), strictness)
        found[:, cells] = both[:, len(history.counts) :]
    return _conclude(grid, counts, found, judged, history, owners)


def latest(history: History, cycle: int) -> History:
    """What a model keeps. With a time, one more group stands for those that it does not know."""
    if not cycle:
        return history
    past = Groups(history.offsets)
    kept = past.per_row(past.sizes) - past.positions <= max(_KEPT_WINDOWS, _KEPT_WEEKS * cycle)
    offsets = past.where(kept).offsets
    return History(
        np.append(offsets, offsets[-1]),
        np.append(history.is_rife, False),
        *(part[kept] for part in history[2:]),
    )


def _strictness(groups: int) -> float:
    return min(float(strictness_for(max(groups, 1))), DEFAULT_CUT)


def _follow(grid: Grid, lanes: Groups, counts: Floats, times: Times, strictness: float) -> Floats:
    """(score or expected, point)."""
    a_day = np.repeat(steps_a_day(grid.calendar.usual_length), len(lanes))
    return np.array(follow(Lanes(lanes, counts, times, a_day, np.array([strictness])), _RULES)[:2])


def _lengths(grid: Grid) -> Floats:
    """Months differ in length, so their counts are followed as rates."""
    is_monthly = grid.calendar.usual_length > 7 * DAY
    return grid.calendar.length[grid.slots] if is_monthly else np.ones(grid.window_count)


def _uneven(grid: Grid) -> Bools:
    return grid.calendar.clock_changes[grid.slots] & (grid.calendar.usual_length <= DAY)


def _conclude(
    grid: Grid, counts: Floats, found: Floats, judged: Bools, history: History, owners: Ints
) -> Volume:
    options, (scores, expected) = grid.plan.options, found
    if (unknown := judged & np.isnan(scores)).any():
        least = _UNKNOWN_RHYTHM * (grid.calendar.cycle > 1)
        found[:, unknown] = _among_others(counts[unknown], history, owners[unknown], least)
    scores[(scores > 0) & history.is_rife[owners]] *= _RIFE_GAIN
    # Where the clocks change, a window may hold the usual count, or more or less by its length.
    slack = np.where(_uneven(grid), np.abs(grid.calendar.length[grid.slots] - 1), 0)
    slack = np.where(slack > 0, slack + LEAST_OF_COUNTS, 0)
    is_excused = np.abs(counts - expected) <= np.maximum(options.min_change, slack) * expected
    is_excused |= (scores * options.side < 0) | (grid.partial & (scores < 0))
    surprise = np.where(is_excused, 0.0, DEFAULT_CUT * np.abs(np.nan_to_num(scores)))
    if len(grid.groups) > 1 and grid.plan.clock:
        surprise = _pool_silence(grid.slots, counts, surprise, history)
    return Volume(surprise, np.where(np.isnan(scores), np.nan, expected * _lengths(grid)), history)


def _pool_silence(slots: Ints, counts: Floats, surprise: Floats, history: History) -> Floats:
    """Small groups that are all empty at once share their evidence, unless that often happens."""
    is_silent = (np.bincount(slots, counts)[slots] == 0) & (surprise > 0)
    if not is_silent.any():
        return surprise
    totals = np.bincount(np.unique(history.steps, return_inverse=True)[1], history.counts)
    if np.count_nonzero(totals == 0) > 1 + _OFTEN_SILENT * len(totals):
        return surprise
    return np.where(is_silent, np.sqrt(np.bincount(slots, surprise**2))[slots], surprise)


def _among_others(counts: Floats, history: History, owners: Ints, least: float) -> Floats:
    """Scores and expected counts from the median, for windows with no order or too short a past."""
    past, filled, logs = Groups(history.offsets), history.counts > 0, np.log1p(history.counts)
    middle, sizes = quantile_where(logs, past, filled, 0.5)
    deviation = quantile_where(np.abs(logs - past.per_row(middle)), past, filled, 0.5)[0]
    expected = np.where(sizes >= FEWEST_WINDOWS, np.expm1(middle), np.nan)
    variance = np.maximum((1.4826 * deviation) ** 2, 1 / (1 + expected)) * (1 + 8 / (1 + sizes))
    width = np.maximum(DEFAULT_CUT * np.sqrt(variance + least**2), LEAST_OF_COUNTS)
    scores = (np.log1p(counts) - middle[owners]) / width[owners]
    return np.array([scores, expected[owners]])
