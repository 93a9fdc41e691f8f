"""Closed windows with no rows, where rows are usual.

The collective detector weighs an empty window against how much the counts vary, which lets a small
or uneven feed die unnoticed. A check asks only how often the feed has been empty.
"""

import numpy as np
import polars as pl

from polars_outliers.checks.schedule import Period, Timeline
from polars_outliers.checks.scored import Scored
from polars_outliers.columns.names import by_name
from polars_outliers.columns.types import check_calendar_range
from polars_outliers.runtime.arrays import Bools
from polars_outliers.windows.calendar import Calendar, make_calendar

WHOLE_TABLE = "__po_whole_table"
_FEWEST_FILLED = 3
# Filled windows per other gap. One group among many needs a cleaner record, and more rows.
_TABLE_RECORD, _GROUP_RECORD, _GROUP_ROWS = 10, 30, 10
_OPEN_SHARE = 0.75


def find_silence(timeline: Timeline, counts: pl.DataFrame, seen: Period) -> pl.DataFrame | None:
    """`counts` has the keys, then `window_start` and `n_rows`."""
    counts = counts.drop_nulls("window_start")
    keys = counts[:, : counts.get_column_index("window_start")]
    starts = counts["window_start"].dt.epoch("us")
    check_calendar_range(timeline.schedule.time, starts)
    if counts.is_empty() or (seen.end is not None and starts.min() >= seen.end):  # type: ignore[operator]
        return None
    last = starts.max() if seen.end is None else seen.end - 1
    calendar = make_calendar(timeline.clock, starts.min(), last)  # type: ignore[arg-type]
    edges = calendar.edges[:-1]
    # A group is known by one of its rows in `counts`.
    group = (
        pl.col("__po_row").min().over(*map(by_name, keys.columns)) if keys.width else pl.lit(None)
    )
    numbered = counts.with_row_index("__po_row").select(
        group=group.cast(pl.Int64),
        slot=calendar.slots(starts.to_numpy()),
        rows="n_rows",
    )
    ignored = np.zeros(len(edges), bool)
    for start, end in timeline.incidents:
        ignored |= (start <= edges) & (edges < end)
    silent = _silent_slots(numbered.filter(pl.col("slot") < len(edges)), calendar, ignored)
    usual = [f"no rows, usually about {round(rows):,}" for rows in silent["usual"]]
    verdicts = pl.DataFrame(
        {
            "window_start": timeline.clock.to_times(edges[silent["slot"].to_numpy()]),
            "outlier_reason": pl.Series(usual, dtype=pl.String),
            WHOLE_TABLE: silent["group"].is_null(),
        }
    ).cast({"window_start": counts["window_start"].dtype})
    return verdicts.hstack(keys.select(pl.all().gather(silent["group"])).get_columns())


def add_silence(scored: Scored, silent: pl.DataFrame | None) -> None:
    if silent is None:
        return
    silent = silent.with_columns(n_rows=pl.lit(0, pl.UInt32))
    scored.flag(silent.filter(~pl.col(WHOLE_TABLE)))
    # A window that is empty for the whole table is reported as such only if no group's is.
    reported = scored.units.filter("is_outlier")
    scored.flag(silent.filter(WHOLE_TABLE).join(reported, "window_start", "anti"))


def _silent_slots(counts: pl.DataFrame, calendar: Calendar, ignored: Bools) -> pl.DataFrame:
    """`counts` has `group`, `slot` and `rows`. Returns `group`, `slot` and `usual` rows.

    The null group is the whole table.
    """
    whole = counts.group_by("slot").agg(pl.col("rows").sum())
    counts = pl.concat([counts.drop_nulls("group"), whole], how="diagonal_relaxed")
    slot, is_table, slots = pl.col("slot"), pl.col("group").is_null(), len(calendar.phases)
    series = (
        counts.group_by("group")
        .agg(first=slot.min(), last=slot.max(), filled=pl.len(), usual=pl.col("rows").median())
        .filter(pl.col("filled") >= _FEWEST_FILLED, is_table | (pl.col("usual") >= _GROUP_ROWS))
    )
    # As in the detector, a group that stopped is expected back for as long as it had been running.
    stop = pl.when(is_table).then(slots).otherwise(2 * pl.col("last") - pl.col("first") + 2)
    stop = stop.clip(upper_bound=slots)
    gappy = series.filter(pl.col("filled") < stop - pl.col("first"))
    grid = gappy.with_columns(slot=pl.int_ranges("first", stop)).explode("slot")
    grid = grid.join(counts, ["group", "slot"], "left", nulls_equal=True, maintain_order="left")
    places = grid["slot"].to_numpy().astype(np.int64)
    grid = grid.with_columns(phase=calendar.phases[places]).filter(~ignored[places])

    empty, seen = pl.col("rows").is_null(), slot <= pl.col("last") + calendar.cycle
    others, filled = (part.sum().over("group", "phase") for part in (seen, ~empty))
    grid = grid.with_columns(
        missed=empty & (filled >= _OPEN_SHARE * (others - seen)), gap=(~empty).cum_sum()
    )
    other_gaps = pl.col("gap").n_unique().over("group") - 1
    record = pl.when(is_table).then(_TABLE_RECORD).otherwise(_GROUP_RECORD)
    silent = grid.filter("missed").filter(other_gaps * record <= pl.col("filled"))
    return silent.select("group", "slot", "usual")
