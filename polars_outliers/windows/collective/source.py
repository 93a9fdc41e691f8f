"""What collective detection reads from, and the groups that it finds there."""

from collections.abc import Iterable
from functools import reduce

import polars as pl

from polars_outliers.bound import Parts, Source
from polars_outliers.columns.names import by_name
from polars_outliers.errors import LimitError
from polars_outliers.limits import MAX_GROUPS
from polars_outliers.windows.collective.plan import Plan

_OPENING_ROWS = 100_000  # about a millisecond of work


def read_columns(frame: pl.DataFrame | pl.LazyFrame, plan: Plan) -> pl.LazyFrame:
    keys = [by_name(name).alias(f"key {place}") for place, name in enumerate(plan.keys)]
    time = plan.clock.microseconds(by_name(plan.time)) if plan.clock else pl.lit(0, pl.Int64)
    values = [by_name(name).alias(f"value {place}") for place, name in enumerate(plan.values)]
    return frame.lazy().select(*values, *keys, time=time)


def census(source: Source, plan: Plan, keys: list[str], key_hash: pl.Expr) -> pl.DataFrame:
    """Each group's keys and its first and last time, in key order."""
    if keys and not isinstance(source, Parts):
        _refuse_many_groups(_count_if_many(read_columns(source, plan).select(key_hash)))
    groups = _spans(source, plan, keys)
    _refuse_many_groups(len(groups))
    return groups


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


def _spans(source: Source, plan: Plan, keys: list[str]) -> pl.DataFrame:
    def spans(rows: pl.LazyFrame, first: str, last: str) -> pl.DataFrame:
        span = {"first": pl.col(first).min(), "last": pl.col(last).max(), "rows": pl.len()}
        groups = rows.group_by(keys).agg(**span).sort(keys) if keys else rows.select(**span)
        return groups.filter(pl.col("rows") > 0).collect(engine="streaming")

    if not isinstance(source, Parts):
        return spans(read_columns(source, plan), "time", "time")
    schema = source.collect_schema()
    nothing = _spans(pl.DataFrame(schema=schema), plan, keys)

    def joined(censuses: Iterable[pl.DataFrame]) -> pl.DataFrame:
        return reduce(
            lambda a, b: spans(pl.concat([a, b]).lazy(), "first", "last"), censuses, nothing
        )

    return joined(source.map_parts(lambda frames: joined(_spans(f, plan, keys) for f in frames)))
