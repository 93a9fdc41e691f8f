"""The SQL of the table functions.

Python can register only scalar functions, which see 2,048 rows at a time. So each table function
is a macro that packs the input into one row of lists, calls Python once, and unpacks the lists
side by side with the results. That needs no join and no sort.
"""

from dataclasses import fields
from typing import Any

import polars as pl

from polars_outliers.detectors import ROW_DETECTORS
from polars_outliers.detectors.base import Detector, RowDetector
from polars_outliers.limits import MAX_FEATURES
from polars_outliers.table.columns import result_schema, window_schema

ROW_NUMBER = "__po_row"
# Per result row: its place in the packed lists (no list if that is its own), and its keys as JSON.
PLACES, KEYS = "__po_row_places", "__po_row_keys"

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
_AMONG = """COLUMNS(lambda __po_column:
    __po_column = '{row}' OR {every} OR list_contains({names}, lower(__po_column)))"""
_MACRO = """
CREATE OR REPLACE TEMP MACRO outliers_{method}(source, {parameters}) AS TABLE
WITH __po_lists AS (
    -- Binding thousands of columns takes seconds, so this limit is checked first.
    SELECT list(COLUMNS(lambda __po_column, __po_place: if(__po_place > {limit} + 1 AND {too_many},
        __po_refuse_width(__po_place), true))) AS '\\0'
    FROM (SELECT row_number() OVER () AS {row}, * FROM query_table(source))
), __po_arguments AS (
    SELECT {kept},
        [UNPACK(alias(COLUMNS(*)))] AS {row}_names,
        struct_pack(*{named}) AS {row}_named,
        -- The default features are numeric, so no other column's values need to reach Python.
        row(UNPACK(if(regexp_full_match(
            typeof(COLUMNS(*)), '([A-Z]*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*\\))..'
        ), COLUMNS(*), NULL))) AS {row}_numeric
    FROM __po_lists
), __po_scored AS (
    SELECT *, __po_{method}(
        {row}_names, {row}_named, if({takes_defaults}, {row}_numeric, NULL), {{{options}}}
    ) AS {row}_result
    FROM __po_arguments
), __po_unpacked AS (
    SELECT unnest(if({row}_result.{places} IS NULL,
            {source}, list_select({source}, {row}_result.{places}))) AS '\\0',
        {unpacked}
    FROM __po_scored
)
SELECT COLUMNS(lambda __po_column: NOT starts_with(__po_column, '{row}'))
FROM (SELECT {columns} AS '\\0', {results} FROM __po_unpacked)
"""
# A model's group that sent no rows has no row to take its keys from.
_KEYS_OF_ABSENT_GROUPS = """
if({row} IS NULL,
    cast_to_type(json_extract_string({keys}, concat('/', md5(lower(alias({source}))))), {source}),
    {source})"""
# Column names and types cannot be computed, but a struct's can: this is how the suffix gets in.
_RESULTS = "unnest(cast_to_type(row({values}), from_json('null', json_object({types}))))"


def returned_columns(detector: type[Detector] | None) -> dict[str, pl.DataType]:
    """What the Arrow function returns. For a model, that is every method's columns."""
    if detector and issubclass(detector, RowDetector):
        return {PLACES: pl.Int64(), **result_schema(detector)}
    # window_start returns as text, which casts to whichever type the time column has.
    columns = {PLACES: pl.Int64(), KEYS: pl.String(), **window_schema(pl.String())}
    for method in () if detector else ROW_DETECTORS:
        columns |= result_schema(method)
    return columns


def returned_type(detector: type[Detector] | None) -> str:
    columns = returned_columns(detector).items()
    return f"STRUCT({', '.join(f'{name} {_SQL_TYPES[kind]}[]' for name, kind in columns)})"


def macro(detector: type[Detector] | None) -> str:
    """With no detector, `outliers_score`."""
    columns = returned_columns(detector).items()
    results = {name: _SQL_TYPES[kind] for name, kind in columns if name not in (PLACES, KEYS)}
    return _method_macro(detector, results) if detector else _score_macro(results)


