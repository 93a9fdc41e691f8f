"""The columns that a row method reads, by their use."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from polars_outliers.columns.names import Schema, expand
from polars_outliers.columns.results import is_result
from polars_outliers.columns.roles import (
    INDICATOR,
    NUMBER_TEXT,
    Inferred,
    Role,
    infer_role,
    is_identifier,
    is_text,
    stated_roles,
    words,
)
from polars_outliers.columns.types import check_category_types, check_feature_types, check_key_types
from polars_outliers.detectors.base import RowDetector
from polars_outliers.errors import ColumnError, LimitError
from polars_outliers.runtime.calls import log


class Selection(NamedTuple):
    features: list[str]
    keys: list[str]
    context: list[str]  # `given` columns that are quantities
    categorical: list[str]  # and those that are categories
    # Of each feature. Until the values have been seen, it is None and defaults are only candidates.
    roles: Mapping[str, Role] | None = None

    @property
    def measured(self) -> list[str]:
        """Sorted, so that the order in which features are named cannot change a result."""
        return sorted(self.features) + self.context + self.categorical


def select_columns(schema: Schema, detector: RowDetector) -> Selection:
    """Choose and check the columns, without reading a row."""
    keys, stated = (
        expand(schema, detector.group_by, "group_by"),
        stated_roles(schema, detector.roles),
    )
    context, categorical = detector.context(schema, keys)
    taken = {*keys, *context, *categorical}
    named = (
        _candidates(schema, detector, stated) if detector.features is None else detector.features
    )
    features = [name for name in expand(schema, named, "features") if name not in taken]
    selection = Selection(features, keys, context, categorical)
    if (count := len(selection.measured)) > detector.most_columns:
        raise LimitError(
            f"{count:,} columns are past the limit of {detector.most_columns:,} for "
            f"{detector.name}. Name fewer."
        )
    _require_features(features, schema)
    texts = [name for name in features if is_text(schema[name])]
    for name in texts:
        if stated.get(name) in ("quantity", "time"):
            raise ColumnError(
                f"roles makes {name!r} a {stated[name]}, but it is text. Cast it first."
            )
    check_feature_types(schema, [name for name in features + context if name not in texts])
    check_category_types(schema, categorical)
    check_key_types(schema, keys)
    return selection


def settle(
    selection: Selection, detector: RowDetector, frame: pl.DataFrame, named: bool
) -> Selection:
    """Give the features their roles. Unless they were `named`, keep those that the method uses."""
    stated, used = detector.roles or {}, _used_roles(detector)
    found = {name: infer_role(frame[name], stated.get(name)) for name in selection.features}
    features = selection.features
    if not named:
        if detector.scale == "none":  # the textbook's geometry, in which 0 and 1 are numbers
            found |= {n: Inferred("quantity", "") for n in found if found[n].why == INDICATOR}
        features = [name for name in features if found[name].role in used]
        # A table of nothing but 0 and 1, or of one counter, is still about its numbers.
        features = features or [
            name
            for name in selection.features
            if frame[name].dtype.is_numeric() and name not in stated and not _is_id(name)
        ]
        _require_features(features, frame.schema)
    roles = {
        name: _role_of_feature(found[name].role, frame[name].dtype, detector) for name in features
    }
    if set(roles.values()) == {"time"}:
        roles = dict.fromkeys(roles, "quantity")
    return selection._replace(features=features, roles=roles)


def _role_of_feature(role: Role, dtype: pl.DataType, detector: RowDetector) -> Role:
    if is_text(dtype) or role == "category":
        return "category"
    return "time" if role == "time" and detector.judges_cells and dtype != pl.Time else "quantity"


def _used_roles(detector: RowDetector) -> tuple[Role, ...]:
    return ("quantity", "category", "time") if detector.judges_cells else ("quantity",)


def _candidates(schema: Schema, detector: RowDetector, stated: Mapping[str, Role]) -> list[str]:
    """The columns whose name and type allow them to be default features."""

    def fits(name: str, dtype: pl.DataType) -> bool:
        if name in stated or is_result(name):
            return stated.get(name) in _used_roles(detector)
        if dtype.is_numeric() or dtype == pl.Duration:
            return detector.judges_cells or not _is_id(name)
        return detector.judges_cells and (
            is_text(dtype) or dtype in (pl.Boolean, pl.Date, pl.Datetime)
        )

    return [name for name, dtype in schema.items() if fits(name, dtype)]


def _is_id(name: str) -> bool:
    return is_identifier(name) and "id" in words(name).split("_")


def _require_features(features: list[str], schema: Schema) -> None:
    if not features:
        found = ", ".join(f"{name!r} ({dtype})" for name, dtype in list(schema.items())[:30])
        raise ColumnError(
            "There are no features to judge. Name at least one column that is not in group_by; "
            f"identifiers count only when named. Found: {found or 'no columns'}."
        )


def warn_of_numbers_as_text(
    frame: pl.DataFrame, selection: Selection, detector: RowDetector
) -> None:
    used = {*selection.measured, *selection.keys, *(detector.roles or ())}
    texts = [column for column in frame if column.dtype == pl.String and column.name not in used]
    starts = (column.alias("").drop_nulls().head(5) for column in texts)
    likely = (
        c for c, start in zip(texts, starts, strict=True) if any(map(NUMBER_TEXT.match, start))
    )
    if names := [column.name for column in likely if infer_role(column).holds_numbers]:
        log.warning(
            f"{detector.name} leaves out {', '.join(map(repr, names))}: numbers kept as text. "
            "Cast them to judge them, or give them another role with roles."
        )
