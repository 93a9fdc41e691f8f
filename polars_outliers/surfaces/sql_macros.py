"""The SQL of the table functions.

Python can register only scalar functions, which see 2,048 rows at a time. So each table function
is a macro that packs the input into one row of lists, calls Python once, and unpacks the lists
side by side with the results. That needs no join and no sort.
"""

from dataclasses import fields
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import polars as pl

from polars_outliers.columns.results import WINDOW_START
from polars_outliers.limits import MAX_FEATURES, MAX_TEXT_BYTES
from polars_outliers.methods import METHODS
from polars_outliers.options import Method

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
# How Arrow holds these depends on the settings, or loses part of the value.
_SENT_AS_TEXT = ("BIGNUM", "TIMETZ", "UUID")
_WIDE = ("BIGNUM", "HUGEINT", "UHUGEINT")
NUMERIC_TYPES = r"([A-Z]*INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL.*\))"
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
FROM (SELECT {columns} AS '\\0', {results} FROM __po_unpacked)
"""
# A model's group that sent no rows has no row to take its keys from.
_KEYS_OF_ABSENT_GROUPS = """
if({row} IS NULL,
    cast_to_type(json_extract_string({keys}, concat('/', md5(alias({source})))), {source}),
    {source})"""
# Column names and types cannot be computed, but a struct's can: this is how the suffix gets in.
_RESULTS = "unnest(cast_to_type(row({values}), from_json('null', json_object({types}))))"


def returned_columns(method: type[Method] | None) -> dict[str, pl.DataType]:
    """What the Arrow function returns. For a model, that is every method's columns."""
    columns: dict[str, pl.DataType] = {}
    for one in [method] if method else METHODS.values():
        # A table's own columns come before those that it shares with a row's verdict.
        columns = (
            {**one.results, **columns} if WINDOW_START in one.results else columns | {**one.results}
        )
    if WINDOW_START in columns:  # as text, which casts to whichever type the time column has
        columns |= {WINDOW_START: pl.String(), KEYS: pl.String()}
    return columns | {PLACES: pl.Int64()}


def returned_type(method: type[Method] | None) -> str:
    columns = returned_columns(method).items()
    return f"STRUCT({', '.join(f'{name} {_SQL_TYPES[kind]}[]' for name, kind in columns)})"


def text_macro(prefix: str) -> str:
    text = "if(regexp_matches(typeof(items), 'VARCHAR|JSON'), items, NULL)"
    # typeof hides a collation, but every collation changes the order of these texts.
    probe = "if(typeof(items) = 'VARCHAR[]', ['B', 'a', 'e\u0301', 'f', '\u00e9'], NULL)"
    is_exact = f"list_grade_up(cast_to_type({probe}, items)) = [1, 2, 3, 4, 5]"
    return _TEXT_MACRO.format(prefix=prefix, text=text, is_exact=is_exact, limit=MAX_TEXT_BYTES)


def macro(method: type[Method] | None, prefix: str) -> str:
    """With no method, `outliers_score`. The names of the Python functions have this prefix."""
    columns = returned_columns(method).items()
    results = {name: _SQL_TYPES[kind] for name, kind in columns if name not in (PLACES, KEYS)}
    return _method_macro(prefix, method, results) if method else _score_macro(prefix, results)


def _method_macro(prefix: str, method: type[Method], results: dict[str, str]) -> str:
    # The subject comes first, so that it can be given by position.
    defaults = {method.subject: None} | {field.name: field.default for field in fields(method)}
    names = {name: f"concat('{name}', suffix)" for name in results}
    lists = {option: _NAMES.format(f'"{option}"') for option in method.column_options}
    named = f"list_concat({', '.join(lists.values())})"
    # Features cannot be text, and thousands of them would be slow to bind.
    labels = f"list_concat({', '.join(lists[name] for name in lists if name != 'features')})"
    call = (prefix, method.name, defaults, results, names, named, labels)
    takes_defaults = "features IS NULL" if "features" in defaults else "false"
    if WINDOW_START not in results:
        return _macro(*call, takes_defaults)
    names[WINDOW_START] = f"""if("time" IS NULL, '{ROW_NUMBER}_none', {names[WINDOW_START]})"""
    return _macro(*call, takes_defaults, '"time"', _NAMES.format("group_by"), "output = 'rows'")


