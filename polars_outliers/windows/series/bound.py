"""`series` bound to a schema."""

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Judgement, Scope, Source
from polars_outliers.columns import keys as grouping
from polars_outliers.columns.names import Schema, by_name, expand
from polars_outliers.columns.numbers import about, exactly
from polars_outliers.columns.types import check_key_types, check_time_type
from polars_outliers.errors import ColumnError
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.calls import calling
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.clock import Clock
from polars_outliers.windows.dates import Dates, dates_of, steps_a_day
from polars_outliers.windows.series import Series
from polars_outliers.windows.series.spacing import step_lengths, steps_from_first
from polars_outliers.windows.usual.follow import follow
from polars_outliers.windows.usual.lanes import AMOUNT, FEWEST_POINTS, Bands, Lanes, Rules

STRICTNESS = 4.3  # standard deviations; tuned on `benchmarks incidents`
_NOT_JUDGED = [
    "not judged: the time is missing",
    "not judged: the value is missing",
    "not judged: excluded",
    "not judged: a holiday",
    f"not judged: fewer than {FEWEST_POINTS} earlier points",
]


class BoundSeries(Bound):
    unit, scope = "row", Scope.GROUP

    def __init__(self, method: Series, schema: Schema, fitted: None) -> None:
        keys, values = (expand(schema, getattr(method, one), one) for one in ("group_by", "value"))
        check_key_types(schema, keys)
        if len(values) != 1 or not (
            schema[values[0]].is_numeric() or schema[values[0]] in (pl.Duration, pl.Null)
        ):
            found = ", ".join(f"{name!r} ({schema[name]})" for name in values) or "none"
            raise ColumnError(
                f"value must name one numeric column, but it names {found}. For several metrics, "
                "unpivot the table and add the metric's name to group_by."
            )
        (self._value,), (self._time,) = values, expand(schema, method.time, "time")
        self._clock = None
        if (
            not schema[self._time].is_integer()
            or method.every
            or method.exclude
            or method.accept
            or method.holidays
        ):
            check_time_type(self._time, schema[self._time])
            self._clock = Clock(
                self._time, schema[self._time], method.every or "1d", method.time_zone
            )
        super().__init__(
            method, schema, fitted, {"value": values, "group_by": keys, "time": [self._time]}
        )

    def run(self, source: Source) -> pl.DataFrame:
        frame, method = self.read(source), self.method
        with calling("series"):
            rows, groups, moments = self._in_order(frame)
            column = frame[self._value].alias("")
            numbers = (
                column.dt.total_seconds(fractional=True) if column.dtype == pl.Duration else column
            )
            values = numbers.cast(pl.Float64).to_numpy()[rows]
            dates, a_day = self._dates(moments, groups)
            lanes = Lanes(
                groups, values, dates.times(slice(None), groups), a_day, np.array([STRICTNESS])
            )
            threshold = method.threshold or 1.0
            rules = Rules(
                AMOUNT,
                drifts=True,
                threshold=threshold,
                min_change=method.min_change,
                side=method.side,
            )
            bands = follow(lanes, rules)
            scores = np.abs(bands.scores)
            flags = scores > threshold
            why, skipped = np.zeros(len(rows), np.uint32), np.flatnonzero(np.isnan(scores))
            causes = [np.isnan(values[skipped]), dates.excluded[skipped], dates.holidays[skipped]]
            why[skipped] = np.select(causes, [2, 3, 4], 5)
            why[flags] = len(_NOT_JUDGED) + 1 + np.arange(flags.sum())
            texts = pl.Series(
                [None, *_NOT_JUDGED, *self._reasons(values, bands, flags)], dtype=pl.String
            )
            as_given = len(rows) == frame.height and (rows[1:] > rows[:-1]).all()

            def spread(part: Floats, fill: float = np.nan) -> pl.Series:
                whole = part if as_given else np.full(frame.height, fill, part.dtype)
                if not as_given:
                    whole[rows] = part
                column = pl.Series(whole)
                return column.fill_nan(None) if column.dtype.is_float() else column

            columns = [
                spread(scores),
                spread(flags, 0),
                texts.gather(spread(why, 1)),
                *map(spread, bands[1:]),
            ]
            return pl.DataFrame(dict(zip(self.added, columns, strict=True)))

    def judge(self, rows: pl.LazyFrame) -> Judgement:
        table = rows.collect()
        return Judgement(
            table.with_columns(self.run(table)), np.array([self.method.threshold or 1.0])
        )

    def _in_order(self, frame: pl.DataFrame) -> tuple[Ints, Groups, Ints]:
        """The rows that have a time, each series ascending; and those times."""
        time = by_name(self._time)
        column = (
            frame.select(self._clock.microseconds(time) if self._clock else time.cast(pl.Int64))
            .to_series()
            .alias("")
        )
        rows, groups, _ = grouping.group_rows(grouping.key_table(frame, self.keys), frame.height)
        if column.has_nulls():
            timed = column.is_not_null().to_numpy()[rows]
            rows, groups = rows[timed], groups.where(timed)
        groups = Groups.of_sizes(groups.sizes[groups.sizes > 0])
        moments = column.fill_null(0).to_numpy()[rows]

        def out_of_order() -> Ints:
            return np.setdiff1d(np.flatnonzero(moments[1:] <= moments[:-1]) + 1, groups.starts)

        if len(out_of_order()):
            order = groups.argsort(moments)
            rows, moments = rows[order], moments[order]
            if len(twice := out_of_order()):
                raise ColumnError(
                    f"A series has two rows with {self._time} {frame[self._time][int(rows[twice[0]])]}. "
                    "Give group_by the columns that tell series apart, or aggregate first. For raw rows, use monitor."
                )
        return rows, groups, moments

    def _dates(self, moments: Ints, groups: Groups) -> tuple[Dates, Ints]:
        """Also each series' steps a day."""
        clock = self._clock
        wall = clock.wall_clock(moments) if clock else moments
        lengths = step_lengths(wall, groups, bool(clock))
        if clock and self.method.every:
            lengths[:] = clock.usual_length
        steps = steps_from_first(wall, groups, lengths)
        if not clock:
            nothing = np.zeros(len(steps), np.int8)
            return Dates(steps, nothing, *[nothing > 0] * 3, nothing), 0 * lengths  # type: ignore[arg-type, call-arg]
        of_point = int(lengths[0]) if len(set(lengths)) == 1 else groups.per_row(lengths)
        return dates_of(
            self.method, clock, moments, moments + 1, wall, steps, of_point
        ), steps_a_day(lengths)

    def _reasons(self, values: Floats, bands: Bands, flags: Bools) -> list[str]:
        texts = []
        for value, expected, low, high in zip(
            *(part[flags].tolist() for part in (values, *bands[1:])), strict=True
        ):
            gap = min(abs(value - expected), high - low)
            limit = (
                f"at most {about(high, gap)}" if value > expected else f"at least {about(low, gap)}"
            )
            texts.append(
                f"{self._value} {exactly(value)}, expected about {about(expected, gap)} and {limit}"
            )
        return texts
