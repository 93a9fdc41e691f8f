"""The columns that a SQL call reads, as Polars frames."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import polars as pl
import pyarrow as pa

from polars_outliers.bound import Parts, Source
from polars_outliers.runtime.calls import stop_if_interrupted
from polars_outliers.surfaces.sql_blocks import Blocks
from polars_outliers.surfaces.sql_macros import ROW_NUMBER
from polars_outliers.surfaces.sql_text import choose_spellings, respell
from polars_outliers.surfaces.sql_types import to_series
from polars_outliers.windows.reading import aggregate

T = TypeVar("T")


class Column(NamedTuple):
    name: str  # in the frames, which may be a model's spelling
    sql_type: str
    is_label: bool
    opening: pa.Array  # its first values

    def read(self, values: pa.Array) -> pl.Series:
        return to_series(values, self.sql_type, self.is_label).alias(self.name)


class SqlParts(Parts):
    """Each frame is a block in the input's order, with its row numbers."""

    def __init__(self, blocks: Blocks, columns: dict[str, Column], sampled: list[Column]) -> None:
        """`columns` are in the blocks, under the table's names. Of `sampled` there is no more."""
        self.blocks, self.columns = blocks, columns
        self._none = pl.DataFrame([one.read(one.opening[:0]) for one in columns.values()])
        self._samples = [one.read(one.opening) for one in sampled]
        self._spellings: dict[str, pl.DataFrame] = {}

    def collect_schema(self) -> pl.Schema:
        return pl.Schema(self._none.schema | {one.name: one.dtype for one in self._samples})

    def finish(self, equal_pairs: dict[str, pl.DataFrame], known: dict[str, pl.Series]) -> None:
        """Decide what depends on all the rows: the type of a BIGNUM, and the spelling of text."""
        self.blocks.finish()
        for name, column in self.columns.items():
            if column.sql_type == "BIGNUM":
                types = {self._read(name, self.blocks[n]).dtype for n in range(len(self.blocks))}
                for wider in types - {pl.Int128()}:
                    self._none = self._none.with_columns(self._none[column.name].cast(wider))
        for name, pairs in equal_pairs.items():
            own = self.columns[name].name
            counts = aggregate(self, partial(_count, self._none.get_column_index(own), pairs), _add)
            self._spellings[own] = choose_spellings(counts, pairs, known.get(own))

    def block(self, number: int) -> pl.DataFrame:
        stop_if_interrupted()
        table, columns = self.blocks[number], []
        for name, model in zip(self.columns, self._none, strict=True):
            column = self._read(name, table)
            column = column if column.dtype == model.dtype else column.cast(model.dtype)
            choices = self._spellings.get(column.name)
            columns.append(column if choices is None else respell(column, choices))
        frame = pl.DataFrame(columns)
        rows = frame[ROW_NUMBER]
        return frame if rows.is_sorted() else frame[rows.arg_sort()]

    def collect(self) -> pl.DataFrame:
        frame = pl.concat(list(self._frames()) or [self._none])
        return frame.hstack(
            [one.extend_constant(None, len(frame) - len(one)) for one in self._samples]
        )

    def map_parts(self, summarise: Callable[[Iterable[pl.DataFrame]], T]) -> Iterator[T]:
        yield summarise(self._frames())

    def source(self) -> Source:
        """One frame if memory has it, which more threads can work on."""
        return self if self.blocks.is_on_disk else self.collect()

    def _frames(self) -> Iterator[pl.DataFrame]:
        return map(self.block, range(len(self.blocks)))

    def _read(self, name: str, table: pa.Table) -> pl.Series:
        return pl.concat(map(self.columns[name].read, table[name].chunks))


def _count(place: int, pairs: pl.DataFrame, rows: pl.LazyFrame) -> pl.LazyFrame:
    values = pl.concat(pairs).to_frame("value").lazy()
    variants = rows.select(value=pl.nth(place)).join(values, "value", "semi")
    return variants.group_by("value").agg(pl.len().cast(pl.Int64))


def _add(counts: pl.LazyFrame) -> pl.LazyFrame:
    return counts.group_by("value").agg(pl.sum("len"))
