"""From what a user wrote to the names of columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_outliers.errors import ColumnError, OptionError, suggest
from polars_outliers.options import Columns

Schema = Mapping[str, pl.DataType]


def by_name(name: str) -> pl.Expr:
    return cs.by_name(name).as_expr()  # pl.col would read some names as patterns


def expand(schema: Schema, columns: Columns | None, option: str) -> list[str]:
    """The names that `columns` stands for, each once."""
    names: list[str] = []
    for column in as_list(columns):
        if isinstance(column, str):
            names.append(column)
        elif isinstance(column, pl.Expr) and column.meta.is_column_selection():
            names.extend(_expand_selector(schema, column, option))
        else:
            raise OptionError(
                f"{option} takes column names or selectors, but it has {column!r}. "
                "Add a computed column to the table first."
            )
    for name in names:
        if name not in schema:
            advice = suggest(name, schema, "columns")
            raise ColumnError(f"{option} names {name!r}, which the table does not have. {advice}")
    return list(dict.fromkeys(names))


def as_list(columns: Any) -> list[Any]:
    if columns is None:
        return []
    if isinstance(columns, str | pl.Expr) or not isinstance(columns, Iterable):
        return [columns]
    return list(columns)


def _expand_selector(schema: Schema, selector: pl.Expr, option: str) -> Iterable[str]:
    try:
        return cs.expand_selector(schema, selector, strict=False)
    except pl.exceptions.ColumnNotFoundError:
        advice = suggest("", schema, "columns")
        raise ColumnError(
            f"{option} has {selector}, which names a column that the table does not have. {advice}"
        ) from None
