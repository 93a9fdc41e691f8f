"""What each column is watched for. Only the first windows decide, so later ones cannot."""

import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.bound import Source
from polars_outliers.columns.names import Schema, by_name
from polars_outliers.columns.roles import Role, Roles, infer_role, is_identifier, is_text, words
from polars_outliers.windows.monitor.feed import Feed
from polars_outliers.windows.reading import summarise
from polars_outliers.windows.usual.lanes import FEWEST_POINTS

_OPENING_ROWS = 50_000
_OF_THE_CALENDAR = re.compile(
    r"year|quarter|month|week|day|date|period|season|batch|version"
    r"|(^|_)(yr|qtr|mn?th|mon?|wk|dow)(_|$)"
)
_ROWS_OF_A_CONSTANT = 5
_FEW_VALUES = 300  # so that the form of every value can be looked at


class Watched(NamedTuple):
    roles: dict[str, Role]  # sorted by name
    types: Schema
    units: dict[str, tuple[float, float]]  # each quantity's centre and spread
    few_valued: set[str]
    distinct_share: float  # of the rows
    varied: list[str]  # identifiers, free text and times whose values seldom repeat

    def with_role(self, *roles: Role) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    @property
    def texts(self) -> list[str]:
        return [
            name
            for name, role in self.roles.items()
            if is_text(self.types[name]) and role not in ("time", "label")
        ]


def comparable(name: str, dtype: pl.DataType) -> pl.Expr | None:
    """In a type that is the same from every engine."""
    column = by_name(name)
    if is_text(dtype):
        return column.cast(pl.String)
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us")
    if dtype.is_float() or dtype.is_decimal():
        return column.cast(pl.Float64).fill_nan(None)
    if dtype.is_integer() or dtype == pl.Time:
        return column if dtype in (pl.Int128, pl.UInt128, pl.UInt64) else column.cast(pl.Int64)
    return column if dtype in (pl.Boolean, pl.Binary) else None


def hash_of(names: Iterable[str], types: Schema, first_seed: int = 1) -> pl.Expr:
    """The sum wraps round."""
    columns = (comparable(name, types[name]) for name in sorted(names))
    hashes = [one.hash(seed) for seed, one in enumerate(columns, first_seed) if one is not None]
    return sum(hashes[1:], hashes[0]) if hashes else pl.lit(0, pl.UInt64)


def counted(types: Schema) -> Watched:
    """Only for their nulls, as a second time column is."""
    return Watched(dict.fromkeys(sorted(types), "time"), types, {}, set(), 1.0, [])


def watch(source: Source, feed: Feed, types: Schema, stated: Roles) -> Watched:
    totals = np.bincount(feed.slots, feed.rows)
    filled = np.flatnonzero(totals)[:FEWEST_POINTS]
    # Whole windows, since only there do running numbers show that they run.
    filled = filled[: 1 + np.searchsorted(np.cumsum(totals[filled]), _OPENING_ROWS)]
    rate = min(10 * _OPENING_ROWS / totals[filled].sum(), 1.0)
    query = partial(_opening, feed.between(filled[0], filled[-1] + 1), feed, types, rate)
    parts = [part for parts in summarise(source, query, list) for part in parts]
    opening = pl.concat(parts)
    hashes, columns = opening["hash"], dict(zip(types, opening[:, 2:], strict=True))
    roles = {name: _role(columns[name].alias(name), stated.get(name)) for name in sorted(types)}
    windows = pl.Series(feed.clock.floor(opening["moment"].to_numpy()))
    for name in (
        name
        for name, role in roles.items()
        if role in ("quantity", "category") and name not in stated
    ):
        roles[name] = "time" if _names_the_window(name, columns[name], windows) else roles[name]
    units = {}
    for name in (name for name, role in roles.items() if role == "quantity"):
        values = columns[name].to_frame(name).select(comparable(name, types[name])).to_series()
        numbers = values.cast(pl.Float64).to_numpy()
        low, centre, high = (
            np.quantile(numbers[np.isfinite(numbers)], [0.1, 0.5, 0.9])
            if np.isfinite(numbers).any()
            else (0, 0, 0)
        )
        units[name] = float(centre), float((high - low) / 2 or abs(centre) / 2 or 1.0)
    few = {
        name
        for name, role in roles.items()
        if role == "category" and columns[name].n_unique() <= _FEW_VALUES
    }
    varied = [
        name
        for name, role in roles.items()
        if role in ("identifier", "text", "time")
        and comparable(name, types[name]) is not None
        and columns[name].n_unique() > _FEW_VALUES / 10
    ]
    return Watched(
        roles, types, units, few, max(hashes.n_unique(), 1) / (rate * totals[filled].sum()), varied
    )


def _opening(
    inside: pl.Expr, feed: Feed, types: Schema, rate: float, rows: pl.LazyFrame
) -> pl.LazyFrame:
    columns = (by_name(name).alias(str(place)) for place, name in enumerate(types))
    own = hash_of({feed.time, *types}, rows.collect_schema()).alias("hash")
    chosen = rows.filter(inside).select(own, feed.locating()["moment"].alias("moment"), *columns)
    return chosen if rate == 1 else chosen.filter(pl.col("hash") < int(rate * 2**64))


def _names_the_window(name: str, column: pl.Series, windows: pl.Series) -> bool:
    """As a month, a weekday or a batch number does, which changes with no fault."""
    if column.dtype.is_float() or column.null_count() == len(column):
        return False
    count, distinct = windows.n_unique(), column.n_unique()
    if distinct > count or pl.DataFrame({"a": column, "b": windows}).n_unique() > count:
        return False
    return bool(_OF_THE_CALENDAR.search(words(name))) or (
        distinct > 1 and len(column) >= _ROWS_OF_A_CONSTANT * count
    )


def _role(column: pl.Series, stated: Role | None) -> Role:
    dtype, role = column.dtype, infer_role(column, stated).role
    if column.null_count() == len(column) and not stated and not is_identifier(column.name):
        return "category" if is_text(dtype) else role
    if comparable("", dtype) is None:
        return "text"
    return role if role != "quantity" or dtype.is_numeric() or dtype == pl.Duration else "category"
