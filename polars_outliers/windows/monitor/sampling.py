"""Reduce some windows' rows to exact counts of nulls, and samples that ignore the rows' order."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_outliers.bound import Source
from polars_outliers.columns.names import by_name
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.calls import stop_if_interrupted
from polars_outliers.windows.monitor.feed import Feed
from polars_outliers.windows.monitor.watched import Watched, comparable, hash_of
from polars_outliers.windows.reading import summarise

SAMPLE_ROWS = 2500  # of a window: a share of 1% is then known to 0.2 points
_CELLS_AT_A_TIME = 30_000_000  # of the sample: about 400 MB, and as much again to sort it
_HASH_BITS = np.uint64(39)  # the other 25 number the cell


class Reduced(NamedTuple):
    sample: pl.DataFrame  # `cell`, `moment`, `hash`, and each watched column under its place
    nulls: dict[str, Ints]  # per cell, for the columns that have any
    copies: dict[str, NDArray[np.uint64]]  # by what makes rows the same: a cell and a hash


def likenesses(watched: Watched, time: str) -> dict[str, list[str]]:
    """What rows can share beside their content, since a second load may renew times or identifiers."""
    times = [name for name in watched.with_role("time") if name != time]
    found = {
        "content": [],
        "time": [time],
        "other times": times,
        "identifiers": watched.with_role("identifier"),
    }
    has_content = bool(watched.with_role("quantity", "category", "text", "label"))
    return {name: own for name, own in found.items() if own or (name == "content" and has_content)}


def reduce_in_turns(source: Source, feed: Feed, watched: Watched) -> Iterator[Reduced]:
    """One pass for each run of windows whose sample fits in memory."""
    rates = np.minimum(
        SAMPLE_ROWS / np.maximum(feed.rows * min(watched.distinct_share, 1.0), 1), 1.0
    )
    sampled = np.bincount(feed.slots, feed.rows * rates)
    turns = (np.cumsum(sampled) - sampled) * (len(watched.roles) + 6) // _CELLS_AT_A_TIME
    for turn in np.unique(turns[sampled > 0]):
        slots = np.flatnonzero((turns == turn) & (sampled > 0))
        query = partial(_read, feed.between(slots[0], slots[-1] + 1), feed, watched)
        parts = list(summarise(source, query, partial(_reduce, feed, watched, rates)))
        yield _joined([one for part in parts for one in part])


def _read(inside: pl.Expr, feed: Feed, watched: Watched, rows: pl.LazyFrame) -> pl.LazyFrame:
    types = rows.collect_schema()
    content = watched.with_role("quantity", "category", "text", "label")
    hashes = {"content": content} | {
        name: own for name, own in likenesses(watched, feed.time).items() if own
    }
    columns = []
    for place, name in enumerate(watched.roles):
        column = comparable(name, types[name])
        column = pl.when(by_name(name).is_not_null()).then(True) if column is None else column
        columns.append(column.alias(str(place)))
    own = {name: hash_of(names, types) for name, names in hashes.items()}
    return rows.filter(inside).select(*columns, **feed.locating(), **own)


def _reduce(
    feed: Feed, watched: Watched, rates: Floats, batches: Iterable[pl.DataFrame]
) -> list[Reduced]:
    found: list[Reduced] = []
    limits = (rates * 2.0**32 - 1).astype(np.uint32)
    nulls: dict[str, Ints] = {}
    for batch in batches:
        stop_if_interrupted()
        cells, copies = feed.cells_of(batch), {}
        limit, content = limits[cells], batch["content"].to_numpy()
        whole = content.copy()
        for name, own in likenesses(watched, feed.time).items():
            hashes = content
            if own:
                hashes = content + batch[name].to_numpy() * np.uint64(3)
                whole += hashes * np.uint64(2)
            kept = np.flatnonzero(_top_half(hashes) <= limit)
            low_bits = hashes[kept] & (np.uint64(1) << _HASH_BITS) - np.uint64(1)
            copies[name] = cells[kept].astype(np.uint64) << _HASH_BITS | low_bits
        for name, column in zip(watched.roles, batch, strict=False):
            if column.has_nulls():
                counts = np.bincount(cells[column.is_null().to_numpy()], minlength=len(rates))
                nulls[name] = nulls.get(name, 0) + counts
        columns = batch[[*batch.columns[: len(watched.roles)], "moment"]]
        sample = columns.with_columns(cell=cells.astype(np.int32), hash=_top_half(whole))
        found.append(Reduced(sample.filter(_top_half(whole) <= limit), {}, copies))
    return [*found[:-1], *(last._replace(nulls=nulls) for last in found[-1:])]


def _top_half(hashes: NDArray[np.uint64]) -> NDArray[np.uint32]:
    return (hashes >> np.uint64(32)).astype(np.uint32)


def _joined(parts: list[Reduced]) -> Reduced:
    nulls: dict[str, Ints] = {}
    for name, counts in (item for part in parts for item in part.nulls.items()):
        nulls[name] = nulls.get(name, 0) + counts
    copies = {
        name: np.concatenate([part.copies[name] for part in parts]) for name in parts[0].copies
    }
    return Reduced(pl.concat(part.sample for part in parts), nulls, copies)


def count_copies(keys: NDArray[np.uint64], cells: int) -> Ints:
    """(sampled or repeated, cell): rows."""
    keys = np.sort(keys)
    owners = (keys >> _HASH_BITS).astype(np.int64)
    return np.array(
        [np.bincount(own, minlength=cells) for own in (owners, owners[1:][keys[1:] == keys[:-1]])]
    )
