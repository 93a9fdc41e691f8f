"""Findings about whole rows: how many, how many repeated, how many null, and when they came."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_outliers.columns.numbers import about, percent
from polars_outliers.runtime.arrays import Floats
from polars_outliers.windows.clock import DAY
from polars_outliers.windows.monitor.judge import (
    Judge,
    Metric,
    explained,
    in_angles,
    only_where,
    share_of_rows,
    to_share,
)
from polars_outliers.windows.monitor.measures import QUARTILES, Measures
from polars_outliers.windows.monitor.watched import Watched
from polars_outliers.windows.usual.lanes import COUNT, PLAIN, Rules

REPEATED_BY = "share repeated by"
# At least from none to 0.4%, or from 50% to 56%.
_MORE = Rules(PLAIN, least=0.06, is_fault=True, longest_upper_tail=1.5, side=1)
_LEAST_IN_VOLUME = 0.19  # in logarithms: even a timetable moves that much around a holiday
_MOST_REGULAR_COPIES = 0.5
_LEAST_MOVE = 0.03  # of a window: 43 minutes of a day
_SEGMENT_COVERS = 0.9
_BUT_FOR = {
    "content": ", but for times and identifiers",
    "time": "",
    "other times": ", but for their load time",
    "identifiers": "",
}


def volume(judge: Judge) -> pl.DataFrame:
    """Every window, since other findings are read against the rows that were expected."""
    method, feed = judge.method, judge.feed
    assert feed.calendar
    rules = Rules(
        COUNT, _LEAST_IN_VOLUME, drifts=True, min_change=method.min_change, side=method.side
    )
    lengths, calendar = feed.calendar.length[feed.slots], feed.calendar
    # Months differ in length. A day on which the clocks change differs by an hour of the night.
    lengths = lengths if calendar.usual_length > 7 * DAY else np.ones(len(lengths))
    metric = Metric("volume", None, "rows", rules, tests=3)
    found = judge.of_cells(metric, feed.rows / lengths, every_cell=True)
    own = pl.Series(lengths[found["cell"].to_numpy()])
    found = found.with_columns(
        (pl.col("observed") * own).round(),
        pl.col("expected", "high") * own,
        (pl.col("low") * own).clip(0),
    )

    def reason(row: dict[str, Any]) -> str:
        rows, when = int(row["observed"]), calendar.phase_name(feed.slots[row["cell"]])
        count, usual = f"{rows:,}" if rows else "no", about(round(row["expected"]))
        return f"{count} row{'s' * (rows != 1)}, expected about {usual}{when}"

    return explained(found, reason)


def duplicates(judge: Judge, measures: Measures, expected_rows: Floats) -> Iterator[pl.DataFrame]:
    surge = np.fmax(judge.feed.rows / np.maximum(expected_rows, 1), 1.0)
    for likeness, (sampled, repeated) in measures.copies.items():
        metric = Metric("duplicates", None, f"{REPEATED_BY} {likeness}", _MORE, to_share, 12)
        found = judge.of_cells(metric, *in_angles(repeated, sampled))
        cells, usual = found["cell"].to_numpy(), pl.col("expected")
        # Among more rows, more are alike by chance.
        is_more = (pl.col("observed") > 1.1 * usual * pl.Series(surge[cells])) & (
            usual < _MOST_REGULAR_COPIES
        )
        yield explained(
            only_where(found, is_more & pl.Series(repeated[cells] >= 3)).with_columns(
                share=pl.col("observed") - usual,
                surge=surge[cells] if likeness == "content" else None,
            ),
            partial(_copies_reason, _BUT_FOR[likeness]),
        )


def _copies_reason(but_for: str, row: dict[str, Any]) -> str:
    now, usual = percent(row["observed"]), percent(row["expected"])
    has_no_more_rows = row["surge"] is not None and row["surge"] < 1 + row["share"] / 3
    hint = ", with no more rows than usual, as if a column lost detail" * has_no_more_rows
    return f"{now} of rows repeat another{but_for}, usually {usual}{hint}"


def nulls(judge: Judge, measures: Measures, watched: Watched) -> Iterator[pl.DataFrame]:
    rows = judge.feed.rows
    for place, name in enumerate(watched.roles):
        if name == judge.feed.time or (
            name not in measures.nulls and judge.method.output != "metrics"
        ):
            continue
        metric = Metric("nulls", name, "share null", _MORE, to_share, 3 * judge.columns)
        found = judge.of_cells(metric, *in_angles(measures.nulls.get(name, 0 * rows), rows))
        found = found.with_columns(
            share=measures.null_rows.get(name, 0.0 * rows)[found["cell"].to_numpy()]
        )
        found = found.join(
            _null_segments(found, measures, name, f"nulls {place}"),
            "cell",
            "left",
            maintain_order="left",
        )
        yield explained(found, _null_reason)


def _null_reason(row: dict[str, Any]) -> str:
    where = f", all or nearly all where {row['segment']}" if row["segment"] else ""
    return f"{row['column']} is null in {share_of_rows(row)}{where}"


def _null_segments(found: pl.DataFrame, measures: Measures, name: str, nulls: str) -> pl.DataFrame:
    """The smallest segment that holds nearly all the new nulls, and is itself mostly null."""
    flagged = found.filter("flagged").select("cell", more=pl.col("observed") - pl.col("expected"))
    options = [pl.DataFrame(schema={"cell": pl.Int64, "segment": pl.String, "n": pl.UInt32})]
    for category, values in measures.values.items() if len(flagged) else ():
        if category != name and nulls in values:
            own = values.cast({"cell": pl.Int64}).join(flagged, "cell")
            holds = pl.col(nulls) >= _SEGMENT_COVERS * pl.col("more") * pl.col("of")
            own = own.filter(
                holds, pl.col("n") < 0.8 * pl.col("of"), 2 * pl.col(nulls) > pl.col("n")
            )
            options.append(own.select("cell", segment=segment_of(category), n="n"))
    return pl.concat(options).sort("n", "segment").unique("cell", keep="first").drop("n")


def segment_of(category: str) -> pl.Expr:
    return pl.lit(f"{category}=") + pl.col("value").cast(pl.String)


def timing(judge: Judge, measures: Measures) -> Iterator[pl.DataFrame]:
    feed = judge.feed
    assert feed.calendar
    length, changes = feed.calendar.usual_length, feed.calendar.clock_changes[feed.slots]
    noise = 0.4 / np.sqrt(np.maximum(measures.sampled, 1))

    def show(seconds: float) -> str:
        days, rest = divmod(round(min(max(seconds, 0), length / 1e6)), 86_400)
        clock = f"{rest // 3600:02}:{rest // 60 % 60:02}"
        return clock if length == DAY else f"{timedelta(days, rest)} into the window"

    def reason(share: float, row: dict[str, Any]) -> str:
        now, usual = show(row["observed"]), show(row["expected"])
        return f"{share:.0%} of rows have {feed.time} by {now}, usually by {usual}"

    for share, offsets in zip(QUARTILES, measures.offsets, strict=True):
        rules = Rules(PLAIN, _LEAST_MOVE, is_fault=True)
        metric = Metric(
            "timing",
            feed.time,
            f"seconds until {share:.0%} of rows",
            rules,
            lambda own: own * length / 1e6,
            20,
        )
        yield explained(
            judge.of_cells(metric, np.where(changes, np.nan, offsets), noise),
            partial(reason, share),
        )
