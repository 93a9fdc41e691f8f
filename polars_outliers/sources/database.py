"""Queries on DuckDB. A database file is only ever opened read-only."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl
from polars.io.plugins import register_io_source

from polars_outliers.columns.names import by_name
from polars_outliers.errors import SourceError
from polars_outliers.surfaces.sql import register

Connection = duckdb.DuckDBPyConnection
_FOREIGN_TYPES = re.compile("INTERVAL|UNION|VARIANT|TIME WITH")


@contextmanager
def connect(database: Path | None, folder: Path) -> Iterator[Connection]:
    """File names in queries are relative to `folder`. DuckDB's errors become ours."""
    if database and not os.path.isfile(database):
        raise SourceError(f"There is no database {database}.")
    try:
        with duckdb.connect(database or ":memory:", read_only=bool(database)) as connection:
            connection.execute("SET file_search_path = ?", [str(folder.absolute())])
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except (duckdb.Error, RuntimeError) as error:
        if re.search("Query interrupted|UDF: KeyboardInterrupt", str(error)):
            raise KeyboardInterrupt from error
        # An error from one of our functions ends in the Python stack.
        raise SourceError(re.split(r"\n+At:\n", str(error))[0]) from error


def select(connection: Connection, query: str) -> pl.DataFrame:
    statements = connection.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise SourceError("A source's query must be one SELECT.")
    if "outliers_" in query.lower():
        register(connection)
    return to_frame(connection.sql(query))


def scan_table(database: Path, folder: Path, name: str) -> pl.LazyFrame:
    """The file is open, and so closed to writers, only while rows are being read."""

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        with connect(database, folder) as connection:
            rows = _with_known_types(connection.sql(whole_table(name))).pl(lazy=True)
            rows = rows if most is None else rows.head(most)
            rows = rows if predicate is None else rows.filter(predicate)
            frame = (rows.select(map(by_name, columns)) if columns else rows).collect()
        yield frame

    with connect(database, folder) as connection:
        schema = to_frame(connection.sql(whole_table(name)).limit(0)).schema
    return register_io_source(source, schema=schema)


def to_frame(relation: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    return _with_known_types(relation).pl()


def _with_known_types(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Types that Polars lacks come as text."""
    casts = ["::VARCHAR" * bool(_FOREIGN_TYPES.search(str(kind))) for kind in relation.types]
    if any(casts):
        columns = enumerate(zip(casts, relation.columns, strict=True), 1)
        relation = relation.select(
            ", ".join(f"#{place}{cast} AS {_quoted(name)}" for place, (cast, name) in columns)
        )
    return relation


def whole_table(name: str) -> str:
    return "FROM " + ".".join(map(_quoted, name.split(".")))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
