"""The SQL of the table functions.

Python can register only scalar functions, which see 2,048 rows at a time. So each table function
is a macro that packs the input into one row of lists, calls Python once, and unpacks the lists
side by side with the results. That needs no join and no sort.
"""

from dataclasses import fields
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import polars as pl

from polars_outliers.columns.results import TIME_RESULTS, WINDOW_START
from polars_outliers.limits import MAX_FEATURES, MAX_TEXT_BYTES
from polars_outliers.methods import VIEWS, WITH_MODELS
from polars_outliers.options import Method
from polars_outliers.windows.collective.options import Collective
from polars_outliers.windows.monitor import Monitor

ROW_NUMBER = "__po_row"
# Per result row: its place in the packed lists (no list if that is its own), and as JSON the values
# that it does not take from there.
PLACES, VALUES = "__po_row_places", "__po_row_values"

_SQL_TYPES = {
    pl.Float64(): "DOUBLE",
    pl.Boolean(): "BOOLEAN",
    pl.String(): "VARCHAR",
    pl.Int64(): "BIGINT",
    pl.UInt32(): "UINTEGER",
}
# How Arrow holds these depends on the settings, or loses part of the value.
_SENT_AS_TEXT = ("BIGNUM", "TIMETZ", "UUID")
_WIDE = ("BIGNUM", "HUGEINT", "UHUGEINT")
_QUANTITIES = r"[A-Z]*INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL.*\)|INTERVAL"
_CELLS = _QUANTITIES + r"|VARCHAR|BOOLEAN|ENUM\(.*\)|UUID|DATE|TIMESTAMP[A-Z_ ]*"
_TEXT_SAMPLE = 200  # rows of a column that is not judged, to tell whether it holds numbers
# An option that is one name or a list of names, as a list.
_NAMES = "if(typeof({0}) LIKE '%[]', TRY_CAST({0} AS VARCHAR[]), [{0}::VARCHAR])"
# Names are compared as bytes, which no default_collation affects. See sql_text.find_name.
_IDENTIFIER = f"encode(translate({{}}, '{ascii_uppercase}', '{ascii_lowercase}'))"
_LOWER = "encode(lower({}))"
# What only DuckDB can say about a packed column: which of its distinct values, and of those that a
# model knows, are equal under its collation. Sorting makes them neighbours.
_TEXT_MACRO = """
CREATE OR REPLACE TEMP MACRO __po_text(items, model) AS {{
    name: alias(items),
    equal_pairs: if({is_exact}, NULL, list_transform(
        [list_sort(list_concat(list_distinct({text}), cast_to_type(
            if(model IS NOT NULL AND typeof(items) = 'VARCHAR[]',
                {prefix}known_text(model::VARCHAR, alias(items)), NULL), items)))],
        lambda sorted: list_filter(list_zip(sorted, sorted[2:], true), lambda two: two[1] = two[2])
    )[1]),
    refused: if(NOT current_setting('arrow_large_buffer_size')
        AND NOT current_setting('produce_arrow_string_view')
        AND list_sum(list_transform({text}, lambda item: strlen(item::VARCHAR))) > {limit},
        {prefix}refuse_text(alias(items)), false)
}}"""
_MACRO = """
CREATE OR REPLACE TEMP MACRO outliers_{method}(source, {parameters}) AS TABLE
WITH __po_lists AS (
    -- Binding thousands of columns takes seconds, so this limit is checked first.
    SELECT list(COLUMNS(lambda __po_column, __po_place: if(__po_place > {limit} + 1 AND {too_many},
        {prefix}refuse_width(__po_place), true))) AS '\\0'
    FROM (SELECT row_number() OVER () AS {row}, * FROM query_table(source))
), __po_arguments AS (
    SELECT {kept}, {arguments}
    FROM __po_lists
), __po_scored AS (
    SELECT {returned}, {prefix}{method}({sent}, {options}) AS {row}_result
    FROM __po_arguments
), __po_unpacked AS (
    SELECT unnest(if({row}_result.{places} IS NULL,
            {source}, list_select({source}, {row}_result.{places}))) AS '\\0',
        {unpacked}
    FROM __po_scored
)
SELECT COLUMNS(lambda __po_column: NOT starts_with(__po_column, '{row}'))
FROM (SELECT {columns} FROM __po_unpacked)
"""
_VALUE_KEY = "concat('/', md5(alias({source})))"
_WITH_VALUES = f"""
if({VALUES} IS NOT NULL AND json_exists({VALUES}, {_VALUE_KEY}),
    cast_to_type(json_extract_string({VALUES}, {_VALUE_KEY}), {{source}}), {{source}})"""
