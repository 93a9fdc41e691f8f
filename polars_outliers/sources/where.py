"""A source's `where`. Polars reads it, so it means the same on every source."""

import polars as pl

from polars_outliers.errors import ColumnError, OptionError, suggest
from polars_outliers.sources.spelling import respelled


def columns_in(where: str) -> list[str]:
    try:
        return pl.sql_expr(where).meta.root_names()
    except pl.exceptions.PolarsError as error:
        raise _refusal(where, error) from None


def matching(rows: pl.LazyFrame, where: str) -> pl.LazyFrame:
    names, wanted = rows.collect_schema().names(), columns_in(where)
    spellings = respelled(names, wanted)
    for name in wanted:
        if name not in (*names, *spellings.values()):
            raise ColumnError(
                f"where names {name!r}, which is no column. Text goes in single quotes. "
                + suggest(name, names, "columns")
            )
    # Unlike an expression, a query knows the types, and so can compare a time with text.
    query, rows = f"SELECT * FROM self WHERE {where}", rows.rename(spellings)
    try:
        pl.DataFrame(schema=rows.collect_schema()).clear(1).sql(query)
    except pl.exceptions.PolarsError as error:
        raise _refusal(where, error) from None
    return rows.sql(query).rename({new: name for name, new in spellings.items()})


def _refusal(where: str, error: Exception) -> OptionError:
    cause = str(error).strip().partition("\n")[0]
    return OptionError(f"where must be one SQL condition, and {where!r} does not work: {cause}")
