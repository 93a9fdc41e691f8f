"""One call shape for every surface, so that a test is written once and runs through all."""

from contextlib import contextmanager
from datetime import date, datetime
from functools import cache

import duckdb
import polars as pl
import polars.selectors as cs
import pytest

import polars_outliers as po
from polars_outliers.columns.names import as_list


def with_context(run):
    """`conditional` needs a context. One that says nothing makes it a detector like the others."""

    def call(method, frame, features=None, **options):
        if method != "conditional" or "given" in options:
            return run(method, frame, features, **options)
        frame = frame.with_columns(context=pl.repeat(True, pl.len()))
        return run(method, frame, features, given="context", **options).drop("context")

    return call


@with_context
def eager(method, frame, features=None, **options):
    return getattr(frame.outliers, method)(features, **options)


@with_context
def lazy(method, frame, features=None, **options):
    return getattr(frame.lazy().outliers, method)(features, **options).collect()


@with_context
def expression(method, frame, features=None, **options):
    if features is None:
        features = po.default_features(
            frame, group_by=options.get("group_by"), given=options.get("given")
        )
        if method == "detect":
            used = po.roles(frame).filter(pl.col("role").is_in(["category", "time"]))["column"]
            features += [name for name in used if name not in as_list(options.get("group_by"))]
    scored = getattr(cs.by_name(features).as_expr().outliers, method)(**options)
    return frame.with_columns(packed_result=scored).unnest("packed_result")


@cache
def _connection():
    connection = duckdb.connect()
    po.register(connection)
    return connection


def literal(value):
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, date):
        return f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{value}'"
    return "NULL" if value is None else str(value)


def query(function, frame, *positional, **options):
    connection = _connection()
    connection.register("input_table", frame.to_arrow())
    named = [f'"{name}" := {literal(value)}' for name, value in options.items()]
    arguments = ", ".join(["'input_table'", *map(literal, positional), *named])
    return connection.sql(f"FROM outliers_{function}({arguments})").pl()


@with_context
def sql(method, frame, features=None, **options):
    return query(method, frame, features, **options)


SURFACES = {"eager": eager, "lazy": lazy, "expression": expression, "sql": sql}


@contextmanager
def refused(match):
    """Expect one of our errors. DuckDB passes on its class name and message inside its own."""
    with pytest.raises((po.OutliersError, duckdb.InvalidInputException), match=match) as caught:
        yield
    if isinstance(caught.value, duckdb.Error):
        assert any(
            error.__name__ in str(caught.value) for error in po.OutliersError.__subclasses__()
        )
