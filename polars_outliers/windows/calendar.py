"""The windows of the period that the data should cover."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from polars_outliers.errors import LimitError, OptionError
from polars_outliers.limits import MAX_WINDOWS, YEARS
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.windows.clock import DAY, Clock
from polars_outliers.windows.dates import Dates, dates_of, steps_of
from polars_outliers.windows.options import OverTime
from polars_outliers.windows.usual.lanes import FEWEST_POINTS

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_WEEKS_FOR_WEEKLY_RHYTHM = 3  # the fewest whose median withstands one odd week
_STRAY_WINDOWS, _STRAY_TIME = 30, 14 * DAY  # longer than a shop's holiday
_REMOTE = 10  # times the rest's span: no outage is that long
# With so many more windows than filled ones, an empty one means nothing and is not laid out.
_SPARSE_RATIO, _SPARSE_WINDOWS = 50, 20_000


class Calendar(NamedTuple):
    """Per slot, which is a window. No row lies between one's end and the next one's start."""

    starts: Ints
    ends: Ints
    wall_starts: Ints
    wall_lengths: Ints
    strays: Bools  # far from the rest, as a row dated 1970 is
    cycle: int
    usual_length: int
    starts_whole: bool
    ends_whole: bool

    @property
    def edges(self) -> Ints:
        return np.append(self.starts, self.ends[-1:])

    @property
    def phases(self) -> Ints:
        return self.wall_starts // self.usual_length % max(self.cycle, 1)

    @property
    def length(self) -> Floats:
        """Relative to a usual window."""
        return (self.ends - self.starts) / self.usual_length

    @property
    def clock_changes(self) -> Bools:
        return self.wall_lengths != self.ends - self.starts

    def slots(self, microseconds: Ints) -> Ints:
        if len(self.starts) and (np.diff(self.edges) == self.usual_length).all():
            return np.maximum((microseconds - self.starts[0]) // self.usual_length, -1)
        return np.searchsorted(self.edges, microseconds, side="right") - 1

    def dates(self, method: OverTime, clock: Clock) -> Dates:
        steps = steps_of(self.wall_starts, self.usual_length)
        found = dates_of(
            method, clock, self.starts, self.ends, self.wall_starts, steps, self.usual_length
        )
        return found._replace(excluded=found.excluded | self.strays)

    def phase_name(self, slot: int) -> str:
        """Such as " on a Tuesday at 09:00"."""
        moment = datetime(1970, 1, 1) + timedelta(microseconds=int(self.wall_starts[slot]))
        length = self.usual_length
        day = f" on a {_WEEKDAYS[moment.weekday()]}" if self.cycle * length > 2 * DAY else ""
        return "" if self.cycle <= 1 else day + (f" at {moment:%H:%M}" if length < DAY else "")


def single_window() -> Calendar:
    zero, one = np.zeros(1, np.int64), np.ones(1, np.int64)
    return Calendar(zero, one, zero, one, zero > 0, 0, 1, True, True)


def make_calendar(clock: Clock, filled: Ints, rows: Ints, cycle: int | None = None) -> Calendar:
    """The windows that cover the data's span, or the stated period.

    `filled` has the ascending starts of those with rows. Without any, the period must be stated.
    """
    are_strays = _strays(filled, rows, clock.length)
    regular = filled[~are_strays]
    first = int(regular[0]) if clock.start is None else clock.start
    last = int(regular[-1]) if clock.end is None else clock.end
    if not YEARS[0] <= first <= last <= YEARS[1] and not (
        len(filled) and YEARS[0] <= last <= first
    ):
        raise OptionError(
            "start and end must be within the years 1000 to 9000. Leave one out for an open end."
        )
    count = (last - first) // clock.length
    if count > max(_SPARSE_RATIO * len(regular), _SPARSE_WINDOWS) and len(regular):
        after = min(last, int(regular[-1]) + _SPARSE_WINDOWS * clock.length)
        spanned = _starts_between(clock, int(regular[-1]), after)
    elif count > MAX_WINDOWS:
        span = clock.to_times(np.array([first, last]))
        raise LimitError(
            f"From {span[0]} to {span[1]} there are over {MAX_WINDOWS:,} windows of {clock.every}. "
            "Use longer windows, or set start and end."
        )
    else:
        spanned = _starts_between(clock, first, last)
    starts = np.union1d(spanned, filled)
    strays = np.isin(starts, filled[are_strays]) & ((starts < first) | (starts > last))
    # Half a window more than the usual length is past any clock change, and in any next month.
    ends = clock.floor(starts + 3 * clock.usual_length // 2)
    ends = np.where(ends > starts, ends, clock.floor(starts + 2 * clock.usual_length))
    ends[:-1] = np.minimum(ends[:-1], starts[1:])
    wall = clock.wall_clock(starts)

    is_weekly = clock.length == DAY or last - first >= _WEEKS_FOR_WEEKLY_RHYTHM * 7 * DAY
    period = 7 * DAY if is_weekly else DAY
    cycle = cycle or (
        period // clock.length if clock.length <= DAY and period % clock.length == 0 else 1
    )
    lengths = clock.wall_clock(ends) - wall
    return Calendar(
        starts,
        ends,
        wall,
        lengths,
        strays,
        cycle,
        clock.usual_length,
        clock.start == starts[0],
        False,
    )


def _starts_between(clock: Clock, first: int, last: int) -> Ints:
    # Steps of elapsed time, since a step on the wall clock may land on a time that never was.
    starts = clock.floor(np.arange(first, last + 3 * clock.length, clock.length))
    if clock.zone or clock.length > 7 * DAY:  # a step may have jumped over a short window
        starts = np.append(starts, clock.floor(starts - 1))
    starts = np.unique(starts)
    return starts[
        np.searchsorted(starts, first, "right") - 1 : np.searchsorted(starts, last, "right")
    ]


def _strays(filled: Ints, rows: Ints, length: int) -> Bools:
    """A few windows before or after the rest, beyond a long gap."""
    gaps = np.diff(filled, prepend=filled[:1])
    runs = np.cumsum(gaps > max(_STRAY_WINDOWS * length, _STRAY_TIME))
    sizes = np.bincount(runs)
    if (
        len(sizes) < 2
        or not len(regular := np.flatnonzero(sizes >= min(FEWEST_POINTS, sizes.max())))
        or sizes.max() < 2
    ):
        return np.zeros(len(filled), bool)
    inside = (runs >= regular[0]) & (runs <= regular[-1])
    first, last = filled[inside][[0, -1]]
    is_small = np.bincount(runs, rows) < np.median(rows[inside]) / 2
    late = (runs > regular[-1]) & (is_small[runs] | (filled - last > _REMOTE * (last - first)))
    return (runs < regular[0]) | (late & (filled > filled[~late].max()))
