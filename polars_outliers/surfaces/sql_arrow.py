"""The Arrow function behind each SQL table function."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from hashlib import md5
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa

from polars_outliers.bound import Bound, added_columns, known_text, naming
from polars_outliers.columns.names import as_list
from polars_outliers.columns.results import refuse_taken_names
from polars_outliers.columns.roles import identifies
from polars_outliers.errors import ColumnError, LimitError
from polars_outliers.limits import MAX_FEATURES
from polars_outliers.methods import VIEWS, bind
from polars_outliers.models.model import Model, load
from polars_outliers.options import Method, require
from polars_outliers.surfaces.models import method_call, scoring_call
from polars_outliers.surfaces.sql_macros import (
    PLACES,
    ROW_NUMBER,
    VALUES,
    returned_columns,
)
from polars_outliers.surfaces.sql_text import find_name, identifier, unify_spellings
from polars_outliers.surfaces.sql_types import as_literal, castable, to_series

_LABEL_OPTIONS = ("group_by", "categorical")
_NEWEST = pl.CompatLevel.newest()  # spares text a copy


@cache  # also keeps the function alive: DuckDB does not, once the cursor that added it closes
def arrow_function(method: type[Method] | None) -> Callable[..., pa.Array]:
    """With no method, the function scores with a saved model."""

    def score(*arguments: Any) -> pa.Array:
        # A correlated call has a row for each outer row.
        calls = [
            _call(method, sent, options.as_py()) for sent, options in zip(*arguments, strict=True)
        ]
        columns = returned_columns(method)
        packed = [
            pa.concat_arrays(
                [_as_one_list(call.get_column(name, default=None), kind) for call in calls]
            )
            for name, kind in columns.items()
        ]
        return pa.StructArray.from_arrays(packed, list(columns))

    return score


def _to_table(
    sent: pa.StructScalar, labels: list[str], known: dict[str, pl.Series]
) -> pl.DataFrame:
    """A column that was not sent has no list. Nor has any column of an empty table."""
    types = _types(sent)
    lists = dict(sent["named"].items())
    is_empty = not lists[ROW_NUMBER].is_valid
    height = 0 if is_empty else len(lists[ROW_NUMBER])
    candidates = sent["candidates"].values() if sent["candidates"].is_valid else ()
    for name, values in zip(types, candidates, strict=False):
        if name not in lists and (values.is_valid or is_empty):
            lists[name] = values
    columns = {}
    for name, values in lists.items():
        array = pa.nulls(0, values.type.value_type) if is_empty else values.values
        column = to_series(array, types[name], name in labels)
        columns[name] = column.extend_constant(None, height - len(column))  # after a sample
    for text in sent["text"].values():
        if (pairs := text["equal_pairs"]).is_valid and len(pairs):
            name = text["name"].as_py()
            sides = {str(side): to_series(pairs.values.field(side)) for side in (0, 1)}
            columns[name] = unify_spellings(columns[name], pl.DataFrame(sides), known.get(name))
    return pl.DataFrame(columns)


def _types(sent: pa.StructScalar) -> dict[str, str]:
    lists = zip(sent["names"].as_py(), sent["types"].as_py(), strict=True)
    return {name: kind.removesuffix("[]") for name, kind in lists}


def _as_one_list(column: pl.Series | None, kind: pl.DataType) -> pa.Array:
    """No list at all for a column of nulls: unpacking fills it in."""
    if column is None or 0 < column.null_count() == len(column):
        return pa.nulls(1, pa.large_list(pl.Series(dtype=kind).to_arrow(compat_level=_NEWEST).type))
    values = column.cast(kind).rechunk().to_arrow(compat_level=_NEWEST)
    return pa.LargeListArray.from_arrays([0, len(values)], values)


def describe_model(path: Any, suffix: Any, output: Any) -> str:
    """As JSON: the columns that a model reads, and the names of those that it adds."""
    method = scoring_call(_load(path), suffix=suffix, output=output)[0]
    time = method.timing.get("time")
    facts = {"time": time, "rows": method.per_row}
    added = added_columns(method.with_defaults("suffix"), time)
    lists = {
        "keys": _columns_of(method, ["group_by"]),
        "columns": _columns_of(method, method.column_options),
        "labels": _columns_of(method, set(method.column_options) - {"features"}),
    }
    return json.dumps(facts | lists | {name: name + method.suffix for name in added})


def is_carried(name: Any, roles: Any) -> bool:
    """Whether `cells` repeats this column."""
    stated = json.loads(roles or "{}")
    return identifies(
        name, stated.get(find_name(name, stated)) if isinstance(stated, dict) else None
    )


def refuse_width(_: Any) -> bool:
    raise LimitError(
        f"The table's columns are past the limit of {MAX_FEATURES:,} features. Name fewer."
    )


def refuse_text(name: Any) -> bool:
    raise LimitError(
        f"Column {name!r} holds over 2 GB of text. Run SET arrow_large_buffer_size = true first."
    )


def known_text_of(paths: Any, names: Any) -> pa.Array:
    """A model's spellings for a column, so that DuckDB can compare the table's with them."""
    lists = []
    for path, name in zip(paths.to_pylist(), names.to_pylist(), strict=True):
        known = known_text(_load(path).fitted)
        lists.append(_as_one_list(known.get(find_name(name, known)), pl.String()))
    return pa.concat_arrays(lists)


def _load(path: Any) -> Model:
    require("model", path, isinstance(path, str), "the path of a saved model")
    file = Path(path).expanduser().resolve()
    return (
        _load_version(file, file.stat().st_ino, file.stat().st_ctime_ns)
        if file.is_file()
        else load(path)
    )


@lru_cache(maxsize=1)  # binding one query asks many times
def _load_version(file: Path, *_: int) -> Model:
    return load(file)


def _columns_of(method: Method, options: Iterable[str]) -> list[str]:
    return [str(name) for option in options for name in as_list(getattr(method, option, None))]


def _call(
    kind: type[Method] | None, sent: pa.StructScalar, options: dict[str, Any]
) -> pl.DataFrame:
    names = sent["names"].as_py()[1:]
    if any(identifier(name).startswith(ROW_NUMBER) for name in names):
        raise ColumnError(f"Names that start with {ROW_NUMBER!r} are reserved. Rename it.")
    options = {
        name: float(value) if isinstance(value, Decimal) else value
        for name, value in options.items()
    }
    named = dict.fromkeys(sent["named"])
    if isinstance(roles := options.get("roles"), dict | list):  # a STRUCT, or the pairs of a MAP
        with suppress(TypeError, ValueError):
            options["roles"] = {find_name(name, named): role for name, role in dict(roles).items()}
    if options.get("model") is not None or not kind:
        options["model"] = _load(options["model"])
    method, model = (
        method_call(kind, **options) if kind else scoring_call(options.pop("model"), **options)
    )

    # SQL names ignore case, so the columns take the spelling that the model uses, and
    # a call takes the table's.
    spellings = names if kind and model else named
    in_table = {
        name: find_name(name, spellings) for name in _columns_of(method, method.column_options)
    }
    labels = [in_table[name] for name in _columns_of(method, _LABEL_OPTIONS)]
    keys = {name: in_table[name] for name in _columns_of(method, ["group_by"])}
    table = _to_table(
        sent, labels, {in_table[name]: text for name, text in known_text(model).items()}
    )
    if model:
        in_model = {spelled: name for name, spelled in in_table.items()}
        names = [in_model.get(name, name) for name in names]
        table.columns = [in_model.get(name, name) for name in table.columns]
    else:
        given = [option for option in method.column_options if getattr(method, option)]
        spelled = {o: [in_table[name] for name in _columns_of(method, [o])] for o in given}
        method = naming(method, spelled)
    bound = bind(method, dict.fromkeys(names, pl.Null()) | table.drop(ROW_NUMBER).schema, model)
    refuse_taken_names(map(identifier, bound.carried), map(identifier, bound.added))
    is_by_row = method.per_row or kind in VIEWS.values()
    order = (
        _ascending(table[ROW_NUMBER]) if is_by_row and not table[ROW_NUMBER].is_sorted() else None
    )
    if kind in VIEWS.values():  # these count rows in the input's order
        rows, results = _view(bound, table if order is None else table[order], in_table)
        places = ((rows if order is None else order[rows]) + 1).to_frame(PLACES)
    elif not method.per_row:
        _refuse_loose_keys(keys, named)
        result = bound.run(table)
        results = result[:, len(bound.carried) :]
        carried = {key: keys.get(key, key) for key in bound.carried}
        places = _rows_with_keys(result, table, carried, _types(sent))
    else:
        results, places = bound.run(table), pl.DataFrame(height=len(table))
        if order is not None:  # threads packed the lists in pieces
            results, places = results[order], (order + 1).to_frame(PLACES)
    return places.hstack(
        [
            column.alias(column.name.removesuffix(method.suffix * (column.name != VALUES)))
            for column in results
        ]
    )


def _view(
    bound: Bound, table: pl.DataFrame, in_table: dict[str, str]
) -> tuple[pl.Series, pl.DataFrame]:
    """The input row of each result row, and what the result adds to those or changes in them."""
    if located := bound.located(table):
        return pl.Series(located[0], dtype=pl.Int64), located[1]
    dropped, cells = bound.edits(table)
    kept = pl.Series(np.setdiff1d(np.arange(len(table)), dropped, assume_unique=True))
    changes = pl.Series(VALUES, dtype=pl.String).clear(len(table))
    if cells:
        pairs = pl.concat(
            pl.DataFrame({"row": rows, _key(in_table.get(name, name)): as_literal(values)}).select(
                "row",
                pair=pl.struct(pl.nth(1))
                .struct.json_encode()
                .str.strip_prefix("{")
                .str.strip_suffix("}"),
            )
            for name, (rows, values) in cells.items()
        )
        by_row = pairs.group_by("row").agg(pl.col("pair").str.join(","))
        changes.scatter(by_row["row"], "{" + by_row["pair"] + "}")
    return kept, changes.gather(kept).to_frame()


def _key(name: str) -> str:
    """A hash, since a JSON path would read some characters of a name as syntax."""
    return md5(name.encode(), usedforsecurity=False).hexdigest()


def _ascending(row_numbers: pl.Series) -> pl.Series:
    order = np.empty(len(row_numbers), np.int64)
    order[row_numbers.to_numpy() - 1] = np.arange(len(order))
    return pl.Series(order)


def _refuse_loose_keys(keys: dict[str, str], names: Iterable[str]) -> None:
    """The macro cannot pick out a loosely spelled key while another key has two matches."""
    loose = [key for key, name in keys.items() if identifier(key) != identifier(name)]
    if loose and any(find_name(name, keys) in keys for name in {*names} - {*keys.values()}):
        raise ColumnError(
            f"group_by names {loose[0]!r}. Spell it {keys[loose[0]]!r}, as the table does."
        )


def _rows_with_keys(
    windows: pl.DataFrame, table: pl.DataFrame, keys: dict[str, str], types: dict[str, str]
) -> pl.DataFrame:
    """For each window, an input row that has its keys; and the keys as text, in case none has."""
    if not keys:
        return pl.zeros(len(windows), pl.Int64, eager=True).to_frame(PLACES)
    members = table.with_row_index(PLACES, 1).group_by(cs.by_name(*keys)).agg(pl.col(PLACES).min())
    rows = windows.join(members, cs.by_name(*keys), "left", nulls_equal=True, maintain_order="left")
    if not rows[PLACES].has_nulls():
        return rows.select(PLACES)
    named = {_key(name): castable(rows[key], types[name]) for key, name in keys.items()}
    text = pl.DataFrame(named).to_struct().struct.json_encode()
    values = pl.when(rows[PLACES].is_null()).then(text)
    return rows.select(pl.col(PLACES).fill_null(0), values.alias(VALUES))