def _method_macro(detector: type[Detector], results: dict[str, str]) -> str:
    # The subject comes first, so that it can be given by position.
    defaults = {detector.subject: None} | {field.name: field.default for field in fields(detector)}
    names = {name: f"concat('{name}', suffix)" for name in results}
    lists = ", ".join(_NAMES.format(f'"{option}"') for option in detector.column_options)
    call = (detector.name, defaults, results, names, f"list_concat({lists})")
    if issubclass(detector, RowDetector):
        return _macro(*call, takes_defaults="features IS NULL")
    names["window_start"] = f"""if("time" IS NULL, '{ROW_NUMBER}_none', {names["window_start"]})"""
    return _macro(
        *call, time='"time"', keys=_NAMES.format("group_by"), keeps_rows="output = 'rows'"
    )


def _score_macro(results: dict[str, str]) -> str:
    """The model decides the columns. DuckDB asks for its description while it binds the query."""

    def fact(name: str, kind: str = "VARCHAR") -> str:
        description = "__po_describe(model::VARCHAR, suffix::VARCHAR, output::VARCHAR)"
        return f"from_json(json_extract({description}, '{name}'), '\"{kind}\"')"

    return _macro(
        "score",
        dict.fromkeys(("model", "suffix", "start", "end", "output")),
        results,
        {name: f"coalesce({fact(name)}, '{ROW_NUMBER}_{name}')" for name in results},
        fact("columns", "VARCHAR[]"),
        time=fact("time"),
        keys=fact("keys", "VARCHAR[]"),
        keeps_rows=fact("rows", "BOOLEAN"),
    )


def _macro(
    method: str,
    defaults: dict[str, Any],
    results: dict[str, str],
    names: dict[str, str],
    named: str,
    takes_defaults: str = "false",
    time: str | None = None,
    keys: str = "[]",
    keeps_rows: str = "true",
) -> str:
    """From `names` on, the arguments are SQL. `names` has each result column's name."""
    literals = {name: "NULL" if value is None else repr(value) for name, value in defaults.items()}
    named_columns = _AMONG.format(row=ROW_NUMBER, every="false", names=named)
    types = {name: f"'{kind}'" for name, kind in results.items()}
    unpacked = {f"{ROW_NUMBER}_{name}": f"unnest({ROW_NUMBER}_result.{name})" for name in results}
    if time:
        # A misspelled time column must get as far as Python, whose error lists the columns.
        found = f"contains(lower(typeof({ROW_NUMBER}_named)), lower({time}))"
        times = f"struct_extract({ROW_NUMBER}_named, if({found}, {time}, '{ROW_NUMBER}'))"
        unpacked[f"{ROW_NUMBER}_time"] = f"{times}[0]"
        types["window_start"] = f"typeof({ROW_NUMBER}_time)"
    if method == "score":
        unpacked[KEYS] = f"unnest({ROW_NUMBER}_result.{KEYS})"
    columns = f"COLUMNS(* EXCLUDE ({', '.join(unpacked)}))"
    if method == "score":
        columns = _KEYS_OF_ABSENT_GROUPS.format(row=ROW_NUMBER, keys=KEYS, source=columns)
    helpers = (f"{ROW_NUMBER}_{name}" for name in ("names", "named", "numeric", "result"))
    too_many = f"(features IS NULL OR len({_NAMES.format('features')}) > {MAX_FEATURES})"
    return _MACRO.format(
        method=method,
        row=ROW_NUMBER,
        places=PLACES,
        limit=MAX_FEATURES,
        too_many=too_many if "features" in defaults else "false",
        source=f"COLUMNS(* EXCLUDE ({', '.join(helpers)}))",
        parameters=", ".join(f'"{name}" := {literal}' for name, literal in literals.items()),
        options=", ".join(f'"{name}": "{name}"' for name in defaults),
        kept=_AMONG.format(row=ROW_NUMBER, every=keeps_rows, names=keys) if time else "*",
        named=named_columns,
        takes_defaults=takes_defaults,
        unpacked=", ".join(f"{value} AS {name}" for name, value in unpacked.items()),
        columns=columns,
        results=_RESULTS.format(
            values=", ".join(f"{ROW_NUMBER}_{name}" for name in results),
            types=", ".join(f"{names[name]}, {types[name]}" for name in results),
        ),
    )
