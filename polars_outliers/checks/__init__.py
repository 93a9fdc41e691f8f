"""Data-quality checks. pandera is imported on first use."""

from typing import TYPE_CHECKING, Any

import polars as pl

from polars_outliers.checks.rule import make_rule
from polars_outliers.options import Columns, require
from polars_outliers.surfaces.frames import Frame, require_frame
from polars_outliers.surfaces.models import ModelSource

if TYPE_CHECKING:
    import pandera.polars as pa

__all__ = ["no_outliers", "validate"]


def no_outliers(
    method: ModelSource,
    features: Columns | None = None,
    *,
    max_share: float | None = None,
    max_count: int | None = None,
    max_unjudged_share: float = 0.1,
    raise_warning: bool = False,
    **options: Any,
) -> "pa.Check":
    """A pandera check that fails when more rows are flagged than the tolerance allows.

    Put it in a schema's `checks`, or assign it to a name in the body of a `DataFrameModel`.

    Args:
        method: A method's name, or a model or its path.
        features: The columns to judge. A model knows its own.
        max_share: The largest share of the judged rows (for `collective`, windows) to tolerate.
        max_count: The largest number to tolerate. Give this or `max_share`, except for `monitor`
            and `series`.
        max_unjudged_share: With more left unjudged, the check fails as "not evaluated".
        raise_warning: Warn instead of failing, as in any pandera check.
        options: The method's options, except `contamination`.

    Example:
        >>> import pandera.polars as pa
        >>> check = po.checks.no_outliers("knmod", ["amount", "items"], max_share=0.01)
        >>> checked = pa.DataFrameSchema(checks=check).validate(payments)
    """
    from polars_outliers.checks.pandera_check import OutlierCheck

    tolerances = {"max_share": max_share, "max_count": max_count}
    rule = make_rule(
        method, features, max_unjudged_share=max_unjudged_share, **tolerances, **options
    )
    return OutlierCheck(rule, raise_warning)


def validate(
    schema: "pa.DataFrameSchema | type[pa.DataFrameModel]", frame: Frame, **options: Any
) -> Frame:
    """`schema.validate(frame, **options)`, but with the data checks run on a LazyFrame too.

    Args:
        schema: A pandera schema or model.
        frame: A Polars DataFrame or LazyFrame.
        options: Those of pandera's `validate`.

    Example:
        >>> import pandera.polars as pa
        >>> check = po.checks.no_outliers("knmod", ["amount", "items"], max_share=0.01)
        >>> checked = po.checks.validate(pa.DataFrameSchema(checks=check), payments.lazy())
    """
    from pandera.config import ValidationDepth, config_context

    require_frame(frame, "validate")
    require("schema", schema, hasattr(schema, "validate"), "a pandera schema or model")
    built: Any = schema.to_schema() if isinstance(schema, type) else schema
    parts = [built, *getattr(built, "columns", {}).values()]
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        if isinstance(frame, pl.LazyFrame) and any(part.drop_invalid_rows for part in parts):
            # pandera drops rows by position, and a query may give them in another order next time.
            return schema.validate(frame.collect(), **options).lazy()
        return schema.validate(frame, **options)
