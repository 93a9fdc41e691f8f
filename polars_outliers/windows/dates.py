"""What the calendar and a method's options say about each moment."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns.names import as_list
from polars_outliers.runtime.arrays import Bools, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.clock import DAY, Clock
from polars_outliers.windows.options import OverTime, excluded_span, holidays_of
from polars_outliers.windows.usual.lanes import (
    ACCEPTED,
    JUDGED,
    LAST_WORKDAY,
    MONTH_END,
    TEACHES,
    Times,
)

_FRIDAY = 5


class Dates(NamedTuple):
    """Per window, or per point of a series."""

    steps: Ints
    days: Ints
    last_workdays: Bools  # of a month that ends on a weekend
    excluded: Bools
    holidays: Bools
    eras: Ints  # how many accepted dates have come

    def times(self, places: Ints | slice, groups: Groups, on_holidays: bool = False) -> Times:
        """For lanes whose points are at these places."""
        skipped = self.excluded if on_holidays else self.excluded | self.holidays
        marks = (~skipped * np.int8(JUDGED | TEACHES) | self.last_workdays * np.int8(LAST_WORKDAY))[
            places
        ]
        if self.eras.any():
            eras = self.eras[places]
            marks[(eras > np.roll(eras, 1)) & (groups.positions > 0)] |= ACCEPTED
        return Times(self.steps[places], self.days[places], marks)


def dates_of(
    method: OverTime,
    clock: Clock,
    starts: Ints,
    ends: Ints,
    wall: Ints,
    steps: Ints,
    length: Ints | int,
) -> Dates:
    """`wall` is the starts on the wall clock, and `length` that of a step."""
    nothing = np.zeros(len(starts), bool)
    excluded, eras = nothing.copy(), nothing.astype(np.int16)
    for span in as_list(method.exclude):
        first, stop = (clock.moment("exclude", end) or 0 for end in excluded_span(span))
        excluded |= (starts < stop) & (ends > first)
    for moment in as_list(method.accept):
        eras += ends > (clock.moment("accept", moment) or 0)
    if not len(starts):
        return Dates(steps, eras, nothing, excluded, nothing, eras)
    numbers = wall // DAY
    first_day = int(numbers.min())
    numbers -= first_day
    day = pl.Series(np.arange(first_day, first_day + numbers.max() + 1), dtype=pl.Int32).cast(
        pl.Date
    )
    left = (day.dt.days_in_month() - day.dt.day()).to_numpy()
    days = np.where(left == 0, MONTH_END, day.dt.day()).astype(np.int8)[numbers] * (length == DAY)
    last_workdays = ((left > 0) & (left <= 2) & (day.dt.weekday() == _FRIDAY).to_numpy())[numbers]
    holidays = nothing
    if method.holidays:
        years = day.gather(np.unique(numbers)).dt.year().unique().to_list()
        listed = pl.Series(holidays_of(method.holidays, years), dtype=pl.Date)
        holidays = day.is_in(listed.implode()).to_numpy()[numbers] & (length <= DAY)
    return Dates(steps, days, last_workdays, excluded, holidays, eras)


def steps_of(wall: Ints, length: Ints | int) -> Ints:
    """The number of each window since 1970. Months are uneven, so a start counts as the nearest."""
    return np.asarray((wall + (length >= 28 * DAY) * (length // 2)) // length, np.int64)


def steps_a_day(length: Ints | int) -> Ints:
    return np.atleast_1d(np.where(DAY % length == 0, DAY // length, 0))
