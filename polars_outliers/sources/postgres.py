"""A table or query in PostgreSQL. Polars makes the session read-only, and sends filters along."""

import re
from functools import partial

import polars as pl

from polars_outliers.sources.extras import require_extra
from polars_outliers.sources.reading import reading
from polars_outliers.sources.urls import require_encoded_login, shown

SCHEMES = ("postgresql", "postgres")


def scan_postgres(url: str, table: str | None, query: str | None) -> pl.LazyFrame:
    require_encoded_login(url)
    require_extra("postgres", f"{shown(url)} is a PostgreSQL database")
    scan = partial(
        pl.scan_database,
        query or table or "",
        re.sub("^[^:]+", "postgresql", url),
        source_type="query" if query else "table",
        driver="adbc",
    )
    with reading(shown(url), pl.exceptions.PolarsError, ValueError):
        rows = scan()
        # A NUMERIC may hold NaN, and more digits than a Decimal. Whole ones may be keys.
        fractions = {
            name: pl.Float64()
            for name, dtype in rows.collect_schema().items()
            if isinstance(dtype, pl.Decimal) and dtype.scale
        }
        return scan(schema_overrides=fractions) if fractions else rows
