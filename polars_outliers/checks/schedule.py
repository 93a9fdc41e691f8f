"""Which time a check judges, and which time it compares that with."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from polars_outliers.columns.names import Schema, by_name, expand
from polars_outliers.columns.results import WINDOW_START
from polars_outliers.columns.types import check_time_type
from polars_outliers.columns.values import fits_python, time_text
from polars_outliers.errors import OptionError
from polars_outliers.limits import YEARS
from polars_outliers.options import Method, require
from polars_outliers.windows.clock import DAY, HOUR, Clock
from polars_outliers.windows.monitor import Monitor
from polars_outliers.windows.options import (
    DATE_OPTIONS,
    Moment,
    excluded_span,
    holidays_of,
    parse_moment,
)

ALL_EARLIER = "all"
# What is usual is learned from five spans of 28 windows or of a week, and part of a sixth: about
# as many windows as its model remembers.
_SPANS, _SPAN_WINDOWS = 5, 28
_HOLIDAY_YEARS = 30  # for a period with no start


class Period(NamedTuple):
    """In microseconds. `start` is inside it and `end` is not; None leaves that side open."""

    start: int | None
    end: int | None


@dataclass(frozen=True)
class Schedule:
    time: str
    every: str = "1d"
    time_zone: str | None = None
    start: Moment | None = None
    end: Moment | None = None
    volume: bool = True
    delay: str | None = None
    recent: str | None = None
    baseline: str | None = None
    exclude: tuple[Any, ...] = ()
    accept: tuple[Any, ...] = ()
    holidays: str | None = None

    def __post_init__(self) -> None:
        require("time", self.time, isinstance(self.time, str), "a column's name")
        require("volume", self.volume, isinstance(self.volume, bool), "true or false")
        for option in ("every", "delay", "recent", "baseline"):
            span = getattr(self, option)
            if span is not None and (option, span) != ("baseline", ALL_EARLIER):
                fits = _is_duration(span, may_be_zero=option == "delay")
                require(option, span, fits, "a duration such as '2h', '1d' or '8w'")
        try:
            ZoneInfo(self.time_zone or "UTC")
        except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
            require("time_zone", self.time_zone, False, "a zone such as 'Europe/Paris'")
        for moment in filter(None, (self.start, self.end)):
            parse_moment("start and end", moment)
        self.watching([])

    def watching(self, features: list[str]) -> Monitor:
        """What a check of any method asks as well: that rows came, and have their values."""
        shared = {name: getattr(self, name) for name in ("time", "every", *DATE_OPTIONS)}
        return Monitor(features, kinds=["volume", "nulls"], **shared)


def _is_duration(span: object, may_be_zero: bool) -> bool:
    origin = pl.Series([datetime(2000, 1, 1)])
    try:
        later = origin.dt.offset_by(span) if isinstance(span, str) else None
    except pl.exceptions.PolarsError:
        return False
    return later is not None and (later >= origin if may_be_zero else later > origin).item()


class Timeline:
    """A schedule, applied to the time column that a table really has."""

    def __init__(self, schedule: Schedule, schema: Schema) -> None:
        expand(schema, schedule.time, "time")
        self.schedule, self._dtype = schedule, schema[schedule.time]
        check_time_type(schedule.time, self._dtype)
        zone = schedule.time_zone if getattr(self._dtype, "time_zone", None) else None
        self.clock = Clock(schedule.time, self._dtype, schedule.every, zone)
        self.first = None if schedule.start is None else self.moment(schedule.start)
        self.incidents = [
            (self.floor(self.moment(first)), self.ceiling(self.moment(stop)))
            for first, stop in map(excluded_span, schedule.exclude)
        ]
        self.accepted = [self.floor(self.moment(moment)) for moment in schedule.accept]

    def moment(self, value: Moment) -> int:
        """A column with no zone holds the times of `time_zone`, or else of this machine."""
        moment, zone = parse_moment("a time", value), self.schedule.time_zone
        if moment.tzinfo and not self.clock.zone:
            moment = moment.astimezone(ZoneInfo(zone) if zone else None).replace(tzinfo=None)
        return self.clock.moment("a time", moment) or 0

    def floor(self, moment: int) -> int:
        return int(self.clock.floor(np.array([moment]))[0])

    def ceiling(self, moment: int) -> int:
        return self.floor(self.shift(self.floor(moment - 1), self.clock.every))

    def shift(self, moment: int, span: str) -> int:
        return self.clock.shift(moment, span)

    def as_datetime(self, moment: int) -> datetime:
        if not fits_python(time := self._time(moment)).all():
            raise OptionError(f"The check's times reach {time_text(time)[0]}, which is too far.")
        return time[0]

    def show(self, moment: int) -> str:
        return f"{self.as_datetime(moment):%Y-%m-%d %H:%M}".removesuffix(" 00:00")

    def closed_by(self, as_of: datetime) -> int:
        """The end of the last window that has closed."""
        now = self.shift(self.moment(as_of), "-" + (self.schedule.delay or "0s"))
        end = self.schedule.end
        return self.floor(now if end is None else min(now, self.moment(end)))

    def period_ending(self, end: int) -> Period:
        recent = self.schedule.recent
        return Period(self.floor(self.shift(end, "-" + recent)) if recent else None, end)

    def before(self, period: Period) -> Period:
        """The time that a period is compared with."""
        span = self.schedule.baseline
        if span in (None, ALL_EARLIER) or period.start is None:
            return Period(None, period.start)
        return Period(self.floor(self.shift(period.start, f"-{span}")), period.start)

    def remembered(self, period: Period) -> Period:
        """The period, with enough of the time before it to tell what is usual.

        The start moves in steps, so that the nights between two steps share one backtest.
        """
        if period.start is None or self.schedule.baseline:
            return Period(self.before(period).start, period.end)
        step = max(_SPAN_WINDOWS * self.clock.usual_length, 7 * DAY)
        return Period(
            self.floor(max(period.start // step - _SPANS, YEARS[0] // step + 1) * step), period.end
        )

    def starts(self, period: Period) -> pl.Series:
        """Of the windows in a period that has both ends."""
        moments = np.arange(period.start or 0, period.end or 0, self.clock.length // 2)
        return self.clock.to_times(np.unique(self.clock.floor(moments)))

    def is_excused(self, window_start: pl.Expr, period: Period) -> pl.Expr:
        """Whether a window is excluded, or on a holiday."""
        spans = (window_start.dt.epoch("us").is_between(*span, "left") for span in self.incidents)
        excused, code = pl.any_horizontal(False, *spans), self.schedule.holidays
        if not code or self.clock.length > DAY:
            return excused
        last = self.as_datetime(period.end or 0).year
        first = (
            last - _HOLIDAY_YEARS if period.start is None else self.as_datetime(period.start).year
        )
        listed = pl.Series(holidays_of(code, list(range(first, last + 1))), dtype=pl.Date)
        return excused | window_start.dt.date().is_in(listed.implode())

    def within(self, period: Period) -> pl.Expr:
        """Plain comparisons, so that Parquet's statistics can skip files."""
        time, inside = by_name(self.schedule.time), by_name(self.schedule.time).is_not_null()
        for start in (period.start, self.first):
            inside &= True if start is None else time >= self._literal(start)
        return inside if period.end is None else inside & (time < self._literal(period.end))

    @property
    def outside_incidents(self) -> pl.Expr:
        return pl.all_horizontal(True, *(~self.within(Period(*span)) for span in self.incidents))

    def wanted(self, name: str, period: Period) -> pl.Expr:
        """Whether a result column of times lies in the period, and is not excluded."""
        time = by_name(name).dt.epoch("us")
        wanted = time.is_between(period.start or -(2**63), period.end, "left")
        for span in self.incidents:
            wanted &= ~time.is_between(*span, "left")
        return wanted & (name != WINDOW_START or self._has_one_meaning(by_name(name)))

    def _has_one_meaning(self, window_start: pl.Expr) -> pl.Expr:
        """In local times with no zone, a clock change skips one hour and doubles another."""
        zone = self.schedule.time_zone
        if self.clock.zone or not zone or self.clock.length > HOUR:
            return pl.lit(True)
        zoned = window_start.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        return zoned.is_not_null()

    def for_period(self, method: Method, period: Period) -> Method:
        start = max((edge for edge in (period.start, self.first) if edge is not None), default=None)
        edges = [None if edge is None else self.as_datetime(edge) for edge in (start, period.end)]
        if start is not None and period.end is not None and start >= period.end:
            edges[0] = None  # nothing has closed yet, so there are no rows either
        if method.timing.get("time"):  # a model's own dates still hold
            given: dict[str, Any] = {name: getattr(self.schedule, name) for name in DATE_OPTIONS}
            method = replace(method, **{name: own for name, own in given.items() if own})
        return method.during(edges[0], edges[1], self.clock.zone)

    def _literal(self, moment: int) -> pl.Expr:
        return pl.lit(self.as_datetime(moment), pl.Datetime("us", self.clock.zone)).cast(
            self._dtype
        )

    def _time(self, moment: int) -> pl.Series:
        return self.clock.to_times(np.array([moment]))
