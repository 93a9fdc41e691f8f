"""Put rows in order of their keys: the table's own, or those that a model knows."""

import numpy as np
import polars as pl

from polars_outliers.errors import ColumnError
from polars_outliers.runtime.arrays import Ints
from polars_outliers.runtime.groups import Groups, order_by_group


def key_table(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """The key columns, under names that no Polars function reads as patterns."""
    return pl.DataFrame(
        {f"key {place}": frame.get_column(name) for place, name in enumerate(names)}
    )


def group_rows(keys: pl.DataFrame, height: int) -> tuple[Ints, Groups, pl.DataFrame]:
    """The rows group after group in key order, and each group's keys."""
    if not keys.width or not height:
        return np.arange(height), Groups.of_sizes([height]), keys
    members = keys.with_row_index("rows").group_by(keys.columns).agg("rows").sort(keys.columns)
    rows = members["rows"]
    groups = Groups.of_sizes(rows.list.len().to_numpy())
    return rows.explode().to_numpy().astype(np.int64), groups, members.drop("rows")


def portable(keys: pl.DataFrame) -> pl.DataFrame:
    """Categories as text, which means the same in another table."""
    return keys.cast(
        {
            name: pl.String
            for name, kind in keys.schema.items()
            if isinstance(kind, pl.Categorical | pl.Enum)
        }
    )


def find_groups(keys: pl.DataFrame, known: pl.DataFrame, names: list[str]) -> Ints:
    """Each row's place among the known keys, or -1."""
    keys = portable(keys)
    for name, column, fitted in zip(names, keys, known.dtypes, strict=True):
        alike = column.dtype.is_numeric() and fitted.is_numeric()
        if not (alike or column.dtype.base_type() in (fitted.base_type(), pl.Null)):
            raise ColumnError(
                f"group_by column {name!r} has type {column.dtype}, but had {fitted} in the model."
            )
    cast = keys.cast(known.schema, strict=False)
    found = cast.join(
        known.with_row_index("group"),
        known.columns,
        "left",
        nulls_equal=True,
        maintain_order="left",
    )
    # A key that the cast changed, such as 1.5 to 1, is not that group's.
    back = cast.cast(keys.schema, strict=False)
    same = np.logical_and.reduce(
        [a.eq_missing(b).to_numpy() for a, b in zip(keys, back, strict=True)]
    )
    return np.where(same, found["group"].cast(pl.Int64).fill_null(-1).to_numpy(), -1)


def rows_of_groups(ids: Ints, group_count: int) -> tuple[Ints, Groups]:
    rows = np.flatnonzero(ids >= 0)
    return rows[order_by_group(ids[rows], group_count)], Groups.of_sizes(
        np.bincount(ids[rows], minlength=group_count)
    )
