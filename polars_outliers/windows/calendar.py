"""The windows of the period that the data should cover."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.errors import ColumnError, LimitError, OptionError
from polars_outliers.limits import MAX_WINDOWS, YEARS
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.windows.collective.options import Collective

HOUR = 3_600_000_000
DAY = 24 * HOUR
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_AVERAGE_MONTH = 30.44 * DAY
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_WEEKS_FOR_WEEKLY_RHYTHM = 3


class Clock:
    """Reads a time column as microseconds, and checks the options that concern it."""

    def __init__(self, dtype: pl.DataType, options: Collective) -> None:
        own_zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
        if options.time_zone and not own_zone:
            raise ColumnError(
                f"time_zone is {options.time_zone!r}, but {options.time!r} has no zone to convert "
                "from. Leave time_zone out if it holds local times, or else give it its zone with "
                "dt.replace_time_zone (in SQL, AT TIME ZONE)."
            )
        self.zone, self.every = options.time_zone or own_zone, options.every or ""
        self.dtype = (
            pl.Datetime(dtype.time_unit, self.zone) if isinstance(dtype, pl.Datetime) else dtype
        )
        try:
            probe = self.to_times(np.array([0])).dt.truncate(self.every)
            self.length = int((probe.dt.offset_by(self.every) - probe).dt.total_microseconds()[0])
        except pl.exceptions.PolarsError as error:
            raise OptionError(
                f"every={self.every!r} in time zone {self.zone!r} does not work: {error}. "
                "Use a duration such as '15m', '1h', '1d', '1w' or '1mo', and a zone such as 'UTC'."
            ) from None
        if self.length <= 0 or (dtype == pl.Date and self.length % DAY):
            whole = f", in whole days since {options.time!r} is a Date" if dtype == pl.Date else ""
            raise OptionError(
                f"every must be a positive duration{whole}, but it is {self.every!r}."
            )
        self.start, self.end = (
            self.moment("start", options.start),
            self.moment("end", options.end),
        )
        if self.start is not None and self.end is not None and self.start >= self.end:
            raise OptionError(f"start ({options.start}) must be before end ({options.end}).")

    def microseconds(self, column: pl.Expr) -> pl.Expr:
        """Null outside `start` and `end`."""
        moment = column.cast(pl.Datetime("us"), strict=False) if self.dtype == pl.Date else column
        moment = moment.dt.epoch("us")
        if self.start is not None:
            moment = pl.when(moment >= self.start).then(moment)
        return moment if self.end is None else pl.when(moment <= self.end).then(moment)

    def to_times(self, microseconds: Ints) -> pl.Series:
        return pl.Series(microseconds, dtype=pl.Int64).cast(pl.Datetime("us", self.zone))

    def floor(self, microseconds: Ints) -> Ints:
        """The start of each moment's window."""
        if self.length < DAY:
            return self.to_times(microseconds).dt.truncate(self.every).to_physical().to_numpy()
        wall = pl.Series(self.wall_clock(microseconds)).cast(pl.Datetime("us"))
        return self._from_wall_clock(wall.dt.truncate(self.every))

    def shift(self, moment: int, span: str) -> int:
        """Days and longer spans count on the wall clock."""
        times = self.to_times(np.array([moment]))
        if not re.search("d|w|mo|q|y", span):
            return times.dt.offset_by(span).to_physical()[0]
        return int(self._from_wall_clock(times.dt.replace_time_zone(None).dt.offset_by(span))[0])

    def _from_wall_clock(self, wall: pl.Series) -> Ints:
        """A time that a clock change skipped is read with the offset of two days before."""

        def microseconds(times: pl.Series) -> pl.Series:
            zoned = times.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
            return zoned.to_physical()

        moments = microseconds(wall)
        if moments.has_nulls():
            moments = moments.fill_null(microseconds(wall.dt.offset_by("-2d")) + 2 * DAY)
        return moments.to_numpy()

    def wall_clock(self, microseconds: Ints) -> Ints:
        if self.zone is None:
            return microseconds
        return self.to_times(microseconds).dt.replace_time_zone(None).to_physical().to_numpy()

    def moment(self, option: str, value: date | str | None) -> int | None:
        if value is None:
            return None
        try:
            moment = datetime.fromisoformat(value if isinstance(value, str) else value.isoformat())
        except (ValueError, AttributeError):
            raise OptionError(
                f"{option} must be a date, a datetime or text such as '2026-03-01 08:00', "
                f"but it is {value!r}."
            ) from None
        if moment.tzinfo and not self.zone:
            raise OptionError(f"{option} has a time zone, but the time column has none.")
        if moment.tzinfo:
            return (moment - _EPOCH) // timedelta(microseconds=1)
        return int(self._from_wall_clock(pl.Series([moment]))[0])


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