# Column names and types cannot be computed, but a struct's can: this is how the suffix gets in.
_RESULTS = "unnest(cast_to_type(row({values}), from_json('null', json_object({types}))))"


def returned_columns(method: type[Method] | None) -> dict[str, pl.DataType]:
    """What the Arrow function returns. For a model, that is the columns of every kind."""
    columns: dict[str, pl.DataType] = {}
    for one in [method] if method else WITH_MODELS:
        # A table's own columns come before those that it shares with a row's verdict.
        columns = (
            {**one.results, **columns} if WINDOW_START in one.results else columns | {**one.results}
        )
    # Times go as text, which casts to whichever type the time column has.
    columns |= {name: pl.String() for name in TIME_RESULTS if name in columns}
    if WINDOW_START in columns or not columns:  # for groups that sent no rows, and cleaned cells
        columns[VALUES] = pl.String()
    return columns | {PLACES: pl.Int64()}


def returned_type(method: type[Method] | None) -> str:
    columns = returned_columns(method).items()
    return "STRUCT(" + ", ".join(f'"{name}" {_SQL_TYPES[kind]}[]' for name, kind in columns) + ")"


def text_macro(prefix: str) -> str:
    text = "if(regexp_matches(typeof(items), 'VARCHAR|JSON'), items, NULL)"
    # typeof hides a collation, but every collation changes the order of these texts.
    probe = "if(typeof(items) = 'VARCHAR[]', ['B', 'a', 'e\u0301', 'f', '\u00e9'], NULL)"
    is_exact = f"list_grade_up(cast_to_type({probe}, items)) = [1, 2, 3, 4, 5]"
    return _TEXT_MACRO.format(prefix=prefix, text=text, is_exact=is_exact, limit=MAX_TEXT_BYTES)


class _Parts(NamedTuple):
    """What differs between the macros. From `names` on, it is SQL."""

    function: str
    defaults: dict[str, Any]  # by parameter
    columns: dict[str, pl.DataType]  # that the Arrow function returns
    names: dict[str, str]  # of each result column
    named: str  # the columns that are sent
    labels: str  # those of them that are compared under their collation
    candidates: str = "NULL"  # each column's list, if it may be a default feature
    carried: str | None = None  # the condition for an input column to be in the result
    time: str | None = None
    keys: str = "[]"
    keeps_rows: str = "true"


def macro(method: type[Method] | None, prefix: str) -> str:
    """With no method, `outliers_score`. The names of the Python functions have this prefix."""
    return _macro(prefix, _of_method(prefix, method) if method else _of_model(prefix))


def _of_method(prefix: str, method: type[Method]) -> _Parts:
    # The subject comes first, so that it can be given by position.
    defaults = {method.subject: None} | {field.name: field.default for field in fields(method)}
    names = {name: f"concat('{name}', suffix)" for name in method.results}
    for name, output in method.only_with.items():
        names[name] = f"if(output = '{output}', {names[name]}, '{ROW_NUMBER}_{name}')"
    lists = {option: _NAMES.format(f'"{option}"') for option in method.column_options}
    if "model" in defaults:
        keys = _fact(prefix, "labels", "VARCHAR[]", "NULL, NULL")
        lists["model"] = f"if(model IS NULL, NULL, {keys})"
    # Thousands of features would be slow to bind, and the spelling of their values is judged.
    labels = f"list_concat({', '.join(lists[name] for name in lists if name != 'features')})"
    if "roles" in defaults:
        lists["roles"] = "json_keys(to_json(roles))"
    named = f"list_concat({', '.join(lists.values())})"
    parts = _Parts(method.name, defaults, returned_columns(method), names, named, labels)
    if "features" in defaults:
        parts = parts._replace(candidates=_candidates(method))
    if method in VIEWS.values() and method.results:
        carried = f"{prefix}is_carried(__po_column, to_json(roles)::VARCHAR)"
        parts = parts._replace(carried=carried)
    if WINDOW_START in names:
        names[WINDOW_START] = f"""if("time" IS NULL, '{ROW_NUMBER}_none', {names[WINDOW_START]})"""
        keeps_rows = "output = 'rows'"
        parts = parts._replace(time='"time"', keys=_NAMES.format("group_by"), keeps_rows=keeps_rows)
    return parts


