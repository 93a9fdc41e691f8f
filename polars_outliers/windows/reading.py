"""Read any source in batches, and count its windows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import polars as pl

from polars_outliers.bound import Parts, Source

T = TypeVar("T")
Query = Callable[[pl.LazyFrame], pl.LazyFrame]
BATCH_ROWS = 500_000  # tuned on `benchmarks collective_speed`


def summarise(
    source: Source, query: Query, summary: Callable[[Iterable[pl.DataFrame]], T]
) -> Iterator[T]:
    """Summarise the query's rows, once for each part of the source. It must go row by row."""
    if isinstance(source, Parts):
        return source.map_parts(partial(_of_batches, query, summary))
    if isinstance(source, pl.LazyFrame):
        return iter([summary(query(source).collect_batches(chunk_size=BATCH_ROWS))])
    # A frame may be inside a Polars callback, where a second stream could deadlock.
    return iter([_of_batches(query, summary, source.iter_slices(BATCH_ROWS))])


def _of_batches(
    query: Query, summary: Callable[[Iterable[pl.DataFrame]], T], frames: Iterable[pl.DataFrame]
) -> T:
    return summary(query(frame.lazy()).collect() for frame in frames)


def aggregate(source: Source, query: Query, merge: Query) -> pl.DataFrame:
    """For a query that groups. `merge` groups several of its results into one."""
    if not isinstance(source, Parts):
        return query(source.lazy()).collect(engine="streaming")
    joined = partial(_merged, query(pl.LazyFrame(schema=source.collect_schema())).collect(), merge)
    return joined(source.map_parts(partial(_of_batches, query, joined)))


def _merged(total: pl.DataFrame, merge: Query, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    for part in parts:
        total = merge(pl.concat([total, part]).lazy()).collect()
    return total
