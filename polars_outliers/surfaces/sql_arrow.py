"""The Arrow function behind each SQL table function."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any, cast

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa

from polars_outliers.detectors.base import Detector
from polars_outliers.detectors.collective import Collective
from polars_outliers.errors import ColumnError
from polars_outliers.surfaces.frames import Scorer, on_frame, prepare
from polars_outliers.surfaces.sql import PLACE, ROW_NUMBER
from polars_outliers.table.columns import expand, refuse_taken_names, window_schema

_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])


@cache  # also keeps the function alive: DuckDB does not, once the cursor that added it closes
def arrow_function(method: type[Detector]) -> Callable[..., pa.Array]:
    def score(*arguments: Any) -> pa.Array:
        rows, names, options = (argument[0] for argument in arguments)
        table = rows.values if rows.is_valid else pa.nulls(0, rows.type.value_type)
        results = _judge(method, table, names.as_py(), options.as_py())
        packed = results.to_struct().rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        return pa.LargeListArray.from_arrays([0, len(packed)], packed)

    return score


def _judge(
    method: type[Detector], rows: pa.StructArray, names: list[str], options: dict[str, Any]
) -> pl.DataFrame:
    # SQL names ignore case. The first name is the macro's own row number.
    spelling = {name.lower(): name for name in names[1:]}
    if any(name.startswith(ROW_NUMBER) for name in spelling):
        raise ColumnError(f"Column names that start with {ROW_NUMBER!r} are reserved. Rename it.")

    def respell(name: Any) -> Any:
        return (
            list(map(respell, name))
            if isinstance(name, list)
            else spelling.get(str(name).lower(), name)
        )

    for option, value in options.items():
        if isinstance(value, Decimal):
            options[option] = float(value)
        elif option in method.column_options and value is not None:
            options[option] = respell(value)
    detector = method.from_options(**options)

    arrays = dict(zip(rows.type.names, rows.flatten(), strict=True))
    table = pl.DataFrame({name: _to_series(array) for name, array in arrays.items()})
    schema = dict.fromkeys(names[1:], pl.Null()) | table.drop(ROW_NUMBER).schema
    scorer = prepare(schema, detector)
    kept = names[1:]
    if isinstance(detector, Collective) and detector.output == "windows":
        kept = expand(schema, detector.group_by, "group_by")
    refuse_taken_names(map(str.lower, kept), map(str.lower, scorer.added))
    if isinstance(detector, Collective):
        return _collective(table, detector, kept, scorer)
    return table.select(ROW_NUMBER).hstack(_unsuffixed(scorer.run(table), detector))


def _collective(
    table: pl.DataFrame, detector: Collective, keys: list[str], scorer: Scorer
) -> pl.DataFrame:
    if detector.output == "rows":
        results, rows = scorer.run(table), table.select(ROW_NUMBER, pl.col(ROW_NUMBER).alias(PLACE))
    else:
        windows = on_frame(table, detector)
        results = windows[:, len(keys) :]
        rows = windows.with_row_index(PLACE)
        if keys:
            members = table.group_by(cs.by_name(keys)).agg(pl.col(ROW_NUMBER).min())
            rows = rows.join(members, cs.by_name(keys), nulls_equal=True, maintain_order="left")
        else:
            rows = rows.with_columns(pl.lit(1, pl.Int64).alias(ROW_NUMBER))
    results = _unsuffixed(results, detector)
    start = pl.col("window_start") if detector.time else pl.lit(None).alias("window_start")
    results = results.with_columns(start.cast(pl.String)).select(*window_schema(pl.String()))
    return rows.select(ROW_NUMBER, pl.col(PLACE).cast(pl.Int64)).hstack(results)


def _unsuffixed(results: pl.DataFrame, detector: Detector) -> pl.DataFrame:
    return pl.DataFrame({column.name.removesuffix(detector.suffix): column for column in results})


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
