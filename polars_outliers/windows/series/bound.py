"""`series` bound to a schema."""

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Judgement, Scope, Source
from polars_outliers.columns.names import Schema, expand
from polars_outliers.columns.types import check_key_types, check_time_type
from polars_outliers.errors import ColumnError
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.calls import calling
from polars_outliers.windows.clock import Clock
from polars_outliers.windows.series import Series
from polars_outliers.windows.series.points import dates_of_points, points_of
from polars_outliers.windows.series.reasons import NO_TIME, reasons
from polars_outliers.windows.usual.follow import follow
from polars_outliers.windows.usual.lanes import AMOUNT, JUDGED, Lanes, Rules

STRICTNESS = 4.3  # standard deviations; tuned on seeds 0 to 39 of `trials.metrics`
_CALENDAR_OPTIONS = ("every", "time_zone", "exclude", "holidays", "accept")


class BoundSeries(Bound):
    unit, scope = "row", Scope.GROUP

    def __init__(self, method: Series, schema: Schema, fitted: None) -> None:
        keys = expand(schema, method.group_by, "group_by")
        check_key_types(schema, keys)
        self._value = _value_column(method, schema)
        (self._time,) = expand(schema, method.time, "time")
        self._clock = _clock(method, self._time, schema[self._time])
        self._rules = Rules(
            AMOUNT,
            drifts=True,
            threshold=method.threshold or 1.0,
            min_change=method.min_change,
            side=method.side,
        )
        columns = {"value": [self._value], "group_by": keys, "time": [self._time]}
        super().__init__(method, schema, fitted, columns)

    def run(self, source: Source) -> pl.DataFrame:
        frame = self.read(source)
        with calling("series"):
            points = points_of(frame, self.keys, self._time, self._clock)
            values = _numbers(frame[self._value])[points.rows]
            dates, steps_a_day = dates_of_points(points, self.method, self._clock)
            times = dates.times(slice(None), points.groups)
            lanes = Lanes(points.groups, values, times, steps_a_day, np.array([STRICTNESS]))
            bands = follow(lanes, self._rules)
            scores = np.abs(bands.scores, out=bands.scores)
            # Infinity is wrong without any history.
            wild = np.flatnonzero(np.isinf(values))
            wild = wild[
                (times.marks[wild] & JUDGED > 0) & (np.sign(values[wild]) != -self._rules.side)
            ]
            scores[wild] = np.inf
            flags = scores > self._rules.threshold
            unit = " s" if self.schema[self._value] == pl.Duration else ""
            texts = reasons(self._value, unit, values, dates, bands, flags)
            columns = zip(self.added, (scores, flags, texts, *bands[1:]), strict=True)
            found = pl.DataFrame(dict(columns), nan_to_null=True)
            return _in_input_order(found, points.rows, frame.height)

    def judge(self, rows: pl.LazyFrame) -> Judgement:
        table = rows.collect()
        return Judgement(table.with_columns(self.run(table)), np.array([self._rules.threshold]))


def _value_column(method: Series, schema: Schema) -> str:
    names = expand(schema, method.value, "value")
    kinds = [schema[name] for name in names]
    if len(names) != 1 or not (kinds[0].is_numeric() or kinds[0] in (pl.Duration, pl.Null)):
        found = ", ".join(f"{name!r} ({schema[name]})" for name in names) or "none"
        advice = " For several, unpivot the table and add the metric's name to group_by."
        raise ColumnError(
            f"value must name one numeric column, but it names {found}.{advice * (len(names) > 1)}"
        )
    return names[0]


def _clock(method: Series, name: str, dtype: pl.DataType) -> Clock | None:
    """None for whole numbers that count steps."""
    if not dtype.is_integer():
        check_time_type(name, dtype)
        return Clock(name, dtype, method.every or "1d", method.time_zone)
    if given := [option for option in _CALENDAR_OPTIONS if getattr(method, option)]:
        raise ColumnError(
            f"{given[0]} needs a Date or Datetime, but time column {name!r} has type {dtype}. "
            "Convert it first, with pl.from_epoch for example."
        )
    return None


def _numbers(column: pl.Series) -> Floats:
    column = column.alias("")
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    return column.cast(pl.Float64).to_numpy()


def _in_input_order(found: pl.DataFrame, rows: Ints, height: int) -> pl.DataFrame:
    """`found` has a row for each of `rows`. The others have no time."""
    if len(rows) == height and (rows[1:] > rows[:-1]).all():
        return found
    places = np.full(height, len(rows), np.uint32)
    places[rows] = np.arange(len(rows), dtype=np.uint32)
    if len(rows) < height:
        untimed = (None, False, NO_TIME, None, None, None)
        found = pl.concat([found, pl.DataFrame([untimed], found.schema, orient="row")])
    return found[places]
