"""Apply a detector to a DataFrame, a LazyFrame or an expression.

The table layer is imported on first use, since numba and pandera are slow to load.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

import polars as pl

from polars_outliers.columns.names import (
    Schema,
    as_list,
    by_name,
    refuse_taken_names,
    result_schema,
    window_schema,
)
from polars_outliers.detectors.base import Detector, RowDetector
from polars_outliers.errors import OptionError
from polars_outliers.models.model import Model
from polars_outliers.windows.collective.options import Collective

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


class Scorer(NamedTuple):
    """A call whose columns have been checked."""

    added: Schema
    run: Callable[[pl.DataFrame], pl.DataFrame]  # returns the added columns, row for row


def prepare(schema: Schema, detector: Detector, model: Model | None) -> Scorer:
    fitted: Any = model.fitted if model else None
    if isinstance(detector, Collective):
        from polars_outliers.windows.collective.plan import make_plan
        from polars_outliers.windows.collective.results import for_rows

        window_plan = make_plan(schema, detector)
        return Scorer(window_plan.added, lambda table: for_rows(table, window_plan, fitted))

    from polars_outliers.rows import table as rows

    assert isinstance(detector, RowDetector)
    selection = rows.plan(schema, detector)
    added = result_schema(type(detector), detector.suffix)
    if model:
        return Scorer(added, lambda table: rows.score(table, fitted).to_frame(detector.suffix))
    return Scorer(
        added, lambda table: rows.judge(table, detector, selection).to_frame(detector.suffix)
    )


def is_spark(frame: object) -> bool:
    return type(frame).__module__.startswith("pyspark.sql.") and hasattr(frame, "mapInArrow")


def is_known_zone(zone: str | None) -> bool:
    try:
        pl.Series(dtype=pl.Int64).cast(pl.Datetime("us", zone))
    except pl.exceptions.ComputeError:
        return False
    return True


def require_frame(frame: object, caller: str) -> None:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise OptionError(
            f"{caller} takes a Polars DataFrame or LazyFrame, but got "
            f"{type(frame).__module__}.{type(frame).__name__}. Convert it with pl.DataFrame(...)."
        )


def on_frame(frame: Frame, detector: Detector, model: Model | None = None) -> Frame:
    if is_spark(frame):
        from polars_outliers.surfaces.spark import on_spark

        return cast(Frame, on_spark(cast(Any, frame), detector, model))
    require_frame(frame, "score" if model else detector.name)
    if isinstance(detector, Collective) and detector.output == "windows":
        return _by_window(frame, detector, model)
    schema = frame.collect_schema()
    scorer = prepare(schema, detector, model)
    refuse_taken_names(schema, scorer.added)

    def append_results(table: pl.DataFrame) -> pl.DataFrame:
        return table.hstack(scorer.run(table))

    if isinstance(frame, pl.DataFrame):
        return append_results(frame)
    # A filter or slice that ran first would change what the remaining rows are compared with.
    return frame.map_batches(
        append_results,
        schema={**schema, **scorer.added},
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
        streamable=model is not None and isinstance(detector, RowDetector),
    )


def _by_window(frame: Frame, detector: Collective, model: Model | None) -> Frame:
    from polars_outliers.windows.collective.plan import make_plan
    from polars_outliers.windows.collective.results import for_windows

    schema = frame.collect_schema()
    plan = make_plan(schema, detector)
    fitted: Any = model.fitted if model else None
    refuse_taken_names(plan.keys, plan.added)
    if isinstance(frame, pl.DataFrame):
        return for_windows(frame, plan, fitted)
    keys = {name: schema[name] for name in plan.keys}
    return pl.defer(lambda: for_windows(frame, plan, fitted), schema=keys | plan.added)


def on_expression(columns: pl.Expr, detector: Detector, model: Model | None = None) -> pl.Expr:
    if not model and getattr(detector, detector.subject) is not None:
        raise OptionError(
            f"An expression is its own {detector.subject}: "
            f"write pl.col('amount', 'items').outliers.{detector.name}(...)."
        )
    # Inside a struct, the columns are scored together instead of one at a time.
    parts = {detector.subject: pl.struct(columns)}
    for option in detector.column_options:
        if option not in parts and (named := as_list(getattr(detector, option))):
            parts[option] = pl.struct(by_name(c) if isinstance(c, str) else c for c in named)

    def judge_struct(packed: pl.Series) -> pl.Series:
        frames = {option: packed.struct.field(option).struct.unnest() for option in parts}
        table = pl.DataFrame({column.name: column for part in frames.values() for column in part})
        names: dict[str, Any] = {
            option: part.columns for option, part in frames.items() if option != "time"
        }
        return (
            prepare(table.schema, detector if model else replace(detector, **names), model)
            .run(table)
            .to_struct()
        )

    packed: pl.Expr = pl.struct(**parts)  # type: ignore[call-overload]
    result = packed.map_batches(judge_struct, return_dtype=_struct_type(detector))
    return result.alias("outliers" + detector.suffix)


def _struct_type(detector: Detector) -> pl.Struct | pl.DataTypeExpr:
    if isinstance(detector, RowDetector):
        return pl.Struct(result_schema(type(detector), detector.suffix))
    assert isinstance(detector, Collective)
    fields: dict[str, pl.DataType | pl.DataTypeExpr] = dict(window_schema(None, detector.suffix))
    if detector.time is None:
        return pl.struct_with_fields(fields)
    time = by_name(detector.time)
    start = time.dt.convert_time_zone(detector.time_zone) if detector.time_zone else time
    return pl.struct_with_fields({"window_start" + detector.suffix: pl.dtype_of(start), **fields})
