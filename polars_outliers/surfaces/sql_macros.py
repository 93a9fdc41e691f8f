"""The SQL of the table functions.

Python can register only scalar functions, which see 2,048 rows at a time. So each table function
is a macro that takes four steps:

1. It numbers the input's rows, and has DuckDB keep them, on disk if need be.
2. It opens a call in Python, with the options and the table's first rows.
3. It sends the judged columns there.
4. It reads the kept rows again, and asks for each one's results by its number. That needs no join
   and no sort. A result that is a table of its own comes as lists, and is joined to its input rows.
"""

from dataclasses import fields
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import polars as pl

from polars_outliers.columns.results import TIME_RESULTS, WINDOW_START
from polars_outliers.limits import MAX_FEATURES
from polars_outliers.methods import VIEWS, WITH_MODELS
from polars_outliers.options import Method
from polars_outliers.windows.collective.options import Collective
from polars_outliers.windows.monitor import Monitor

ROW_NUMBER = "__po_row"
# Per result row: the number of its input row, and as JSON the values that it does not take from it.
PLACES, VALUES, IS_KEPT = "__po_row_places", "__po_row_values", "__po_row_is_kept"
LEASES, LEASE = "__po_leases", "__po_lease"  # a view, and its column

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
_OPENING_ROWS = 200  # enough to tell whether text that is not judged holds numbers
# An option that is one name or a list of names, as a list.
_NAMES = "if(typeof({0}) LIKE '%[]', TRY_CAST({0} AS VARCHAR[]), [{0}::VARCHAR])"
# Names are compared as bytes, which no default_collation affects. See sql_text.find_name.
_IDENTIFIER = f"encode(translate({{}}, '{ascii_uppercase}', '{ascii_lowercase}'))"
_LOWER = "encode(lower({}))"
_TIME_MATCHES = {"exact": _IDENTIFIER, "loose": _LOWER}
# What only DuckDB can say about a column: which of its distinct values, and of those that a model
# knows, are equal under its collation. Sorting makes them neighbours. typeof hides a collation, but
# every collation changes the order of the texts that are tried here.
_TEXT_MACROS = """
CREATE OR REPLACE TEMP MACRO __po_collated(item) AS contains(typeof(item), 'VARCHAR') AND (
    list_grade_up(cast_to_type(
        if(typeof(item) = 'VARCHAR', ['B', 'a', 'e\u0301', 'f', '\u00e9'], NULL), [item])
    ) = [1, 2, 3, 4, 5]) IS NOT TRUE;
CREATE OR REPLACE TEMP MACRO __po_text(items, model) AS {{
    name: concat(alias(items)),
    equal_pairs: list_transform(
        [list_sort(list_concat(list_distinct(items), cast_to_type(
            if(items IS NOT NULL AND model IS NOT NULL AND typeof(items) = 'VARCHAR[]',
                {prefix}known_text(model::VARCHAR, alias(items)), NULL), items)))],
        lambda sorted: list_filter(list_zip(sorted, sorted[2:], true), lambda two: two[1] = two[2])
    )[1]
}}"""
_MACRO = """
CREATE OR REPLACE TEMP MACRO outliers_{method}(source, {parameters}) AS TABLE
WITH __po_source AS MATERIALIZED (
    -- Binding thousands of columns takes seconds, so this limit is checked first.
    SELECT COLUMNS(lambda __po_column, __po_place: if(__po_place > {limit} + 1 AND {too_many},
        {prefix}refuse_width(__po_place), true))
    FROM (SELECT row_number() OVER () AS {row}, * FROM query_table(source))
), __po_spellings AS (
    SELECT row(UNPACK(__po_text(COLUMNS(*), {model}))) AS {row}_text
    FROM (SELECT list(COLUMNS(* EXCLUDE ({row}_bytes))) AS '\\0' FROM (
        SELECT DISTINCT *, encode(row(*COLUMNS(*))::VARCHAR) AS {row}_bytes FROM (
            SELECT if(__po_collated(COLUMNS(*)), COLUMNS(*), NULL) AS '\\0'
            FROM (SELECT {labels} FROM __po_source)
            WHERE list_contains([UNPACK(__po_collated(COLUMNS(*)))], true))))
), __po_opened AS MATERIALIZED (
    SELECT {prefix}open({lease}, '{method}', {header}, {options}) AS {row}_call {times}
    FROM (
        SELECT {facts}
        FROM (SELECT list(COLUMNS(*)) AS '\\0' FROM (FROM __po_source LIMIT {opening}))
    ), __po_spellings, (FROM {leases} LIMIT 1)
), __po_sent AS (
    FROM __po_opened, (
        SELECT count({prefix}send({row}_call, {row}_sent)) AS {row}_sent
        FROM (SELECT {sent} AS {row}_sent FROM ({judged})), __po_opened)
){layouts}
SELECT COLUMNS(lambda __po_column: NOT starts_with(__po_column, '{row}')) FROM {layout}
"""
_BY_ROW = """
, __po_by_row AS (
    SELECT {columns} FROM (
        SELECT *, {prefix}{method}_rows({row}_call, {row}) AS {row}_result
        FROM __po_source, (
            SELECT {prefix}judge_rows({row}_call, {row}_sent) AS {row}_call {times} FROM __po_sent)
    ) {where}
)"""
_AS_TABLE = """
, __po_as_table AS (
    SELECT {columns} FROM (
        SELECT {unpacked} AS {row}_result, unnest(range(len({row}_lists.{places}))) AS {row}_call
            {times}
        FROM (SELECT {prefix}{method}_table({row}_call, {row}_sent) AS {row}_lists {times}
            FROM __po_sent)
    ) LEFT JOIN (SELECT {returned} FROM (SELECT {kept} FROM __po_source))
        ON {row} = {row}_result.{places}
    ORDER BY {row}_call
)"""
_SETTINGS = {
    "threads": "current_setting('threads')",
    "memory_limit": "try(parse_formatted_bytes(current_setting('memory_limit')))",
    # Our file is not encrypted, so there is none where DuckDB's own must be.
    "folder": "if(current_setting('temp_file_encryption'), '', current_setting('temp_directory'))",
}
_VALUE_KEY = "concat('/', md5(alias({source})))"
_CHANGES = f"{ROW_NUMBER}_result.{VALUES}"
_WITH_VALUES = f"""
if({_CHANGES} IS NOT NULL AND json_exists({_CHANGES}, {_VALUE_KEY}),
    cast_to_type(json_extract_string({_CHANGES}, {_VALUE_KEY}), {{source}}), {{source}})"""