def _candidates(method: type[Method]) -> str:
    def has_type(pattern: str) -> str:
        return f"regexp_full_match(typeof(COLUMNS(*)), '(?s)({pattern})\\[\\]')"

    if method is Monitor:  # a column of any type can turn null
        return "COLUMNS(*)"
    if getattr(method, "judges_cells", False):
        return f"if({has_type(_CELLS)}, COLUMNS(*), NULL)"
    sample = f"if({has_type('VARCHAR')}, list_slice(COLUMNS(*), 1, {_TEXT_SAMPLE}), NULL)"
    return f"if({has_type(_QUANTITIES)}, COLUMNS(*), {sample})"


def _of_model(prefix: str) -> _Parts:
    """The model decides the columns. DuckDB asks for its description while it binds the query."""
    columns = returned_columns(None)
    results = [name for name in columns if name not in (PLACES, VALUES)]
    return _Parts(
        "score",
        dict.fromkeys(("model", *Collective.scoring_options)),
        columns,
        {name: f"coalesce({_fact(prefix, name)}, '{ROW_NUMBER}_{name}')" for name in results},
        _fact(prefix, "columns", "VARCHAR[]"),
        _fact(prefix, "labels", "VARCHAR[]"),
        time=_fact(prefix, "time"),
        keys=_fact(prefix, "keys", "VARCHAR[]"),
        keeps_rows=_fact(prefix, "rows", "BOOLEAN"),
    )


def _fact(
    prefix: str, name: str, kind: str = "VARCHAR", options: str = "suffix::VARCHAR, output::VARCHAR"
) -> str:
    description = f"{prefix}describe(model::VARCHAR, {options})"
    return f"from_json(json_extract({description}, '{name}'), '\"{kind}\"')"


