"""The pandera schemas that input must pass, with their failures put in the user's terms."""

from collections.abc import Callable
from functools import lru_cache

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError

from polars_outliers.columns.names import Schema
from polars_outliers.columns.roles import is_text
from polars_outliers.errors import ColumnError
from polars_outliers.limits import LARGEST_VALUE, YEARS


def check_feature_types(schema: Schema, names: list[str]) -> None:
    for name in names:
        if not _has_type(dtype := schema[name], _is_feature):
            advice = "Use numeric, Boolean, temporal or text columns."
            raise ColumnError(f"Feature {name!r} has type {dtype}, which has no distance. {advice}")


def check_category_types(schema: Schema, names: list[str]) -> None:
    for name in names:
        if not _has_type(dtype := schema[name], _is_category):
            raise ColumnError(f"Column {name!r} has type {dtype}. Make it text to be a category.")


def check_key_types(schema: Schema, keys: list[str]) -> None:
    for name in keys:
        if not _has_type(schema[name], _is_key):
            raise ColumnError(f"group_by column {name!r} holds Python objects. Convert it to text.")


def check_time_type(name: str, dtype: pl.DataType) -> None:
    if not _has_type(dtype, _is_time):
        raise ColumnError(
            f"time column {name!r} has type {dtype}, but must be a Date or Datetime. "
            "Convert it first, with str.to_datetime or pl.from_epoch for example."
        )


def check_value_type(name: str, dtype: pl.DataType) -> None:
    if not _has_type(dtype, _is_value):
        raise ColumnError(
            f"value column {name!r} has type {dtype}, which has no distribution here. "
            "Use numbers, durations, categories, Booleans or the time column itself."
        )


def check_unscaled_values(features: list[pl.Series]) -> None:
    """Without scaling, a huge value would overflow when squared."""
    for column in features:
        if column.dtype == pl.Float64 and not _passes(_FITS_UNSCALED, column):
            raise ColumnError(
                f"Feature {column.name!r} has a value beyond {LARGEST_VALUE:g}, too large for "
                "scale='none'. Use scale='robust', or rescale the column."
            )


def _column_schema(check: Callable[[pa.PolarsData], object]) -> pa.DataFrameSchema:
    return pa.DataFrameSchema({"value": pa.Column(checks=pa.Check(check), nullable=True)})


def _is_feature(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Null)


def _is_category(dtype: pl.DataType) -> bool:
    return is_text(dtype) or _is_feature(dtype)


def _is_key(dtype: pl.DataType) -> bool:
    return not dtype.is_object()


def _is_time(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Date | pl.Datetime)


def _is_value(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or is_text(dtype) or dtype in (pl.Boolean, pl.Duration, pl.Null)


def _fits_unscaled(data: pa.PolarsData) -> pl.LazyFrame:
    value = pl.col("value")
    return data.lazyframe.select(~value.is_finite() | (value.abs() <= LARGEST_VALUE))


_IN_CALENDAR = _column_schema(
    lambda data: data.lazyframe.select(pl.col("value").is_between(*YEARS))
)
_FITS_UNSCALED = _column_schema(_fits_unscaled)


@lru_cache(maxsize=256)  # a validation takes milliseconds, and `.over` calls once per group
def _has_type(dtype: pl.DataType, accepts: Callable[[pl.DataType], bool]) -> bool:
    schema = _column_schema(lambda data: accepts(data.lazyframe.collect_schema()["value"]))
    return _passes(schema, pl.Series(dtype=dtype))


def _passes(schema: pa.DataFrameSchema, column: pl.Series) -> bool:
    # Settings that users choose for their own schemas must not switch these checks off.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(column.to_frame("value"))
        except SchemaError:
            return False
    return True
