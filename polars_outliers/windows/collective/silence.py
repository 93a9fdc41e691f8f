"""Windows with no rows, where rows are usual.

The volume model weighs an empty window against how much the counts vary, which would let a small
or uneven feed die unnoticed. This asks only how often the feed has been empty.
"""

import numpy as np
import polars as pl

from polars_outliers.columns.results import WINDOW_START
from polars_outliers.runtime.arrays import Bools, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.calendar import make_calendar
from polars_outliers.windows.clock import Clock

SILENT_SURPRISE = 5.0  # just past the default cut
_FEWEST_FILLED = 3  # two windows could be chance
# Filled windows for each other gap. One group among many needs a cleaner record, and more rows.
# `benchmarks collective_accuracy` measures the false alarms that these leave.
_TABLE_RECORD, _GROUP_RECORD, _GROUP_ROWS = 10, 30, 10


def closed_windows(rows: Ints, phases: Ints, groups: Groups) -> Bools:
    """Weekdays or hours that were empty in most of the group's other cycles."""
    filled, place, cycle = pl.col("filled"), pl.col("place"), int(phases.max(initial=0)) + 1
    first, last = (
        end.over("group") for end in (place.filter(filled).min(), place.filter(filled).max())
    )
    table = pl.DataFrame(
        {"group": groups.ids, "place": groups.positions, "phase": phases, "filled": rows > 0}
    ).with_columns(seen=place.is_between(first, last + cycle - 1))
    empty, seen = (
        part.sum().over("group", "phase") - part
        for part in (pl.col("seen") & ~filled, pl.col("seen"))
    )
    return table.select(((2 * empty > seen) & (cycle > 1)).fill_null(False)).to_series().to_numpy()


def gap_numbers(rows: Ints | Bools, groups: Groups) -> Ints:
    """Equal for the windows of one run of empty ones."""
    return np.cumsum((rows > 0) | (groups.positions == 0))


def count_gaps(missed: Bools, rows: Ints | Bools, groups: Groups) -> Ints:
    opens = missed.copy()
    opens[missed] = np.diff(gap_numbers(rows, groups)[missed], prepend=-1) > 0
    return groups.sum(opens).astype(np.int64)


def reliable_windows(rows: Ints, is_open: Bools, groups: Groups) -> Bools:
    """The open windows of groups that have so few other gaps that one is a fault."""
    filled, gaps = groups.sum(rows > 0), count_gaps(is_open & (rows == 0), rows, groups)
    record, fewest_rows = (_TABLE_RECORD, 0) if len(groups) == 1 else (_GROUP_RECORD, _GROUP_ROWS)
    reliable = (filled >= _FEWEST_FILLED) & ((gaps - 1) * record <= filled)
    return is_open & groups.per_row(reliable & (groups.sum(rows) >= fewest_rows * filled))


def silent_slots(rows: Ints, phases: Ints, ignored: Bools) -> Bools:
    """Of the whole table's windows, from the first that has rows."""
    one = Groups.of_sizes([len(rows)])
    is_open = ~(closed_windows(rows, phases, one) | ignored) & (np.cumsum(rows) > 0)
    return reliable_windows(rows, is_open, one) & (rows == 0)


def silent_windows(
    times: pl.LazyFrame, clock: Clock, end: int, ignored: list[tuple[int, int]]
) -> pl.DataFrame:
    """The silent windows of a column of times up to `end`, with their reasons."""
    start = clock.window_start(pl.first()).dt.epoch("us").alias("start")
    counts = times.group_by(start).len().drop_nulls().collect()
    if counts.is_empty():
        return pl.DataFrame()
    starts, sizes = (column.to_numpy() for column in counts)
    calendar = make_calendar(clock, starts.min(), end - 1)
    edges, skipped = calendar.edges[:-1], np.zeros(len(calendar.phases), bool)
    rows = np.bincount(calendar.slots(starts), sizes, len(edges)).astype(np.int64)
    for first, stop in ignored:
        skipped |= (first <= edges) & (edges < stop)
    silent = clock.to_times(edges[silent_slots(rows, calendar.phases, skipped)]).cast(clock.dtype)
    reason = f"no rows, usually about {round(np.median(sizes)):,}"
    return silent.to_frame(WINDOW_START).with_columns(outlier_reason=pl.lit(reason))