# Column names and types cannot be computed, but a struct's can: this is how the suffix gets in.
_RESULTS = "unnest(cast_to_type(row({values}), from_json('null', json_object({types}))))"


def layouts(method: type[Method] | None) -> tuple[bool, ...]:
    """Whether a result goes row by row. It can be either, by the `output` or the model."""
    if method in (None, Collective):
        return True, False
    return (method is not Monitor and not (method in VIEWS.values() and method.results),)


def returned_columns(method: type[Method] | None, by_row: bool) -> dict[str, pl.DataType]:
    """What the Arrow function returns. For a model, that is the columns of every kind."""
    columns: dict[str, pl.DataType] = {}
    for one in [method] if method else WITH_MODELS:
        # A table's own columns come before those that it shares with a row's verdict.
        columns = (
            {**one.results, **columns} if WINDOW_START in one.results else columns | {**one.results}
        )
    # Times go as text, which casts to whichever type the time column has.
    columns |= {name: pl.String() for name in TIME_RESULTS if name in columns}
    if not by_row:  # with values for the groups that sent no rows
        return columns | ({VALUES: pl.String()} if method is None else {}) | {PLACES: pl.Int64()}
    return columns or {VALUES: pl.String(), IS_KEPT: pl.Boolean()}  # `clean` adds none


def returned_type(method: type[Method] | None, by_row: bool) -> str:
    columns, lists = returned_columns(method, by_row).items(), "" if by_row else "[]"
    return "STRUCT(" + ", ".join(f'"{n}" {_SQL_TYPES[kind]}{lists}' for n, kind in columns) + ")"


