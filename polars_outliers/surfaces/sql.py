"""Table functions for DuckDB.

Python can register only scalar functions, which see 2,048 rows at a time. So each table function
is a macro that packs the whole input into one list, and joins the results back by row number.
"""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_outliers.detectors import DETECTORS, ROW_DETECTORS
from polars_outliers.detectors.base import Detector, RowDetector
from polars_outliers.table.columns import result_schema, window_schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ROW_NUMBER = "__po_row"
PLACE, KEYS = "__po_row_out", "__po_row_keys"

_SQL_TYPES = {
    pl.Float64(): "DOUBLE",
    pl.Boolean(): "BOOLEAN",
    pl.String(): "VARCHAR",
    pl.Int64(): "BIGINT",
    pl.UInt32(): "UINTEGER",
}
# An option that is one name or a list of names, as a lowercase list.
_NAMES = """list_transform(
    CASE WHEN typeof({0}) LIKE '%[]' THEN TRY_CAST({0} AS VARCHAR[]) ELSE [{0}::VARCHAR] END,
    lambda __po_name: lower(__po_name))"""
_MACRO = """
CREATE OR REPLACE TEMP MACRO outliers_{method}(source, {parameters}) AS TABLE
WITH __po_source AS MATERIALIZED (
    SELECT row_number() OVER () AS {row}, * FROM query_table(source)
), __po_candidates AS (
    SELECT COLUMNS(lambda __po_column: __po_column = '{row}' OR {takes_defaults}
        OR list_contains({named}, lower(__po_column)))
    FROM __po_source
), __po_needed AS (
    -- The default features are numeric, so no other column's values need to reach Python.
    SELECT CASE WHEN list_contains({named}, lower(alias(COLUMNS(*))))
        OR regexp_full_match(typeof(COLUMNS(*)), '[A-Z]*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*\\)')
        THEN COLUMNS(*) END AS '\\0'
    FROM __po_candidates
), __po_packed AS (
    SELECT list(struct_pack(*COLUMNS(*))) AS __po_rows FROM __po_needed
), __po_names AS (
    SELECT [UNPACK(alias(COLUMNS(*)))] AS __po_names
    FROM (SELECT count(COLUMNS(*)) AS '\\0' FROM (FROM __po_source LIMIT 0))
), __po_scored AS (
    SELECT unnest(__po_{method}(__po_rows, __po_names, {{{options}}})) AS __po_result
    FROM __po_packed, __po_names
)
{select}
"""
# Column names and types cannot be computed, but a struct's can: this is how the suffix gets in.
_RESULTS = "unnest(cast_to_type(row({values}), from_json('null', json_object({types}))))"
_SELECT_ROWS = """
SELECT __po_source.* EXCLUDE ({row}), {results}
FROM __po_source JOIN __po_scored ON __po_source.{row} = __po_result.{row}
ORDER BY __po_source.{row}
"""
# A window takes its keys, with their own types, from one of its group's rows. A model's group that
# sent no rows has them as JSON instead.
_SELECT_WINDOWS = """
, __po_shape AS (
    SELECT any_value(struct_pack(*COLUMNS(*))) AS __po_shape FROM (FROM __po_candidates LIMIT 0)
), __po_kept AS (
    SELECT COLUMNS(lambda __po_column: __po_column = '{row}' OR {keeps_rows}
        OR list_contains({keys}, lower(__po_column)))
    FROM __po_source
), __po_joined AS (
    SELECT __po_result.{place} AS {place},
        if(__po_kept.{row} IS NULL AND NOT {keeps_rows},
            cast_to_type(json_extract_string(__po_result.{row}_keys,
                concat('/', md5(lower(alias(COLUMNS(__po_kept.*)))))), COLUMNS(__po_kept.*)),
            COLUMNS(__po_kept.*)) AS '\\0',
        {results}
    FROM __po_scored LEFT JOIN __po_kept ON __po_kept.{row} = __po_result.{row}, __po_shape
)
SELECT COLUMNS(lambda __po_column: NOT starts_with(__po_column, '{row}'))
FROM __po_joined ORDER BY {place}
"""


