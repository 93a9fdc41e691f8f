"""The scalar functions behind the table functions. A correlated call is one for each outer row."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from polars_outliers.columns.roles import identifies
from polars_outliers.errors import LimitError
from polars_outliers.limits import MAX_FEATURES
from polars_outliers.methods import METHODS, VIEWS
from polars_outliers.options import Method
from polars_outliers.runtime.arrays import Ints
from polars_outliers.surfaces.sql_call import Call
from polars_outliers.surfaces.sql_leases import held, hold
from polars_outliers.surfaces.sql_macros import returned_columns
from polars_outliers.surfaces.sql_text import find_name
from polars_outliers.surfaces.sql_types import as_one_list

_KINDS = METHODS | VIEWS
_ONE = np.int64(1).tobytes()


def open_calls(*arguments: Any) -> pa.Array:
    """The number of each new call."""
    numbers = []
    for lease, name, header, options in zip(*arguments, strict=True):
        call = Call(_KINDS.get(name.as_py()), header, options.as_py())
        numbers.append(hold(lease.as_py(), closing(call)))
    return pa.array(numbers, pa.int64())


def send(calls: Any, values: Any) -> pa.Array:
    values = _whole(values)
    rows = values.field(0).to_numpy()
    for call, block, places in _by_block(_whole(calls).to_numpy(), rows):
        # Field by field: Arrow aborts when it flattens a struct that holds a union.
        piece = pa.RecordBatch.from_arrays([*map(values.field, call.reads)], call.reads)
        call.blocks.add(block, rows[0], piece if places is None else _take(piece, places))
    return pa.nulls(len(rows), pa.bool_())


def judge_rows(calls: Any, _sent: Any) -> pa.Array:
    for number in calls.to_pylist():
        held(number).judge_rows()
    return _whole(calls)


def results(calls: Any, row_numbers: Any) -> pa.Array:
    rows, found, order = _whole(row_numbers).to_numpy(), [], []
    for call, block, places in _by_block(_whole(calls).to_numpy(), rows):
        whole, first = call.results(block), block * call.blocks.height + 1
        if places is None:
            return whole.slice(rows[0] - first, len(rows))
        order.append(places)
        found.append(whole.take(rows[places] - first))
    return pa.concat_arrays(found).take(np.argsort(np.concatenate(order)))


@cache  # also keeps the function alive: DuckDB does not, once the cursor that added it closes
def table_function(method: type[Method] | None) -> Callable[..., pa.Array]:
    """It gives each call's result as one row of lists."""
    columns = returned_columns(method, False)

    def result_tables(calls: Any, _sent: Any) -> pa.Array:
        tables = [held(number).result_table() for number in calls.to_pylist()]
        packed = [
            pa.concat_arrays([as_one_list(t.get_column(name, default=None), kind) for t in tables])
            for name, kind in columns.items()
        ]
        return pa.StructArray.from_arrays(packed, list(columns))

    return result_tables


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


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _counts_up(rows: Ints) -> bool:
    return (rows[1:] - rows[:-1]).tobytes() == _ONE * (len(rows) - 1)


def _by_block(calls: Ints, rows: Ints) -> Iterator[tuple[Call, int, Ints | None]]:
    """The places of each block's rows, or None in the usual case: one run of one block."""
    call = held(int(calls[0]))
    block, offset = divmod(int(rows[0]) - 1, call.blocks.height)
    is_one_call = calls.tobytes() == calls[:1].tobytes() * len(calls)
    if is_one_call and offset + len(rows) <= call.blocks.height and _counts_up(rows):
        yield call, block, None
        return
    for number in np.unique(calls).tolist():
        call, own = held(number), np.flatnonzero(calls == number)
        blocks = (rows[own] - 1) // call.blocks.height
        for block in np.unique(blocks).tolist():
            yield call, block, own[blocks == block]


def _take(batch: pa.RecordBatch, places: Ints) -> pa.RecordBatch:
    """By slices, which every Arrow type has."""
    runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
    return pa.concat_batches([batch.slice(run[0], len(run)) for run in runs])
