"""The windows of the period that the data should cover."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from polars_outliers.errors import LimitError, OptionError
from polars_outliers.limits import MAX_WINDOWS, YEARS
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.windows.clock import DAY, Clock

_AVERAGE_MONTH = 30.44 * DAY
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_WEEKS_FOR_WEEKLY_RHYTHM = 3  # the fewest whose median withstands one odd week


class Calendar(NamedTuple):
    """Slot `s` is the window from `edges[s]` up to `edges[s + 1]`."""

    edges: Ints
    wall_edges: Ints
    phases: Ints
    cycle: int
    length: Floats  # relative to a usual window
    clock_changes: Bools
    starts_whole: bool
    ends_whole: bool

    def slots(self, microseconds: Ints) -> Ints:
        return np.searchsorted(self.edges, microseconds, side="right") - 1

    def phase_name(self, slot: int) -> str:
        """Such as " on a Tuesday at 09:00"."""
        moment = datetime(1970, 1, 1) + timedelta(microseconds=int(self.wall_edges[slot]))
        length = np.median(np.diff(self.wall_edges[:9]))
        day = f" on a {_WEEKDAYS[moment.weekday()]}" if self.cycle * length > 2 * DAY else ""
        return "" if self.cycle <= 1 else day + (f" at {moment:%H:%M}" if length < DAY else "")


def single_window() -> Calendar:
    edges, zero = np.array([0, 1]), np.zeros(1, np.int64)
    return Calendar(edges, edges, zero, 0, np.ones(1), zero > 0, True, True)


def make_calendar(clock: Clock, first: int, last: int, cycle: int | None = None) -> Calendar:
    """The windows that cover the data's span, or the stated period."""
    first = first if clock.start is None else clock.start
    last = last if clock.end is None else clock.end
    if not YEARS[0] <= first <= last <= YEARS[1]:
        raise OptionError(
            "start and end must be within the years 1000 to 9000. Leave one out for an open end."
        )
    if (last - first) // clock.length > MAX_WINDOWS:
        span = clock.to_times(np.array([first, last]))
        raise LimitError(
            f"From {span[0]} to {span[1]} there are over {MAX_WINDOWS:,} windows of {clock.every}. "
            "Use longer windows, or set start and end to leave stray dates out."
        )
    # Steps of elapsed time, since a step on the wall clock may land on a time that never was.
    edges = clock.floor(np.arange(first, last + 3 * clock.length, clock.length))
    if clock.zone or clock.length > 7 * DAY:  # a step may have jumped over a short window
        edges = np.append(edges, clock.floor(edges - 1))
    edges = np.unique(edges)
    edges = edges[
        np.searchsorted(edges, first, "right") - 1 : np.searchsorted(edges, last, "right") + 1
    ]
    wall, lengths = clock.wall_clock(edges), np.diff(edges)

    period = (
        7 * DAY
        if clock.length == DAY or last - first >= _WEEKS_FOR_WEEKLY_RHYTHM * 7 * DAY
        else DAY
    )
    cycle = cycle or (
        period // clock.length if clock.length <= DAY and period % clock.length == 0 else 1
    )
    phases = wall[:-1] // clock.length % cycle
    usual = (
        _AVERAGE_MONTH * round(clock.length / _AVERAGE_MONTH)
        if re.search("mo|q|y", clock.every)
        else clock.length
    )
    changes = np.diff(wall) != lengths
    return Calendar(
        edges, wall, phases, cycle, lengths / usual, changes, clock.start == edges[0], False
    )