def register(connection: "DuckDBPyConnection") -> None:
    """Add `outliers_knmod` and the other table functions to a DuckDB connection.

    Nothing is written to the database. Call it on every connection and cursor that needs them;
    calling it twice is harmless.
    """
    from polars_outliers.surfaces import sql_arrow

    listing = "SELECT function_name FROM duckdb_functions() WHERE function_name LIKE '__po%'"
    present = {name for (name,) in connection.execute(listing).fetchall()}

    def add(name: str, function: Any, returns: str, kind: str = "arrow") -> None:
        if f"__po_{name}" not in present:
            connection.create_function(
                f"__po_{name}", function, None, returns, type=kind, null_handling="special"
            )  # type: ignore[call-overload]

    add("describe", sql_arrow.describe_model, "VARCHAR", "native")
    for detector in (*DETECTORS, None):
        columns = returned_columns(detector)
        members = ", ".join(f"{name} {_SQL_TYPES[kind]}" for name, kind in columns.items())
        name = detector.name if detector else "score"
        add(name, sql_arrow.arrow_function(detector), f"STRUCT({members})[]")  # type: ignore[arg-type]
        results = {
            name: _SQL_TYPES[kind]
            for name, kind in columns.items()
            if not name.startswith(ROW_NUMBER)
        }
        connection.execute(_method_macro(detector, results) if detector else _score_macro(results))


def returned_columns(detector: type[Detector] | None) -> dict[str, pl.DataType]:
    """What the Arrow function returns. For a model, that is every method's columns."""
    if detector and issubclass(detector, RowDetector):
        return {ROW_NUMBER: pl.Int64(), **result_schema(detector)}
    # window_start returns as text, which casts to whichever type the time column has.
    columns = {
        ROW_NUMBER: pl.Int64(),
        PLACE: pl.Int64(),
        KEYS: pl.String(),
        **window_schema(pl.String()),
    }
    for method in () if detector else ROW_DETECTORS:
        columns |= result_schema(method)
    return columns


def _method_macro(detector: type[Detector], results: dict[str, str]) -> str:
    # The subject comes first, so that it can be given by position.
    defaults = {detector.subject: None} | {field.name: field.default for field in fields(detector)}
    names = {name: f"concat('{name}', suffix)" for name in results}
    if issubclass(detector, RowDetector):
        select = _SELECT_ROWS.format(row=ROW_NUMBER, results=_results(results, names))
    else:
        names["window_start"] = (
            f"""if("time" IS NULL, '{ROW_NUMBER}_unused', {names["window_start"]})"""
        )
        select = _select_windows(
            results, names, '"time"', _NAMES.format("group_by"), "output = 'rows'"
        )
    lists = ", ".join(_NAMES.format(f'"{option}"') for option in detector.column_options)
    return _macro(
        detector.name, defaults, f"list_concat({lists})", f'"{detector.subject}" IS NULL', select
    )


def _score_macro(results: dict[str, str]) -> str:
    """The model decides the columns. DuckDB asks for its description while it binds the query."""

    def fact(name: str, kind: str = "VARCHAR") -> str:
        description = "__po_describe(model::VARCHAR, suffix::VARCHAR, output::VARCHAR)"
        return f"from_json(json_extract({description}, '{name}'), '\"{kind}\"')"

    names = {name: f"coalesce({fact(name)}, '{ROW_NUMBER}_{name}')" for name in results}
    select = _select_windows(
        results, names, fact("time"), fact("keys", "VARCHAR[]"), fact("rows", "BOOLEAN")
    )
    defaults = dict.fromkeys(("model", "suffix", "start", "end", "output"))
    return _macro("score", defaults, fact("columns", "VARCHAR[]"), "false", select)


def _select_windows(
    results: dict[str, str], names: dict[str, str], time: str, keys: str, keeps_rows: str
) -> str:
    # A misspelled time column must get as far as Python, whose error lists the columns.
    column = f"if(contains(lower(typeof(__po_shape)), lower({time})), {time}, '{ROW_NUMBER}')"
    start = f"typeof(struct_extract(__po_shape, {column}))"
    return _SELECT_WINDOWS.format(
        row=ROW_NUMBER,
        place=PLACE,
        keys=keys,
        keeps_rows=keeps_rows,
        results=_results(results, names, start),
    )


def _results(results: dict[str, str], names: dict[str, str], start_type: str = "") -> str:
    types = {
        name: start_type if name == "window_start" else f"'{kind}'"
        for name, kind in results.items()
    }
    return _RESULTS.format(
        values=", ".join(f"__po_result.{name}" for name in results),
        types=", ".join(f"{names[name]}, {types[name]}" for name in results),
    )


def _macro(
    method: str, defaults: dict[str, Any], named: str, takes_defaults: str, select: str
) -> str:
    literals = {name: "NULL" if value is None else repr(value) for name, value in defaults.items()}
    return _MACRO.format(
        method=method,
        row=ROW_NUMBER,
        parameters=", ".join(f'"{name}" := {literal}' for name, literal in literals.items()),
        named=named,
        takes_defaults=takes_defaults,
        options=", ".join(f'"{name}": "{name}"' for name in defaults),
        select=select,
    )