def candidate_types(method: type[Method] | Method) -> str:
    """A pattern for the types of the columns that may be default features."""
    if method.name == Monitor.name:  # a column of any type can turn null
        return "(?s).*"
    return f"(?s)({_CELLS if getattr(method, 'judges_cells', False) else _QUANTITIES})"


def text_macros(prefix: str) -> str:
    return _TEXT_MACROS.format(prefix=prefix)


class _Parts(NamedTuple):
    """What differs between the macros. From `names` on, it is SQL."""

    method: type[Method] | None
    defaults: dict[str, Any]  # by parameter
    names: dict[str, str]  # of each result column
    named: str  # the columns that are sent
    labels: str  # those of them that are compared under their collation
    by_default: str = "false"  # whether the features are not named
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
        lists["model"] = _if_model(prefix, "labels")
    # Thousands of features would be slow to bind, and the spelling of their values is judged.
    labels = f"list_concat({', '.join(lists[name] for name in lists if name != 'features')})"
    if "model" in defaults:
        lists["model"] = _if_model(prefix, "columns")
    if "roles" in defaults:
        lists["roles"] = "json_keys(to_json(roles))"
    named = f"list_concat({', '.join(lists.values())})"
    parts = _Parts(method, defaults, names, named, labels)
    if "features" in defaults:
        unnamed = (f"{name} IS NULL" for name in ("features", "model") if name in defaults)
        parts = parts._replace(by_default=f"({' AND '.join(unnamed)})")
    if method in VIEWS.values() and method.results:
        carried = f"{prefix}is_carried(__po_column, to_json(roles)::VARCHAR)"
        parts = parts._replace(carried=carried)
    if WINDOW_START in names:
        names[WINDOW_START] = f"""if("time" IS NULL, '{ROW_NUMBER}_none', {names[WINDOW_START]})"""
        keeps_rows = "output = 'rows'"
        parts = parts._replace(time='"time"', keys=_NAMES.format("group_by"), keeps_rows=keeps_rows)
    return parts


def _if_model(prefix: str, names: str) -> str:
    return f"if(model IS NULL, NULL, {_fact(prefix, names, 'VARCHAR[]', 'NULL, NULL')})"


