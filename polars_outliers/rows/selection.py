"""The columns that a row method reads, by their use."""

from typing import NamedTuple

from polars_outliers.columns.names import Schema, expand
from polars_outliers.columns.roles import quantities
from polars_outliers.columns.types import check_category_types, check_feature_types, check_key_types
from polars_outliers.detectors.base import RowDetector
from polars_outliers.errors import ColumnError, LimitError


class Selection(NamedTuple):
    features: list[str]
    keys: list[str]
    context: list[str]  # `given` columns that are quantities
    categorical: list[str]  # and those that are categories

    @property
    def measured(self) -> list[str]:
        """Sorted, so that the order in which features are named cannot change a result."""
        return sorted(self.features) + self.context + self.categorical


def select_columns(schema: Schema, detector: RowDetector) -> Selection:
    """Choose and check the columns, without reading a row."""
    keys = expand(schema, detector.group_by, "group_by")
    context, categorical = detector.context(schema, keys)
    taken = {*keys, *context, *categorical}
    named = quantities(schema) if detector.features is None else detector.features
    features = [name for name in expand(schema, named, "features") if name not in taken]
    selection = Selection(features, keys, context, categorical)
    if (count := len(selection.measured)) > detector.most_columns:
        raise LimitError(
            f"{count:,} columns are past the limit of {detector.most_columns:,} for "
            f"{detector.name}. Name fewer."
        )
    if not features:
        found = ", ".join(f"{name!r} ({dtype})" for name, dtype in list(schema.items())[:30])
        raise ColumnError(
            "There are no features to judge. Name at least one numeric column that is not in "
            f"group_by; identifiers count only when named. Found: {found or 'no columns'}."
        )
    check_feature_types(schema, features + context)
    check_category_types(schema, categorical)
    check_key_types(schema, keys)
    return selection
