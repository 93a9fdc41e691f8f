"""The pandera schemas that input must pass, with their failures put in the user's terms."""

from collections.abc import Callable
from functools import lru_cache

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError

from polars_outliers.errors import ColumnError
from polars_outliers.limits import LARGEST_VALUE
from polars_outliers.table.columns import Schema, Selection

_TEXT = (pl.String, pl.Categorical, pl.Enum)


def check_types(schema: Schema, selection: Selection) -> None:
    for name in selection.features:
        if not _is_feature_type(dtype := schema[name]):
            advice = "Use numeric, Boolean or temporal columns."
            if isinstance(dtype, _TEXT):
                advice = (
                    "Cast it if it holds numbers. To judge rows within each of its values, "
                    "pass it as group_by (or as given, to the conditional method)."
                )
            raise ColumnError(f"Feature {name!r} has type {dtype}, which has no distance. {advice}")
    for name in selection.keys:
        if schema[name].is_object():
            raise ColumnError(f"group_by column {name!r} holds Python objects. Convert it to text.")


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


def _has_distances(data: pa.PolarsData) -> bool:
    dtype = data.lazyframe.collect_schema()["value"]
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Null)


def _fits_unscaled(data: pa.PolarsData) -> pl.LazyFrame:
    value = pl.col("value")
    return data.lazyframe.select(~value.is_finite() | (value.abs() <= LARGEST_VALUE))


_FEATURE_TYPE = _column_schema(_has_distances)
_FITS_UNSCALED = _column_schema(_fits_unscaled)


@lru_cache(maxsize=256)  # a validation takes milliseconds, and `.over` calls once per group
def _is_feature_type(dtype: pl.DataType) -> bool:
    return _passes(_FEATURE_TYPE, pl.Series(dtype=dtype))


def _passes(schema: pa.DataFrameSchema, column: pl.Series) -> bool:
    # Settings that users choose for their own schemas must not switch these checks off.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(column.to_frame("value"))
        except SchemaError:
            return False
    return True