def _of_model(prefix: str) -> _Parts:
    """The model decides the columns. DuckDB asks for its description while it binds the query."""
    results = returned_columns(None, True)
    return _Parts(
        None,
        dict.fromkeys(("model", *Collective.scoring_options)),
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
    defaults, chosen = parts.defaults, layouts(parts.method)
    literals = {name: "NULL" if value is None else repr(value) for name, value in defaults.items()}
    selected = _columns(f"{parts.by_default} OR {_among(parts.named, _LOWER)}")
    facts = {
        "names": "[UNPACK(alias(COLUMNS(*)))]",
        "types": "[UNPACK(typeof(COLUMNS(*)))]",
        "opening": f"struct_pack(*{selected})",
    }
    header = {name: f"{ROW_NUMBER}_{name}" for name in (*facts, "text")} | _SETTINGS
    for name, fold in _TIME_MATCHES.items() if parts.time else ():
        # A misspelled time column must get as far as Python, whose error lists the columns.
        found = _columns(_among(f"[{parts.time}::VARCHAR]", fold))
        facts[name] = f"list_extract(struct_extract(row(*{found}, [true]), 2), 0)"
    common = {
        "prefix": prefix,
        "method": parts.method.name if parts.method else "score",
        "row": ROW_NUMBER,
        "times": "".join(f", {ROW_NUMBER}_{name}" for name in _TIME_MATCHES if parts.time),
    }
    names = ["'__po_by_row'" if by_row else "'__po_as_table'" for by_row in chosen]
    layout = f"if({parts.keeps_rows}, {', '.join(names)})" if len(names) > 1 else names[0]
    too_many = f"(features IS NULL OR len({_NAMES.format('features')}) > {MAX_FEATURES})"
    return _MACRO.format(
        **common,
        parameters=", ".join(f'"{name}" := {literal}' for name, literal in literals.items()),
        limit=MAX_FEATURES,
        too_many=too_many if "features" in defaults else "false",
        model="model" if "model" in defaults else "NULL",
        labels=_columns(_among(parts.labels, _LOWER)),
        lease=LEASE,
        leases=LEASES,
        opening=_OPENING_ROWS,
        facts=", ".join(f"{sql} AS {ROW_NUMBER}_{name}" for name, sql in facts.items()),
        header=_retyped(_struct(header), _SENT_AS_TEXT, "VARCHAR"),
        options=_retyped(_struct({name: f'"{name}"' for name in defaults}), _WIDE, "DOUBLE"),
        judged=_judged(parts, selected),
        sent=_retyped("struct_pack(*COLUMNS(*))", _SENT_AS_TEXT, "VARCHAR"),
        layouts="".join(_layout(parts, by_row, common) for by_row in chosen),
        layout=f"query_table({layout})",
    )


def _judged(parts: _Parts, selected: str) -> str:
    """COLUMNS cannot pick by type, so columns that can be no default feature are sent as nulls."""
    query = f"SELECT {selected} FROM __po_source"
    if not parts.method or "features" not in parts.defaults:
        return query
    is_candidate = f"regexp_full_match(typeof(COLUMNS(*)), '{candidate_types(parts.method)}')"
    is_named = _among(parts.named, _LOWER, "alias(COLUMNS(*))")
    is_sent = f"NOT {parts.by_default} OR {is_candidate} OR {is_named}"
    return f"SELECT if({is_sent}, COLUMNS(*), NULL) AS '\\0' FROM ({query})"


def _layout(parts: _Parts, by_row: bool, common: dict[str, str]) -> str:
    """The last step."""
    returned = returned_columns(parts.method, by_row)
    types = {name: f"'{_SQL_TYPES[returned[name]]}'" for name in parts.names}
    if parts.time:
        exact, loose = (f"typeof({ROW_NUMBER}_{name})" for name in _TIME_MATCHES)
        time_type = f"coalesce(nullif({exact}, 'BOOLEAN'), {loose})"
        types |= {name: time_type for name in TIME_RESULTS if name in types}

    def results(names: list[str]) -> list[str]:
        row = ", ".join(f'{ROW_NUMBER}_result."{name}"' for name in names)
        typed = ", ".join(f"{parts.names[name]}, {types[name]}" for name in names)
        return [_RESULTS.format(values=row, types=typed)] if names else []

    source = f"COLUMNS(* EXCLUDE ({ROW_NUMBER}_result, {ROW_NUMBER}_call {common['times']}))"
    leading = bool(parts.carried)  # a row's position comes before its identifiers
    columns = ", ".join(
        (
            *results(list(types)[:leading]),
            (_WITH_VALUES.format(source=source) if VALUES in returned else source) + " AS '\\0'",
            *results(list(types)[leading:]),
        )
    )
    if by_row:
        where = f"WHERE {ROW_NUMBER}_result.{IS_KEPT}" if IS_KEPT in returned else ""
        return _BY_ROW.format(**common, columns=columns, where=where)
    kept, carried = ("*", _columns(parts.carried)) if parts.carried else _keys_only(parts.keys)
    unpacked = _struct({name: f'unnest({ROW_NUMBER}_lists."{name}")' for name in returned})
    return _AS_TABLE.format(
        **common, columns=columns, unpacked=unpacked, places=PLACES, kept=kept, returned=carried
    )


def _keys_only(keys: str) -> tuple[str, str]:
    """Two selections in turn, since COLUMNS sees one name at a time and cannot pick a best match.

    The first puts DuckDB's own matches before the looser ones. The second keeps one for each key.
    """
    exact = _among(keys, _IDENTIFIER)
    count = (
        f"list_unique(list_transform({keys}, lambda __po_name: {_IDENTIFIER.format('__po_name')}))"
    )
    return (
        f"{_columns(exact)}, {_columns(f'{_among(keys, _LOWER)} AND NOT ({exact})')}",
        f"""COLUMNS(lambda __po_column, __po_place:
            __po_place <= {count} + 2 OR starts_with(__po_column, '{ROW_NUMBER}'))""",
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


def _among(names: str, fold: str, name: str = "__po_column") -> str:
    folded = f"list_transform({names}, lambda __po_name: {fold.format('__po_name')})"
    return f"coalesce(list_contains({folded}, {fold.format(name)}), false)"
