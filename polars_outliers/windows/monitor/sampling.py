"""Reduce some windows' rows to exact counts of nulls, and samples that ignore the rows' order."""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_outliers.bound import Source
from polars_outliers.columns.names import by_name
from polars_outliers.limits import MAX_FEATURES
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.calls import stop_if_interrupted
from polars_outliers.runtime.threads import in_waves
from polars_outliers.windows.monitor.feed import Feed
from polars_outliers.windows.monitor.watched import Watched, comparable, hash_of
from polars_outliers.windows.reading import summarise

SAMPLE_ROWS = 1600  # of a window: a share of 1% is then known to a quarter of a point
_CELLS_AT_A_TIME = 30_000_000  # of the sample: about 400 MB, and as much again to sort it
_HASH_BITS = np.uint64(39)  # the other 25 number the cell


class Reduced(NamedTuple):
    sample: pl.DataFrame  # `cell`, `moment`, `hash`, and each watched column under its place
    nulls: dict[str, Ints]  # per cell, for the columns that have any
    copies: dict[str, NDArray[np.uint64]]  # by what makes rows the same: a cell and a hash


def likenesses(watched: Watched, feed: Feed) -> dict[str, list[str]]:
    """What copies share beside their content. A second load may renew times or identifiers."""
    times = [name for name in watched.with_role("time") if name != feed.time]
    found = {
        "content": [],
        "time": [feed.time] * feed.has_times,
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
        name: own for name, own in likenesses(watched, feed).items() if own
    }
    columns = []
    for place, name in enumerate(watched.roles):
        column = comparable(name, types[name])
        column = pl.when(by_name(name).is_not_null()).then(True) if column is None else column
        columns.append(column.alias(str(place)))
    own = {
        name: hash_of(names, types, 1 + at * MAX_FEATURES)
        for at, (name, names) in enumerate(hashes.items())
    }
    return rows.filter(inside).select(*columns, **feed.locating(), **own)


def _reduce(
    feed: Feed, watched: Watched, rates: Floats, batches: Iterable[pl.DataFrame]
) -> list[Reduced]:
    found: list[Reduced] = []
    limits = (rates * 2.0**32 - 1).astype(np.uint32)
    for one in in_waves(partial(_of_batch, feed, watched, limits), batches):
        stop_if_interrupted()
        if found:  # only the last has counts, which are as long as all the cells
            one, found[-1] = (
                one._replace(nulls=_added([found[-1], one])),
                found[-1]._replace(nulls={}),
            )
        found.append(one)
    return found


def _of_batch(
    feed: Feed, watched: Watched, limits: NDArray[np.uint32], batch: pl.DataFrame
) -> Reduced:
    cells, copies = feed.cells_of(batch), {}
    limit, content = limits[cells], batch["content"].to_numpy()
    whole = content
    for name, own in likenesses(watched, feed).items():
        hashes = content
        if own:
            part = batch[name].to_numpy()
            hashes, whole = content + part, whole + part
        kept = np.flatnonzero(_top_half(hashes) <= limit)
        low_bits = hashes[kept] & (np.uint64(1) << _HASH_BITS) - np.uint64(1)
        copies[name] = cells[kept].astype(np.uint64) << _HASH_BITS | low_bits
    nulls = {
        name: np.bincount(cells[column.is_null().arg_true().to_numpy()], minlength=len(limits))
        for name, column in zip(watched.roles, batch, strict=False)
        if column.has_nulls()
    }
    kept = np.flatnonzero(is_kept := _top_half(whole) <= limit)
    sample = batch[[*batch.columns[: len(watched.roles)], "moment"]].filter(is_kept)
    return Reduced(
        sample.with_columns(cell=cells[kept].astype(np.int32), hash=_top_half(whole[kept])),
        nulls,
        copies,
    )


def _top_half(hashes: NDArray[np.uint64]) -> NDArray[np.uint32]:
    return hashes.view(np.uint32)[int(sys.byteorder == "little") :: 2]


def _added(parts: list[Reduced]) -> dict[str, Ints]:
    nulls: dict[str, Ints] = {}
    for name, counts in (item for part in parts for item in part.nulls.items()):
        nulls[name] = nulls.get(name, 0) + counts
    return nulls


def _joined(parts: list[Reduced]) -> Reduced:
    copies = {
        name: np.concatenate([part.copies[name] for part in parts]) for name in parts[0].copies
    }
    return Reduced(pl.concat(part.sample for part in parts), _added(parts), copies)


def count_copies(keys: NDArray[np.uint64], cells: int) -> Ints:
    """(sampled or repeated, cell): rows."""
    keys = np.sort(keys)
    owners = (keys >> _HASH_BITS).astype(np.int64)
    return np.array(
        [np.bincount(own, minlength=cells) for own in (owners, owners[1:][keys[1:] == keys[:-1]])]
    )
