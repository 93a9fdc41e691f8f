"""Apply a detector to a DataFrame, a LazyFrame or an expression.

The table layer is imported on first use, since numba and pandera are slow to load.
"""

from dataclasses import replace
from typing import TypeVar

import polars as pl

from polars_outliers.detectors.base import RowDetector
from polars_outliers.errors import OptionError
from polars_outliers.table.columns import as_list, refuse_taken_names, result_schema

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def on_frame(frame: Frame, detector: RowDetector) -> Frame:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise OptionError(
            f"{detector.name} takes a Polars DataFrame or LazyFrame, but got "
            f"{type(frame).__module__}.{type(frame).__name__}. Convert it with pl.DataFrame(...)."
        )
    from polars_outliers.table.rows import judge, plan

    schema = frame.collect_schema()
    selection = plan(schema, detector)
    added = result_schema(type(detector), detector.suffix)
    refuse_taken_names(schema, added)

    def append_results(table: pl.DataFrame) -> pl.DataFrame:
        return table.hstack(judge(table, detector, selection))

    if isinstance(frame, pl.DataFrame):
        return append_results(frame)
    # A filter or slice that ran first would change what the remaining rows are compared with.
    return frame.map_batches(
        append_results,
        schema={**schema, **added},
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
        streamable=False,
    )


def on_expression(features: pl.Expr, detector: RowDetector) -> pl.Expr:
    if detector.features is not None:
        raise OptionError(
            "An expression is its own features: "
            f"write pl.col('amount', 'items').outliers.{detector.name}()."
        )
    # Inside a struct, the columns are scored together instead of one at a time.
    parts = {"features": pl.struct(features)}
    if keys := as_list(detector.group_by):
        parts["keys"] = pl.struct(keys)

    def judge_struct(packed: pl.Series) -> pl.Series:
        from polars_outliers.table.rows import judge, plan

        columns = {part: packed.struct.field(part).struct.unnest() for part in parts}
        table = pl.DataFrame({column.name: column for part in columns.values() for column in part})
        named = replace(
            detector,
            features=columns["features"].columns,
            group_by=columns["keys"].columns if keys else None,
        )
        return judge(table, named, plan(table.schema, named)).to_struct()

    result = pl.Struct(result_schema(type(detector), detector.suffix))
    packed = pl.struct(**parts)  # type: ignore[call-overload]
    return packed.map_batches(judge_struct, return_dtype=result).alias("outliers" + detector.suffix)