def _macro(prefix: str, parts: _Parts) -> str:
    defaults = parts.defaults
    literals = {name: "NULL" if value is None else repr(value) for name, value in defaults.items()}
    arguments = _arguments(parts)
    values = {name: f"{ROW_NUMBER}_{name}" for name in arguments}
    if "features" in defaults:
        values["candidates"] = f"if(features IS NULL, {values['candidates']}, NULL)"
    types = {name: f"'{_SQL_TYPES[parts.columns[name]]}'" for name in parts.names}
    unpacked = {f"{ROW_NUMBER}_{name}": f'unnest({ROW_NUMBER}_result."{name}")' for name in types}
    kept = returned = "*"
    if parts.carried:
        returned = _columns(f"starts_with(__po_column, '{ROW_NUMBER}') OR {parts.carried}")
    if parts.time:
        kept, returned = _keys_only(parts.keys, unless=parts.keeps_rows)
        for name, fold in (("exact", _IDENTIFIER), ("loose", _LOWER)):
            # A misspelled time column must get as far as Python, whose error lists the columns.
            found = _columns(_among(f"[{parts.time}::VARCHAR]", fold))
            arguments[name] = f"list_extract(struct_extract(row(*{found}, [true]), 2), 0)"
            unpacked[f"{ROW_NUMBER}_{name}"] = f"{ROW_NUMBER}_{name}"
        time_type = (
            f"coalesce(nullif(typeof({ROW_NUMBER}_exact), 'BOOLEAN'), typeof({ROW_NUMBER}_loose))"
        )
        types |= {name: time_type for name in TIME_RESULTS if name in types}
    if has_values := VALUES in parts.columns and "model" in defaults:
        unpacked[VALUES] = f"unnest({ROW_NUMBER}_result.{VALUES})"
    source = f"COLUMNS(* EXCLUDE ({', '.join(unpacked)}))"

    def results(names: list[str]) -> list[str]:
        row = ", ".join(f"{ROW_NUMBER}_{name}" for name in names)
        typed = ", ".join(f"{parts.names[name]}, {types[name]}" for name in names)
        return [_RESULTS.format(values=row, types=typed)] if names else []

    leading = bool(parts.carried)  # a row's position comes before its identifiers
    columns = (
        *results(list(types)[:leading]),
        (_WITH_VALUES.format(source=source) if has_values else source) + " AS '\\0'",
        *results(list(types)[leading:]),
    )
    helpers = (f"{ROW_NUMBER}_{name}" for name in (*arguments, "result"))
    too_many = f"(features IS NULL OR len({_NAMES.format('features')}) > {MAX_FEATURES})"
    return _MACRO.format(
        prefix=prefix,
        method=parts.function,
        row=ROW_NUMBER,
        places=PLACES,
        limit=MAX_FEATURES,
        too_many=too_many if "features" in defaults else "false",
        source=f"COLUMNS(* EXCLUDE ({', '.join(helpers)}))",
        parameters=", ".join(f'"{name}" := {literal}' for name, literal in literals.items()),
        options=_retyped(_struct({name: f'"{name}"' for name in defaults}), _WIDE, "DOUBLE"),
        kept=kept,
        returned=returned,
        arguments=", ".join(f"{sql} AS {ROW_NUMBER}_{name}" for name, sql in arguments.items()),
        sent=_retyped(_struct(values), _SENT_AS_TEXT, "VARCHAR"),
        unpacked=", ".join(f"{value} AS {name}" for name, value in unpacked.items()),
        columns=", ".join(columns),
    )


def _arguments(parts: _Parts) -> dict[str, str]:
    """What Python gets of the packed table."""
    model = "model" if "model" in parts.defaults else "NULL"
    return {
        "names": "[UNPACK(alias(COLUMNS(*)))]",
        "types": "[UNPACK(typeof(COLUMNS(*)))]",
        "named": f"struct_pack(*{_columns(_among(parts.named, _LOWER))})",
        "candidates": f"row(UNPACK({parts.candidates}))"
        if "features" in parts.defaults
        else "NULL",
        "text": f"row(UNPACK(__po_text({_columns(_among(parts.labels, _LOWER))}, {model})))",
    }


def _keys_only(keys: str, unless: str) -> tuple[str, str]:
    """Two selections in turn, since COLUMNS sees one name at a time and cannot pick a best match.

    The first puts DuckDB's own matches before the looser ones. The second keeps one for each key.
    """
    exact = f"{unless} OR {_among(keys, _IDENTIFIER)}"
    count = (
        f"list_unique(list_transform({keys}, lambda __po_name: {_IDENTIFIER.format('__po_name')}))"
    )
    return (
        f"{_columns(exact)}, {_columns(f'{_among(keys, _LOWER)} AND NOT ({exact})')}",
        f"""COLUMNS(lambda __po_column, __po_place:
            {unless} OR __po_place <= {count} + 2 OR starts_with(__po_column, '{ROW_NUMBER}'))""",
    )


def _struct(values: dict[str, str]) -> str:
    return "{" + ", ".join(f'"{name}": {value}' for name, value in values.items()) + "}"


def _retyped(value: str, kinds: tuple[str, ...], new: str) -> str:
    for kind in kinds:
        value = f"replace_type({value}, NULL::{kind}, NULL::{new})"
    return value


def _columns(condition: str) -> str:
    """With the row number, since COLUMNS must match something."""
    return f"COLUMNS(lambda __po_column: __po_column = '{ROW_NUMBER}' OR {condition})"


def _among(names: str, fold: str) -> str:
    folded = f"list_transform({names}, lambda __po_name: {fold.format('__po_name')})"
    return f"coalesce(list_contains({folded}, {fold.format('__po_column')}), false)"
