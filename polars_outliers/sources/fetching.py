"""Fetch each period of a server's rows once, however many passes are made over it."""

import operator
from collections.abc import Iterator
from math import inf
from threading import Lock
from typing import NamedTuple

import polars as pl
from polars.io.plugins import register_io_source

from polars_outliers.columns.names import by_name

_BATCH_ROWS = 250_000


class Span(NamedTuple):
    """In the time column's own ticks. `start` is inside it and `end` is not."""

    start: float
    end: float


_ALWAYS, _NEVER = Span(-inf, inf), Span(inf, -inf)
_TIMELESS = Span(inf, inf)  # the rows with no time come last


def fetched_once(rows: pl.LazyFrame, time: str | None, usual: list[str]) -> pl.LazyFrame:
    """The `usual` columns are fetched together, and the others only for the periods that ask."""
    schema = rows.collect_schema()
    narrow, wide = _Held(rows.select(map(by_name, usual)), time), _Held(rows, time)

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        names = schema.names() if columns is None else columns
        if most is not None:
            batches = iter([rows.head(most).collect()])
        else:
            batches = (narrow if {*names} <= {*usual} else wide).batches(predicate)
        for batch in batches:
            batch = batch.select(map(by_name, names)) if names else batch.drop(batch.columns)
            yield batch if predicate is None else batch.filter(predicate)

    return register_io_source(source, schema=schema)


class _Held:
    def __init__(self, rows: pl.LazyFrame, time: str | None) -> None:
        self._rows, self._time, self._lock = rows, time, Lock()
        self._pieces: dict[Span, list[pl.DataFrame]] = {}  # which do not overlap

    def batches(self, predicate: pl.Expr | None) -> Iterator[pl.DataFrame]:
        """At least the rows that `predicate` keeps."""
        wanted, with_timeless = _ALWAYS, bool(self._time)
        if self._time and predicate is not None:
            wanted, with_timeless = reach(predicate, self._time, self._dtype)
        for span in self._cover(wanted) + [_TIMELESS] * with_timeless:
            yield from self._pieces[span] if span in self._pieces else self._fetch(span)

    @property
    def _dtype(self) -> pl.DataType:
        return self._rows.collect_schema()[self._time or ""]

    def _cover(self, wanted: Span) -> list[Span]:
        """The pieces that reach into `wanted`, and the gaps between them."""
        spans, (start, end) = [], wanted
        for piece in sorted(self._pieces):
            if start < end and piece.start < end and start < piece.end:
                spans += [Span(start, piece.start)] * (start < piece.start) + [piece]
                start = piece.end
        return spans + [Span(start, end)] * (start < end)

    def _fetch(self, span: Span) -> Iterator[pl.DataFrame]:
        """A pass that wants only a first row stops this early, and then nothing is kept."""
        batches = []
        for batch in self._within(span).collect_batches(chunk_size=_BATCH_ROWS):
            batches.append(batch)
            yield batch
        with self._lock:  # one query may have two passes
            if span == _TIMELESS or self._cover(span) == [span]:
                self._pieces.setdefault(span, batches)

    def _within(self, span: Span) -> pl.LazyFrame:
        if not self._time:
            return self._rows
        time = by_name(self._time)
        if span == _TIMELESS:
            return self._rows.filter(time.is_null())
        edges = [
            compare(time, pl.lit(edge, pl.Int64).cast(self._dtype))
            for compare, edge in zip((operator.ge, operator.lt), span, strict=True)
            if abs(edge) != inf
        ]
        return self._rows.filter(edges or time.is_not_null())


def reach(predicate: pl.Expr, time: str, dtype: pl.DataType) -> tuple[Span, bool]:
    """The times that a predicate may keep, and whether it may keep rows with none."""
    column, is_same = pl.col(time), predicate.meta.eq
    if is_same(column.is_null()):
        return _NEVER, True
    if len(sides := predicate.meta.pop()) == 2:
        right, left = sides
        if (is_and := is_same(left & right)) or is_same(left | right):
            spans, nulls = zip(*(reach(side, time, dtype) for side in sides), strict=True)
            starts, ends = zip(*spans, strict=True)
            if is_and:
                return Span(max(starts), min(ends)), all(nulls)
            return Span(min(starts), max(ends)), any(nulls)
        is_start = is_same(column >= right)
        if (is_start or is_same(column < right)) and not right.meta.root_names():
            edge = pl.select(right).to_series()
            if edge.dtype == dtype and edge.count() == len(edge) == 1:
                ticks = edge.to_physical().item()
                return Span(ticks, inf) if is_start else Span(-inf, ticks), False
    return _ALWAYS, not is_same(column.is_not_null())
