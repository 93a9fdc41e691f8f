"""The Arrow function behind each SQL table function."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import Decimal
from functools import cache, lru_cache
from hashlib import md5
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa

from polars_outliers.detectors.base import Detector, RowDetector, require
from polars_outliers.detectors.collective import Collective
from polars_outliers.errors import ColumnError, LimitError
from polars_outliers.limits import MAX_FEATURES
from polars_outliers.models.model import Model, load
from polars_outliers.surfaces.frames import on_frame, prepare
from polars_outliers.surfaces.models import scoring_call
from polars_outliers.surfaces.sql_macros import KEYS, PLACES, ROW_NUMBER, returned_columns
from polars_outliers.table.columns import (
    as_list,
    by_name,
    expand,
    refuse_taken_names,
    result_schema,
    window_schema,
)

_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])


@cache  # also keeps the function alive: DuckDB does not, once the cursor that added it closes
def arrow_function(method: type[Detector] | None) -> Callable[..., pa.Array]:
    """With no method, the function scores with a saved model."""

    def score(*arguments: Any) -> pa.Array:
        names, named, numeric, options = (argument[0] for argument in arguments)
        names = names.as_py()
        if any(name.lower().startswith(ROW_NUMBER) for name in names[1:]):
            raise ColumnError(f"Names that start with {ROW_NUMBER!r} are reserved. Rename it.")
        lists = map(numeric.__getitem__, range(len(names)))
        table = _to_table(
            dict(zip(names, lists, strict=True)) if numeric.is_valid else {}, dict(named.items())
        )
        results = _judge(method, table, names[1:], options.as_py())
        columns = returned_columns(method)
        packed = [
            _as_one_list(results.get_column(name, default=None), kind)
            for name, kind in columns.items()
        ]
        return pa.StructArray.from_arrays(packed, list(columns))

    return score


def _to_table(numeric: dict[str, pa.ListScalar], named: dict[str, pa.ListScalar]) -> pl.DataFrame:
    """A column that was not sent has no list. Nor has any column of an empty table."""
    is_empty = not named[ROW_NUMBER].is_valid
    columns = {}
    for name, values in (numeric | named).items():
        kind = values.type.value_type
        if values.is_valid:
            columns[name] = _to_series(values.values)
        elif is_empty and (name in named or _is_number(kind)):
            columns[name] = _to_series(pa.nulls(0, kind))
    return pl.DataFrame(columns)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _as_one_list(column: pl.Series | None, kind: pl.DataType) -> pa.Array:
    """No list at all for a column of nulls: unpacking fills it in."""
    if column is None or 0 < column.null_count() == len(column):
        return pa.nulls(1, pa.large_list(pl.Series(dtype=kind).to_arrow().type))
    values = column.cast(kind).rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    return pa.LargeListArray.from_arrays([0, len(values)], values)


def describe_model(path: Any, suffix: Any, output: Any) -> str:
    """As JSON: the columns that a model reads, and the names of those that it adds."""
    detector = scoring_call(_load(path), suffix=suffix, output=output)[0]
    if isinstance(detector, Collective):
        added = window_schema(pl.String() if detector.time else None)
        facts = {"time": detector.time, "rows": detector.output == "rows"}
    else:
        added, facts = result_schema(cast(type[RowDetector], type(detector))), {"rows": True}
    lists = {
        "keys": _columns_of(detector, ["group_by"]),
        "columns": _columns_of(detector, detector.column_options),
    }
    lowered = {fact: [name.lower() for name in names] for fact, names in lists.items()}
    return json.dumps(facts | lowered | {name: name + detector.suffix for name in added})


def refuse_width(_: Any) -> bool:
    raise LimitError(
        f"The table's columns are past the limit of {MAX_FEATURES:,} features. Name fewer."
    )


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


def _columns_of(detector: Detector, options: Iterable[str]) -> list[str]:
    return [str(name) for option in options for name in as_list(getattr(detector, option))]


def _judge(
    method: type[Detector] | None, table: pl.DataFrame, names: list[str], options: dict[str, Any]
) -> pl.DataFrame:
    options = {
        name: float(value) if isinstance(value, Decimal) else value
        for name, value in options.items()
    }
    model = None
    if method:
        detector = method.from_options(**options)
    else:
        detector, model = scoring_call(_load(options.pop("model")), **options)

    # SQL names ignore case, so the columns take the spelling that the model uses, and
    # a call takes the table's.
    called = _columns_of(detector, detector.column_options)
    spelling = {name.lower(): name for name in (called if model else names)}
    respelled = {
        option: _respell(getattr(detector, option), spelling) for option in detector.column_options
    }
    detector, names = replace(detector, **respelled), _respell(names, spelling)
    table.columns = _respell(table.columns, spelling)
    schema = dict.fromkeys(names, pl.Null()) | table.drop(ROW_NUMBER).schema
    scorer = prepare(schema, detector, model)

    by_window = isinstance(detector, Collective) and detector.output == "windows"
    kept = expand(schema, detector.group_by, "group_by") if by_window else names
    refuse_taken_names(map(str.lower, kept), map(str.lower, scorer.added))
    if by_window:
        windows = on_frame(table, detector, model)
        results, places = windows[:, len(kept) :], _rows_with_keys(windows, table, kept)
    else:
        results, places = scorer.run(table), pl.DataFrame(height=len(table))
        if not table[ROW_NUMBER].is_sorted():  # threads packed the lists in pieces
            order = _ascending(table[ROW_NUMBER])
            results, places = results[order], (order + 1).to_frame(PLACES)
    return places.hstack(
        [column.alias(column.name.removesuffix(detector.suffix)) for column in results]
    )


def _ascending(row_numbers: pl.Series) -> pl.Series:
    order = np.empty(len(row_numbers), np.int64)
    order[row_numbers.to_numpy() - 1] = np.arange(len(order))
    return pl.Series(order)


def _respell(names: Any, spelling: dict[str, str]) -> Any:
    if isinstance(names, list):
        return [_respell(name, spelling) for name in names]
    return spelling.get(names.lower(), names) if isinstance(names, str) else names


def _rows_with_keys(windows: pl.DataFrame, table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """For each window, an input row that has its keys; and the keys as text, in case none has."""
    if not keys:
        return pl.zeros(len(windows), pl.Int64, eager=True).to_frame(PLACES)
    members = table.with_row_index(PLACES, 1).group_by(cs.by_name(keys)).agg(pl.col(PLACES).min())
    rows = windows.join(members, cs.by_name(keys), "left", nulls_equal=True, maintain_order="left")
    # A hash of the name, since a JSON path would read some characters of a name as syntax.
    named = (
        by_name(key).alias(md5(key.lower().encode(), usedforsecurity=False).hexdigest())
        for key in keys
    )
    text = pl.struct(named).struct.json_encode() if rows[PLACES].has_nulls() else pl.lit(None)
    return rows.select(pl.col(PLACES).fill_null(0), text.alias(KEYS))


def _to_series(array: pa.Array) -> pl.Series:
    if pa.types.is_interval(array.type):
        # Polars has no calendar intervals. A month is 30 days, as when DuckDB compares them.
        parts = np.frombuffer(array.buffers()[1], _INTERVAL, len(array), array.offset * 16)
        days = 30 * parts["months"].astype(np.int64) + parts["days"]
        microseconds = days * 86_400_000_000 + parts["nanoseconds"] // 1000
        array = pa.array(microseconds, pa.duration("us"), mask=np.asarray(array.is_null()))
    return cast(pl.Series, pl.from_arrow(array))
