"""What collective detection reads from, and the windows and groups that it finds there."""

from functools import partial

import polars as pl

from polars_outliers.bound import Parts, Source
from polars_outliers.columns.names import by_name
from polars_outliers.errors import LimitError
from polars_outliers.limits import MAX_GROUPS
from polars_outliers.windows.collective.plan import Plan
from polars_outliers.windows.reading import aggregate

_OPENING_ROWS = 100_000  # about a millisecond of work


def read_columns(frame: pl.DataFrame | pl.LazyFrame, plan: Plan) -> pl.LazyFrame:
    keys = [by_name(name).alias(f"key {place}") for place, name in enumerate(plan.keys)]
    time = plan.clock.microseconds(by_name(plan.time)) if plan.clock else pl.lit(0, pl.Int64)
    values = [by_name(name).alias(f"value {place}") for place, name in enumerate(plan.values)]
    return frame.lazy().select(*values, *keys, time=time)


def filled_windows(source: Source, plan: Plan) -> pl.DataFrame:
    """The `start` and the `rows` of each window in which any group has some, in order."""
    return aggregate(source, partial(_count_windows, plan), _add_windows).drop_nulls().sort("start")


def _count_windows(plan: Plan, rows: pl.LazyFrame) -> pl.LazyFrame:
    assert plan.clock
    start = plan.clock.floor_of(plan.clock.microseconds(by_name(plan.time)))
    return rows.select(start=start).group_by("start").agg(rows=pl.len().cast(pl.Int64))


def _add_windows(counted: pl.LazyFrame) -> pl.LazyFrame:
    return counted.group_by("start").agg(pl.sum("rows"))


def census(
    source: Source, plan: Plan, keys: list[str], key_hash: pl.Expr, span: tuple[int, int] | None
) -> pl.DataFrame:
    """Each group's keys and its `first` and `last` time, in key order.

    `opened` and `closed` are the same among the times within `span`, which leaves strays out.
    """
    if keys and not isinstance(source, Parts):
        _refuse_many_groups(_count_if_many(read_columns(source, plan).select(key_hash)))
    groups = aggregate(source, partial(_spans, plan, keys, span), partial(_join_spans, keys))
    _refuse_many_groups(len(groups))
    groups = groups.filter(pl.col("rows") > 0)
    groups = groups if span else groups.with_columns(opened="first", closed="last")
    return groups.sort(keys) if keys else groups


def _count_if_many(hashes: pl.LazyFrame) -> int:
    """The census of millions of groups is costly, so a table that starts like one is counted."""

    def count(rows: pl.LazyFrame, measure: pl.Expr) -> int:
        return rows.select(measure).collect(engine="streaming").item()

    if count(hashes.head(_OPENING_ROWS), pl.first().n_unique()) < _OPENING_ROWS // 10:
        return 0
    rough = count(hashes, pl.first().approx_n_unique())
    return count(hashes, pl.first().n_unique()) if 0.5 < rough / MAX_GROUPS < 2 else rough


def _refuse_many_groups(count: int) -> None:
    if count > MAX_GROUPS:
        raise LimitError(f"Some {count:,} groups are past the limit of {MAX_GROUPS:,}.")


def _spans(
    plan: Plan, keys: list[str], span: tuple[int, int] | None, rows: pl.LazyFrame
) -> pl.LazyFrame:
    time, rows = pl.col("time"), read_columns(rows, plan)
    ends = {"first": time.min(), "last": time.max(), "rows": pl.len().cast(pl.Int64)}
    if span:
        rows = rows.with_columns(regular=pl.when(time.is_between(*span, "left")).then(time))
        ends |= {"opened": pl.min("regular"), "closed": pl.max("regular")}
    return rows.group_by(keys).agg(**ends) if keys else rows.select(**ends)


def _join_spans(keys: list[str], spans: pl.LazyFrame) -> pl.LazyFrame:
    ends = [pl.min("first"), pl.max("last"), pl.sum("rows")]
    ends += [pl.min("^opened$"), pl.max("^closed$")]  # as patterns, since they may be absent
    return spans.group_by(keys).agg(ends) if keys else spans.select(ends)
