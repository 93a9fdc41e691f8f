"""Table functions for DuckDB.

Python can register only scalar functions, which see 2,048 rows at a time. So each table function
is a macro that packs the whole input into one list, and joins the results back by row number.
"""

from dataclasses import fields
from typing import TYPE_CHECKING

import polars as pl

from polars_outliers.detectors import DETECTORS
from polars_outliers.detectors.base import Detector, RowDetector
from polars_outliers.table.columns import result_schema, window_schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ROW_NUMBER = "__po_row"
PLACE = "__po_row_out"

_SQL_TYPES = {
    pl.Float64(): "DOUBLE",
    pl.Boolean(): "BOOLEAN",
    pl.String(): "VARCHAR",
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
    SELECT COLUMNS(lambda __po_column: __po_column = '{row}' OR "{subject}" IS NULL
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
# A window takes its keys, with their own types, from one of its group's rows.
_SELECT_WINDOWS = """
, __po_shape AS (
    SELECT any_value(struct_pack(*COLUMNS(*))) AS __po_shape FROM (FROM __po_candidates LIMIT 0)
), __po_kept AS (
    SELECT COLUMNS(lambda __po_column: __po_column = '{row}' OR "output" = 'rows'
        OR list_contains({keys}, lower(__po_column)))
    FROM __po_source
), __po_joined AS (
    SELECT __po_result.{place} AS {place}, __po_kept.* EXCLUDE ({row}), {results}
    FROM __po_kept JOIN __po_scored ON __po_kept.{row} = __po_result.{row}, __po_shape
)
SELECT COLUMNS(lambda __po_column: NOT starts_with(__po_column, '{row}'))
FROM __po_joined ORDER BY {place}
"""


def register(connection: "DuckDBPyConnection") -> None:
    """Add `outliers_knmod` and the other table functions to a DuckDB connection.

    Nothing is written to the database. Call it on every connection and cursor that needs them;
    calling it twice is harmless.
    """
    from polars_outliers.surfaces.sql_arrow import arrow_function

    listing = "SELECT function_name FROM duckdb_functions() WHERE function_name LIKE '__po%'"
    present = {name for (name,) in connection.execute(listing).fetchall()}
    for detector in DETECTORS:
        columns = _returned_columns(detector)
        if (name := f"__po_{detector.name}") not in present:
            members = ", ".join(f"{column} {kind}" for column, kind in columns.items())
            connection.create_function(  # type: ignore[call-overload]
                name,
                arrow_function(detector),  # type: ignore[arg-type]
                None,
                f"STRUCT({members})[]",
                type="arrow",
                null_handling="special",
            )
        connection.execute(_macro(detector, columns))


def _returned_columns(detector: type[Detector]) -> dict[str, str]:
    if issubclass(detector, RowDetector):
        helpers, schema = [ROW_NUMBER], result_schema(detector)
    else:  # window_start returns as text, which casts to whichever type the time column has
        helpers, schema = [ROW_NUMBER, PLACE], window_schema(pl.String())
    return dict.fromkeys(helpers, "BIGINT") | {
        name: _SQL_TYPES[kind] for name, kind in schema.items()
    }


def _macro(detector: type[Detector], columns: dict[str, str]) -> str:
    # The subject comes first, so that it can be given by position.
    declared = {field.name: field.default for field in fields(detector)}
    defaults = {detector.subject: None} | declared
    results = {name: kind for name, kind in columns.items() if not name.startswith(ROW_NUMBER)}
    types = {name: f"concat('{name}', suffix), '{kind}'" for name, kind in results.items()}
    if "window_start" in types:
        types["window_start"] = (
            f"""if("time" IS NULL, '{ROW_NUMBER}_unused', concat('window_start', suffix)),"""
            f""" typeof(struct_extract(__po_shape, coalesce("time", '{ROW_NUMBER}')))"""
        )
    select = (_SELECT_ROWS if issubclass(detector, RowDetector) else _SELECT_WINDOWS).format(
        row=ROW_NUMBER,
        place=PLACE,
        keys=_NAMES.format("group_by"),
        results=_RESULTS.format(
            values=", ".join(f"__po_result.{name}" for name in results),
            types=", ".join(types.values()),
        ),
    )
    lists = ", ".join(_NAMES.format(f'"{option}"') for option in detector.column_options)
    return _MACRO.format(
        method=detector.name,
        row=ROW_NUMBER,
        subject=detector.subject,
        parameters=", ".join(
            f'"{name}" := {"NULL" if value is None else repr(value)}'
            for name, value in defaults.items()
        ),
        named=f"list_concat({lists})",
        options=", ".join(f'"{name}": "{name}"' for name in defaults),
        select=select,
    )
