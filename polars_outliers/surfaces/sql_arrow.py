"""The Arrow function behind each SQL table function."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any, cast

import numpy as np
import polars as pl
import pyarrow as pa

from polars_outliers.detectors.base import RowDetector
from polars_outliers.errors import ColumnError
from polars_outliers.surfaces.sql import ROW_NUMBER
from polars_outliers.table.columns import refuse_taken_names, result_schema

_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])


@cache  # also keeps the function alive: DuckDB does not, once the cursor that added it closes
def arrow_function(method: type[RowDetector]) -> Callable[..., pa.Array]:
    def score(*arguments: Any) -> pa.Array:
        rows, names, options = (argument[0] for argument in arguments)
        table = rows.values if rows.is_valid else pa.nulls(0, rows.type.value_type)
        results = _judge(method, table, names.as_py(), options.as_py())
        packed = results.to_struct().rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        return pa.LargeListArray.from_arrays([0, len(packed)], packed)

    return score


def _judge(
    method: type[RowDetector], rows: pa.StructArray, names: list[str], options: dict[str, Any]
) -> pl.DataFrame:
    from polars_outliers.table.rows import judge, plan

    # SQL names ignore case. The first name is the macro's own row number.
    spelling = {name.lower(): name for name in names[1:]}
    if any(name.startswith(ROW_NUMBER) for name in spelling):
        raise ColumnError(f"Column names that start with {ROW_NUMBER!r} are reserved. Rename it.")
    for option, value in options.items():
        if isinstance(value, Decimal):
            options[option] = float(value)
        elif option in ("features", "group_by") and value is not None:
            given = value if isinstance(value, list) else [value]
            options[option] = [spelling.get(str(name).lower(), name) for name in given]
    detector = method.from_options(**options)
    refuse_taken_names(spelling, result_schema(method, detector.suffix.lower()))

    arrays = dict(zip(rows.type.names, rows.flatten(), strict=True))
    row_numbers = _to_series(arrays.pop(ROW_NUMBER))
    table = pl.DataFrame({name: _to_series(array) for name, array in arrays.items()})
    schema = dict.fromkeys(names[1:], pl.Null()) | table.schema
    results = judge(table, detector, plan(schema, detector))
    results.columns = list(result_schema(method))
    return results.insert_column(0, row_numbers.alias(ROW_NUMBER))


def _to_series(array: pa.Array) -> pl.Series:
    if pa.types.is_interval(array.type):
        # Polars has no calendar intervals. A month is 30 days, as when DuckDB compares them.
        parts = np.frombuffer(array.buffers()[1], _INTERVAL, len(array), array.offset * 16)
        days = 30 * parts["months"].astype(np.int64) + parts["days"]
        microseconds = days * 86_400_000_000 + parts["nanoseconds"] // 1000
        array = pa.array(microseconds, pa.duration("us"), mask=np.asarray(array.is_null()))
    elif array.null_count == len(array) and pa.types.is_nested(array.type):
        array = pa.nulls(len(array))  # a column that was not sent, of a type Polars may lack
    return cast(pl.Series, pl.from_arrow(array))
