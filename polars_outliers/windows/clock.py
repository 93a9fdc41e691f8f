"""A time column as microseconds, and the windows that cut it."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from polars_outliers.errors import ColumnError, OptionError
from polars_outliers.limits import YEARS
from polars_outliers.runtime.arrays import Ints
from polars_outliers.windows.options import Moment, parse_moment

HOUR = 3_600_000_000
DAY = 24 * HOUR
MONTH = int(30.436875 * DAY)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock:
    """Reads a time column as microseconds, and checks the options that concern it."""

    def __init__(
        self,
        name: str,
        dtype: pl.DataType,
        every: str,
        zone: str | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
    ) -> None:
        own_zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
        if zone and not own_zone:
            raise ColumnError(
                f"time_zone is {zone!r}, but {name!r} has no zone to convert "
                "from. Leave time_zone out if it holds local times, or else give it its zone with "
                "dt.replace_time_zone (in SQL, AT TIME ZONE)."
            )
        self.zone, self.every = zone or own_zone, every
        self.dtype = (
            pl.Datetime(dtype.time_unit, self.zone) if isinstance(dtype, pl.Datetime) else dtype
        )
        try:
            probe = self.to_times(np.array([0])).dt.truncate(self.every)
            self.length = int((probe.dt.offset_by(self.every) - probe).dt.total_microseconds()[0])
        except pl.exceptions.PolarsError:
            where = f" in time zone {self.zone!r}" if self.zone else ""
            raise OptionError(
                f"every={self.every!r}{where} does not work. Use a duration such as '15m', '1h', "
                f"'1d', '1w' or '1mo'{', and a zone such as UTC' * bool(self.zone)}."
            ) from None
        if self.length <= 0 or (dtype == pl.Date and self.length % DAY):
            whole = f", in whole days since {name!r} is a Date" if dtype == pl.Date else ""
            raise OptionError(
                f"every must be a positive duration{whole}, but it is {self.every!r}."
            )
        self.start, self.end = (self.moment("start", start), self.moment("end", end))
        if self.start is not None and self.end is not None and self.start >= self.end:
            raise OptionError(f"start ({start}) must be before end ({end}).")

    @property
    def usual_length(self) -> int:
        """Months differ in length."""
        is_monthly = re.search("mo|q|y", self.every)
        return MONTH * max(round(self.length / MONTH), 1) if is_monthly else self.length

    def microseconds(self, column: pl.Expr) -> pl.Expr:
        """Null outside `start` and `end`, and for a placeholder such as the year 9999."""
        moment = column.cast(pl.Datetime("us"), strict=False) if self.dtype == pl.Date else column
        moment = moment.dt.epoch("us")
        first, last = (
            YEARS[side] if own is None else own for side, own in enumerate((self.start, self.end))
        )
        return pl.when(moment.is_between(max(first, YEARS[0]), min(last, YEARS[1]))).then(moment)

    def to_times(self, microseconds: Ints) -> pl.Series:
        return pl.Series(microseconds, dtype=pl.Int64).cast(pl.Datetime("us", self.zone))

    def floor(self, microseconds: Ints) -> Ints:
        """The start of each moment's window."""
        if self.length < DAY:
            return self.to_times(microseconds).dt.truncate(self.every).to_physical().to_numpy()
        wall = pl.Series(self.wall_clock(microseconds)).cast(pl.Datetime("us"))
        return self._from_wall_clock(wall.dt.truncate(self.every))

    def window_start(self, column: pl.Expr) -> pl.Expr:
        """With the column's own type."""
        return (
            self.floor_of(self.microseconds(column.alias("time")))
            .cast(pl.Datetime("us", self.zone))
            .cast(self.dtype)
        )

    def floor_of(self, microseconds: pl.Expr) -> pl.Expr:
        """`floor` as an expression."""
        if not self.zone:
            return microseconds.cast(pl.Datetime("us")).dt.truncate(self.every).to_physical()

        def floor(moments: pl.Series) -> pl.Series:
            starts = pl.Series(self.floor(moments.fill_null(0).to_numpy()))
            return pl.select(pl.when(moments.is_not_null()).then(starts)).to_series()

        return microseconds.map_batches(floor, pl.Int64, is_elementwise=True)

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

    def moment(self, option: str, value: Moment | None) -> int | None:
        if value is None:
            return None
        moment = parse_moment(option, value)
        if moment.tzinfo and not self.zone:
            raise OptionError(f"{option} has a time zone, but the time column has none.")
        if moment.tzinfo:
            return (moment - _EPOCH) // timedelta(microseconds=1)
        return int(self._from_wall_clock(pl.Series([moment]))[0])
