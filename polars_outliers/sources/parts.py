"""One file, Delta table or query result, on its way into a source's table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polars_outliers.columns.names import by_name

Storage = dict[str, str] | None  # an object store's options


class Need(Enum):
    QUANTITY = auto()  # numbers or times
    TIME = auto()
    VALUE = auto()  # a quantity or a category, whichever it holds
    KEY = auto()
    TEXT = auto()


class Needs(NamedTuple):
    roles: Mapping[str, Need]
    every_number: bool = False  # the default features are used
    is_check: bool = False  # its history knows a finding by all of its columns
    takes_any: bool = False  # text is watched too, and a column that changes is a finding


@dataclass(eq=False)
class Part:
    origin: str
    rows: pl.DataFrame | pl.LazyFrame  # only text files are held as a DataFrame
    usual_decimal: str | None = "."  # None with semicolons, which go with either mark
    with_points: set[str] = field(default_factory=set)  # text with JSON's or a sheet's numbers
    parquet: Path | str | None = None  # the file, if it is one
    untyped: set[str] = field(init=False)  # text that the file had no other way to store
    schema: dict[str, pl.DataType] = field(init=False)

    def __post_init__(self) -> None:
        self.schema = dict(self.rows.collect_schema())
        self.untyped = {
            name for name in self.schema if self.is_text and self.schema[name] == pl.String
        }

    @property
    def is_text(self) -> bool:
        return isinstance(self.rows, pl.DataFrame)

    @property
    def is_blank(self) -> bool:
        return not self.schema or (isinstance(self.rows, pl.DataFrame) and self.rows.is_empty())

    def text(self, name: str) -> pl.Series:
        if isinstance(self.rows, pl.DataFrame):
            return self.rows[name]
        return self.rows.select(by_name(name).cast(pl.String)).collect().to_series()

    def put(self, column: pl.Series) -> None:
        if isinstance(self.rows, pl.DataFrame):  # in place, which counts with thousands of files
            self.rows.replace_column(self.rows.get_column_index(column.name), column)
        else:
            self.rows = self.rows.with_columns(column)
        self.schema[column.name] = column.dtype

    def compute(self, name: str, values: pl.Expr, dtype: pl.DataType) -> None:
        self.rows = self.rows.with_columns(values.cast(dtype).alias(name))
        self.schema[name] = dtype

    def rename(self, names: dict[str, str]) -> None:
        if names:
            self.rows = self.rows.rename(names)
            self.untyped = {names.get(name, name) for name in self.untyped}
            self.with_points = {names.get(name, name) for name in self.with_points}
            self.schema = {names.get(name, name): dtype for name, dtype in self.schema.items()}


def by_type(parts: Iterable[Part], name: str) -> dict[pl.DataType, list[Part]]:
    """The parts that have the column, by the type that they give it."""
    found: dict[pl.DataType, list[Part]] = {}
    for part in parts:
        if name in part.schema:
            found.setdefault(part.schema[name], []).append(part)
    return found


def column_of(parts: list[Part], name: str) -> pl.LazyFrame:
    return pl.concat(part.rows.lazy().select(by_name(name)) for part in parts)
