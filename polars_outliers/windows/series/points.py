"""A table's rows as the points of series, each in order of time."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns import keys as grouping
from polars_outliers.columns.names import by_name
from polars_outliers.errors import ColumnError
from polars_outliers.runtime.arrays import Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.clock import Clock
from polars_outliers.windows.dates import Dates, dates_of, steps_a_day
from polars_outliers.windows.options import OverTime
from polars_outliers.windows.series.spacing import step_lengths, steps_from_first

_LARGEST_STEP = 2**62 - 1  # so that the difference of two fits in 64 bits


class Points(NamedTuple):
    """The rows that have a time. No series is empty."""

    rows: Ints
    groups: Groups
    moments: Ints  # microseconds, or the time column's whole numbers


def points_of(frame: pl.DataFrame, keys: list[str], time: str, clock: Clock | None) -> Points:
    whole = by_name(time).cast(pl.Int64, strict=False)
    counted = pl.when(whole.is_between(-_LARGEST_STEP, _LARGEST_STEP)).then(whole)
    column = frame.select(clock.microseconds(by_name(time)) if clock else counted).to_series()
    rows, groups, _ = grouping.group_rows(grouping.key_table(frame, keys), frame.height)
    if column.has_nulls():
        timed = column.is_not_null().to_numpy()[rows]
        rows, groups = rows[timed], groups.where(timed)
    groups = Groups.of_sizes(groups.sizes[groups.sizes > 0])
    moments = column.alias("").fill_null(0).to_numpy()[rows]
    if len(_out_of_order(moments, groups)):
        order = groups.argsort(moments)
        rows, moments = rows[order], moments[order]
        if len(twice := _out_of_order(moments, groups)):
            raise ColumnError(
                f"A series has two rows with {time} {frame[time][int(rows[twice[0]])]}. Give "
                "group_by the columns that tell series apart, or aggregate first. For raw rows, "
                "use monitor."
            )
    return Points(rows, groups, moments)


def dates_of_points(points: Points, method: OverTime, clock: Clock | None) -> tuple[Dates, Ints]:
    """Also each series' steps a day."""
    _, groups, moments = points
    wall = clock.wall_clock(moments) if clock else moments
    lengths = step_lengths(wall, groups, are_times=bool(clock))
    if clock and method.every:
        lengths[:] = clock.usual_length
    steps = steps_from_first(wall, groups, lengths)
    if not clock:
        zeros, never = np.zeros(len(steps), np.int8), np.zeros(len(steps), bool)
        return Dates(steps, zeros, never, never, never, zeros), np.zeros_like(lengths)
    length = int(lengths[0]) if len(np.unique(lengths)) == 1 else groups.per_row(lengths)
    return dates_of(method, clock, moments, moments + 1, wall, steps, length), steps_a_day(lengths)


def _out_of_order(moments: Ints, groups: Groups) -> Ints:
    return np.setdiff1d(np.flatnonzero(moments[1:] <= moments[:-1]) + 1, groups.starts)
