"""Which columns a call reads, and which it adds."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_outliers.detectors.base import Columns, RowDetector
from polars_outliers.detectors.conditional import Conditional
from polars_outliers.errors import ColumnError, LimitError, OptionError, suggest
from polars_outliers.limits import MAX_CONDITIONAL_COLUMNS, MAX_FEATURES

Schema = Mapping[str, pl.DataType]

VERDICT = {
    "outlier_score": pl.Float64(),
    "is_outlier": pl.Boolean(),
    "outlier_reason": pl.String(),
}
_CLUSTER = {"outlier_cluster": pl.UInt32(), "outlier_cluster_size": pl.UInt32()}
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=Id$)")
# What Polars, pandas and spreadsheets call a row number.
_ROW_NUMBER = re.compile(r"index|idx|row_?(nr|num|number|id)|unnamed: 0|__index_level_\d+__|")


class Selection(NamedTuple):
    features: list[str]
    keys: list[str]
    context: list[str]  # `given` columns that are quantities
    categorical: list[str]  # and those that are categories

    @property
    def measured(self) -> list[str]:
        """Sorted, so that the order in which features are named cannot change a result."""
        return sorted(self.features) + self.context + self.categorical


def result_schema(detector: type[RowDetector], suffix: str = "") -> dict[str, pl.DataType]:
    columns = VERDICT | dict.fromkeys(detector.extra_columns, pl.Float64())
    columns |= _CLUSTER if detector.finds_clusters else {}
    return {name + suffix: dtype for name, dtype in columns.items()}


def window_schema(start_type: pl.DataType | None, suffix: str = "") -> dict[str, pl.DataType]:
    start = {} if start_type is None else {"window_start": start_type}
    columns = start | {"n_rows": pl.UInt32()} | VERDICT
    return {name + suffix: dtype for name, dtype in columns.items()}


def by_name(name: str) -> pl.Expr:
    return cs.by_name(name).as_expr()  # pl.col would read some names as patterns


def default_features(
    frame: pl.DataFrame | pl.LazyFrame,
    *,
    group_by: Columns | None = None,
    given: Columns | None = None,
) -> list[str]:
    """The columns that a detector uses when none are named.

    These are the integer, float and decimal columns, except keys, context, earlier outlier
    results and identifiers such as `id`, `index`, `order_id` or `customerId`.
    """
    schema = frame.collect_schema()
    return _default_features(
        schema, expand(schema, group_by, "group_by") + expand(schema, given, "given")
    )


def select_columns(schema: Schema, detector: RowDetector) -> Selection:
    keys = expand(schema, detector.group_by, "group_by")
    context, categorical = (
        _split_given(schema, detector, keys) if isinstance(detector, Conditional) else ([], [])
    )
    taken = keys + context + categorical
    if detector.features is None:
        features = _default_features(schema, taken)
    else:
        features = [
            name for name in expand(schema, detector.features, "features") if name not in taken
        ]
    if (
        isinstance(detector, Conditional)
        and len(taken + features) - len(keys) > MAX_CONDITIONAL_COLUMNS
    ):
        raise LimitError(
            f"conditional takes at most {MAX_CONDITIONAL_COLUMNS} features and given columns."
        )
    if not features:
        found = ", ".join(f"{name!r} ({dtype})" for name, dtype in list(schema.items())[:30])
        raise ColumnError(
            "There are no features to judge. Name at least one numeric column that is not in "
            f"group_by; identifiers count only when named. Found: {found or 'no columns'}."
        )
    if len(features) > MAX_FEATURES:
        raise LimitError(
            f"{len(features):,} features are past the limit of {MAX_FEATURES:,}. Name fewer."
        )
    return Selection(features, keys, context, categorical)


def _split_given(
    schema: Schema, detector: Conditional, keys: list[str]
) -> tuple[list[str], list[str]]:
    codes = expand(schema, detector.categorical, "categorical")
    given = sorted({*expand(schema, detector.given, "given"), *codes} - set(keys))
    if not given:
        raise OptionError("conditional needs the context, as in given=['category', 'hour'].")
    codes += [
        name
        for name in given
        if isinstance(schema[name], pl.String | pl.Categorical | pl.Enum | pl.Boolean)
    ]
    return [name for name in given if name not in codes], [name for name in given if name in codes]


def refuse_taken_names(taken: Iterable[str], wanted: Iterable[str]) -> None:
    if clashes := sorted(set(taken) & set(wanted)):
        raise ColumnError(
            f"The table already has a column {clashes[0]!r}. "
            "Drop it, or set suffix (such as '_2') to rename the new columns."
        )


def expand(schema: Schema, columns: Columns | None, option: str) -> list[str]:
    """The names that `columns` stands for, each once."""
    names: list[str] = []
    for column in as_list(columns):
        if isinstance(column, str):
            names.append(column)
        elif isinstance(column, pl.Expr) and column.meta.is_column_selection():
            names.extend(_expand_selector(schema, column, option))
        else:
            raise OptionError(
                f"{option} takes column names or selectors, but it has {column!r}. "
                "Add a computed column to the table first."
            )
    for name in names:
        if name not in schema:
            advice = suggest(name, schema, "columns")
            raise ColumnError(f"{option} names {name!r}, which the table does not have. {advice}")
    return list(dict.fromkeys(names))


def as_list(columns: Columns | None) -> list[str | pl.Expr]:
    if columns is None:
        return []
    if isinstance(columns, str | pl.Expr) or not isinstance(columns, Iterable):
        return [columns]
    return list(columns)


def _expand_selector(schema: Schema, selector: pl.Expr, option: str) -> Iterable[str]:
    try:
        return cs.expand_selector(schema, selector, strict=False)
    except pl.exceptions.ColumnNotFoundError:
        advice = suggest("", schema, "columns")
        raise ColumnError(
            f"{option} has {selector}, which names a column that the table does not have. {advice}"
        ) from None


def _default_features(schema: Schema, keys: list[str]) -> list[str]:
    return [
        name
        for name, dtype in schema.items()
        if dtype.is_numeric()
        and name not in keys
        and not is_result(name)
        and not is_identifier(name)
    ]


def is_result(name: str) -> bool:
    """Whether a detector added the column, with or without a suffix."""
    return name.startswith((*VERDICT, *_CLUSTER, "outlier_angle"))


def is_identifier(name: str) -> bool:
    words = [word.lower() for word in _WORD_BREAK.split(name) if word]
    return "id" in words[:1] + words[-1:] or bool(_ROW_NUMBER.fullmatch(name.lower()))
