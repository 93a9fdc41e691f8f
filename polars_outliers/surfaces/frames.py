"""Apply a method to a DataFrame, a LazyFrame or an expression."""

from typing import TypeVar

import polars as pl

from polars_outliers.bound import Fitted, Scope, added_columns, naming
from polars_outliers.columns.names import as_list, by_name
from polars_outliers.columns.results import refuse_taken_names
from polars_outliers.errors import OptionError
from polars_outliers.methods import bind
from polars_outliers.options import Method

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def is_spark(frame: object) -> bool:
    return type(frame).__module__.startswith("pyspark.sql.") and hasattr(frame, "mapInArrow")


def require_frame(frame: object, caller: str) -> None:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise OptionError(
            f"{caller} takes a Polars DataFrame or LazyFrame, but got "
            f"{type(frame).__module__}.{type(frame).__name__}. Convert it with pl.DataFrame(...)."
        )


def on_frame(frame: Frame, method: Method, fitted: Fitted | None = None) -> Frame:
    if is_spark(frame):
        from polars_outliers.surfaces.spark import on_spark

        return on_spark(frame, method, fitted)
    require_frame(frame, "score" if fitted else method.name)
    bound = bind(method, frame.collect_schema(), fitted)
    refuse_taken_names(bound.carried, bound.added)

    def append_results(table: pl.DataFrame) -> pl.DataFrame:
        return table.hstack(bound.run(table))

    if isinstance(frame, pl.DataFrame):
        return append_results(frame) if method.per_row else bound.run(frame)
    if not method.per_row:
        return pl.defer(lambda: bound.run(frame), schema=bound.result_schema)
    # A filter or slice that ran first would change what the remaining rows are compared with.
    return frame.map_batches(
        append_results,
        schema=bound.result_schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
        streamable=bound.scope is Scope.ROW,
    )


def on_expression(columns: pl.Expr, method: Method, fitted: Fitted | None = None) -> pl.Expr:
    if not fitted and getattr(method, method.subject) is not None:
        raise OptionError(
            f"An expression is its own {method.subject}: "
            f"write pl.col('amount', 'items').outliers.{method.name}(...)."
        )
    if not (method := method.for_each_row()).per_row:
        raise OptionError(f"{method.name} returns a table, so call it on a frame.")
    # Inside a struct, the columns are scored together instead of one at a time.
    parts = {method.subject: pl.struct(columns)}
    for option in method.column_options:
        if option not in parts and (named := as_list(getattr(method, option))):
            parts[option] = pl.struct(by_name(c) if isinstance(c, str) else c for c in named)

    def score_struct(packed: pl.Series) -> pl.Series:
        frames = {option: packed.struct.field(option).struct.unnest() for option in parts}
        table = pl.DataFrame({column.name: column for part in frames.values() for column in part})
        names = {} if fitted else {option: part.columns for option, part in frames.items()}
        return bind(naming(method, names), table.schema, fitted).run(table).to_struct()

    time_type = None
    if time := method.timing.get("time"):
        zone = method.timing["time_zone"]
        time_type = pl.dtype_of(by_name(time).dt.convert_time_zone(zone) if zone else by_name(time))
    packed: pl.Expr = pl.struct(**parts)  # type: ignore[call-overload]
    result = packed.map_batches(
        score_struct, pl.struct_with_fields(added_columns(method, time_type))
    )
    return result.alias("outliers" + method.suffix)
