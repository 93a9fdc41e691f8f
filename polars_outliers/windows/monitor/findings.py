"""From a feed to its findings, or to every measurement."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
import polars as pl

from polars_outliers.bound import Source
from polars_outliers.columns.names import Schema, as_list
from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.threads import run_tasks
from polars_outliers.windows.dates import Dates
from polars_outliers.windows.monitor import (
    Kind,
    Monitor,
    of_categories,
    of_formats,
    of_identifiers,
    of_quantities,
    of_rows,
    of_shares,
)
from polars_outliers.windows.monitor.causes import causes
from polars_outliers.windows.monitor.feed import Feed
from polars_outliers.windows.monitor.judge import SCHEMA, Change, Judge
from polars_outliers.windows.monitor.measures import QUARTILES, Measures, measure
from polars_outliers.windows.monitor.sampling import reduce_in_turns
from polars_outliers.windows.monitor.watched import Watched, counted, watch

_COUNTED = {"volume", "nulls"}  # these need no look at the values
_MISPLACED_SHARE = 0.05  # of a usual window's rows
_NEARLY_OVER, _FEWEST_EXPECTED, _TOO_FEW = 0.9, 10, 2.5
_EARLIER = 28  # windows


def measurements(
    source: Source, feed: Feed, method: Monitor, types: Schema, changes: Sequence[Change]
) -> pl.DataFrame:
    """With `group`, and with no `cell` for the rows that have no window."""
    found, kinds = pl.DataFrame(schema=SCHEMA), set(as_list(method.kinds) or get_args(Kind))
    is_wanted = pl.col("kind").is_in(kinds)
    if feed.calendar and len(feed.rows):
        watched = (
            counted(types) if kinds <= _COUNTED else watch(source, feed, types, method.roles or {})
        )
        measures = measure(reduce_in_turns(source, feed, watched), feed, watched)
        judge = Judge(method, feed, _dates(feed, method, measures), len(types), changes)
        found = (
            pl.concat([found, *_judged(judge, measures, watched)])
            .filter(is_wanted)
            .with_row_index("place")
        )
        kept = causes(found.filter("flagged"))
        if method.output == "metrics":
            rest = found.join(kept, "place", "anti").with_columns(flagged=False, reason=None)
            kept = pl.concat([kept, rest.cast(kept.schema)])
        found = kept.drop("place")
    found = found.with_columns(group=feed.groups.ids[found["cell"].to_numpy()])
    return pl.concat([found, *_misplaced(feed)], how="diagonal_relaxed").filter(is_wanted)


def _judged(judge: Judge, measures: Measures, watched: Watched) -> Iterator[pl.DataFrame]:
    volume = of_rows.volume(judge)
    expected_rows = judge.per_cell(volume, "expected")
    copies = list(of_rows.duplicates(judge, measures, expected_rows))
    yield from copies
    if any(found["flagged"].any() for found in copies):
        volume = of_rows.volume(judge.after(*copies))
    yield volume if judge.method.output == "metrics" else volume.filter("flagged")
    columns = ((judge, measures, watched, name, expected_rows) for name in (None, *watched.roles))
    for tables in run_tasks(lambda *own: list(_of_column(*own)), columns):
        yield from tables


def _of_column(
    judge: Judge, measures: Measures, watched: Watched, name: str | None, expected_rows: Floats
) -> Iterator[pl.DataFrame]:
    if name is None:
        yield from of_rows.nulls(judge, measures, watched)
        if judge.feed.has_times:
            yield from of_rows.timing(judge, measures)
        return
    if name in measures.numbers:
        yield (sentinels := of_quantities.sentinel(judge, measures, name))
        judge = judge.after(sentinels)
        scales = list(of_quantities.scale(judge, measures, name, list(watched.roles).index(name)))
        yield from scales
        yield from of_quantities.distribution(
            judge.after(*scales), measures, name, *watched.units[name]
        )
    if (values := measures.values.get(name)) is not None:
        yield of_categories.new_values(judge, values, name)
        yield of_categories.lost_values(judge, values, name)
        yield of_shares.shares(judge, values, name, expected_rows)
    if name in measures.commonest:
        yield of_identifiers.sentinel(judge, measures.commonest[name], name, watched.types[name])
    if name in measures.formats:
        yield of_formats.formats(judge, measures.formats[name], name, values)


def _dates(feed: Feed, method: Monitor, measures: Measures) -> Dates:
    """Like a holiday, an unfinished window is not judged for its volume or shape."""
    assert feed.calendar
    dates, last = feed.calendar.dates(method, feed.clock), feed.slots.max()
    holidays, end = dates.holidays.copy(), feed.clock.end
    if end is not None:
        holidays[last] |= end < feed.calendar.ends[last] - 1
    elif feed.has_times:
        holidays[last] |= _is_unfinished(feed, measures.offsets, last)
    return dates._replace(holidays=holidays)


def _is_unfinished(feed: Feed, offsets: Floats, last: int) -> bool:
    """Whether the rows stop early, and are about as many as are usual by then."""
    assert feed.calendar
    earlier = (feed.slots < last) & (feed.slots >= last - _EARLIER) & ~np.isnan(offsets[0])
    if not earlier.any():
        return False
    first, middle, third = np.median(offsets[:, earlier], axis=1)
    reached = (feed.latest - feed.calendar.starts[last]) / feed.calendar.wall_lengths[last]
    marks = [max(2 * first - middle, 0), first, middle, third, min(2 * third - middle, 1)]
    due = (
        np.interp(reached, marks, [0.02, *QUARTILES, 1])
        if third > first
        else float(reached >= third)
    )
    totals = np.bincount(feed.slots, feed.rows)
    usual = np.median(totals[np.unique(feed.slots[earlier])])
    share = totals[last] / usual
    return (
        due < _NEARLY_OVER
        and share < np.sqrt(due)
        and (share > due / _TOO_FEW or due * usual < _FEWEST_EXPECTED)
    )


def _misplaced(feed: Feed) -> Iterator[pl.DataFrame]:
    """No window can be blamed for rows with no time, or with one far from the rest."""
    totals, filled = feed.groups.sum(feed.rows), feed.groups.sum(feed.rows > 0)
    least = _MISPLACED_SHARE * totals / np.maximum(filled, 1)
    texts = {"nulls": f"have no {feed.time}", "timing": f"have a {feed.time} far from the rest"}
    for rows, (kind, text) in zip(feed.misplaced, texts.items(), strict=True):
        if len(groups := np.flatnonzero((rows > least) & (rows > 1))):
            yield pl.DataFrame({"group": groups, "observed": rows[groups] * 1.0}).with_columns(
                flagged=True,
                expected=0.0,
                score=pl.Series(np.sqrt(rows[groups] / np.maximum(least[groups], 1))),
                reason=pl.Series([f"{count:,} rows {text}" for count in rows[groups].tolist()]),
                **{
                    key: pl.lit(own)
                    for key, own in {
                        "kind": kind,
                        "column": feed.time,
                        "metric": "rows with no window",
                    }.items()
                },
            )