def _score_macro(prefix: str, results: dict[str, str]) -> str:
    """The model decides the columns. DuckDB asks for its description while it binds the query."""

    def fact(name: str, kind: str = "VARCHAR") -> str:
        description = f"{prefix}describe(model::VARCHAR, suffix::VARCHAR, output::VARCHAR)"
        return f"from_json(json_extract({description}, '{name}'), '\"{kind}\"')"

    return _macro(
        prefix,
        "score",
        dict.fromkeys(("model", "suffix", "start", "end", "output")),
        results,
        {name: f"coalesce({fact(name)}, '{ROW_NUMBER}_{name}')" for name in results},
        fact("columns", "VARCHAR[]"),
        fact("labels", "VARCHAR[]"),
        time=fact("time"),
        keys=fact("keys", "VARCHAR[]"),
        keeps_rows=fact("rows", "BOOLEAN"),
    )


def _macro(
    prefix: str,
    function: str,
    defaults: dict[str, Any],
    results: dict[str, str],
    names: dict[str, str],
    named: str,
    labels: str,
    takes_defaults: str = "false",
    time: str | None = None,
    keys: str = "[]",
    keeps_rows: str = "true",
) -> str:
    """From `names` on, the arguments are SQL. `names` has each result column's name."""
    literals = {name: "NULL" if value is None else repr(value) for name, value in defaults.items()}
    arguments = _arguments(named, labels, "model" if function == "score" else "NULL")
    values = {name: f"{ROW_NUMBER}_{name}" for name in arguments}
    values["numeric"] = f"if({takes_defaults}, {values['numeric']}, NULL)"
    sent = _retyped(_struct(values), _SENT_AS_TEXT, "VARCHAR")
    types = {name: f"'{kind}'" for name, kind in results.items()}
    unpacked = {f"{ROW_NUMBER}_{name}": f"unnest({ROW_NUMBER}_result.{name})" for name in results}
    kept = returned = "*"
    if time:
        kept, returned = _keys_only(keys, unless=keeps_rows)
        for name, fold in (("exact", _IDENTIFIER), ("loose", _LOWER)):
            # A misspelled time column must get as far as Python, whose error lists the columns.
            found = _columns(_among(f"[{time}::VARCHAR]", fold))
            arguments[name] = f"list_extract(struct_extract(row(*{found}, [true]), 2), 0)"
            unpacked[f"{ROW_NUMBER}_{name}"] = f"{ROW_NUMBER}_{name}"
        types["window_start"] = (
            f"coalesce(nullif(typeof({ROW_NUMBER}_exact), 'BOOLEAN'), typeof({ROW_NUMBER}_loose))"
        )
    if function == "score":
        unpacked[KEYS] = f"unnest({ROW_NUMBER}_result.{KEYS})"
    columns = f"COLUMNS(* EXCLUDE ({', '.join(unpacked)}))"
    if function == "score":
        columns = _KEYS_OF_ABSENT_GROUPS.format(row=ROW_NUMBER, keys=KEYS, source=columns)
    helpers = (f"{ROW_NUMBER}_{name}" for name in (*arguments, "result"))
    too_many = f"(features IS NULL OR len({_NAMES.format('features')}) > {MAX_FEATURES})"
    return _MACRO.format(
        prefix=prefix,
        method=function,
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
        sent=sent,
        unpacked=", ".join(f"{value} AS {name}" for name, value in unpacked.items()),
        columns=columns,
        results=_RESULTS.format(
            values=", ".join(f"{ROW_NUMBER}_{name}" for name in results),
            types=", ".join(f"{names[name]}, {types[name]}" for name in results),
        ),
    )


def _arguments(named: str, labels: str, model: str) -> dict[str, str]:
    """What Python gets of the packed table. `labels` are the named columns that may be text."""
    is_numeric = f"regexp_full_match(typeof(COLUMNS(*)), '{NUMERIC_TYPES}..')"
    return {
        "names": "[UNPACK(alias(COLUMNS(*)))]",
        "types": "[UNPACK(typeof(COLUMNS(*)))]",
        "named": f"struct_pack(*{_columns(_among(named, _LOWER))})",
        # The default features are numeric, so no other column's values need to reach Python.
        "numeric": f"row(UNPACK(if({is_numeric}, COLUMNS(*), NULL)))",
        "text": f"row(UNPACK(__po_text({_columns(_among(labels, _LOWER))}, {model})))",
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
