"""Fit a model on a frame, and score frames and expressions with it."""

from dataclasses import fields, replace
from datetime import date
from os import PathLike
from typing import Any

import polars as pl

from polars_outliers.bound import Fitted
from polars_outliers.errors import OptionError
from polars_outliers.methods import bind, make_method
from polars_outliers.models.model import Model, load
from polars_outliers.options import Columns, Method, require
from polars_outliers.surfaces.frames import Frame, is_spark, on_frame, require_frame
from polars_outliers.windows.options import Direction, Spans

ModelSource = Model | str | PathLike[str]


def fit(
    frame: pl.DataFrame | pl.LazyFrame, method: str, features: Columns | None = None, **options: Any
) -> Model:
    """Learn what is normal from a table, to score later rows with.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        method: A method's name, such as "knmod".
        features: The columns to judge; `value`, for `collective`.
        options: The method's other options.

    Example:
        >>> po.fit(payments, "knmod", ["amount", "items"], group_by="merchant")
        Model('knmod', features=['amount', 'items'])
    """
    chosen = make_method(method, features, **options)
    if is_spark(frame):
        from polars_outliers.surfaces.spark import SparkParts

        parts = SparkParts(frame, chosen)
        return Model(parts.bound.fit(parts))
    require_frame(frame, "fit")
    return Model(bind(chosen, frame.collect_schema()).fit(frame))


def score(
    frame: Frame,
    model: ModelSource,
    *,
    suffix: str | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    output: str | None = None,
    direction: Direction | None = None,
    min_change: float | None = None,
    exclude: Spans = None,
    holidays: str | None = None,
) -> Frame:
    """Judge a table against a model. Columns are matched by name.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        model: A model, or the path of a saved one.
        suffix: Appended to the names of the result columns.
        start: For a collective model, when the data should begin.
        end: For a collective model, when the data should end.
        output: For a collective model, "windows" or "rows".
        direction: For a collective model, the side on which a row count is flagged.
        min_change: For a collective model, a relative change in a row count too small to matter.
        exclude: For a collective model, dates and [first, last] pairs that are not judged.
        holidays: For a collective model, a country code such as "GB".

    Example:
        >>> model = po.fit(payments.head(15_000), "knmod")
        >>> po.score(payments.tail(5_000), model).height
        5000
    """
    method, fitted = scoring_call(
        model, suffix=suffix, start=start, end=end, output=output, direction=direction,
        min_change=min_change, exclude=exclude, holidays=holidays,
    )  # fmt: skip
    return on_frame(frame, method, fitted)


def scoring_call(source: ModelSource, **options: Any) -> tuple[Method, Fitted]:
    """A model's method, with the options that scoring may change, and what it learned."""
    require("model", source, isinstance(source, Model | str | PathLike), "a model or its path")
    fitted = (source if isinstance(source, Model) else load(source)).fitted
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := [name for name in given if name not in fitted.method.scoring_options]:
        raise OptionError(f"score takes no {unknown[0]} with a {fitted.method.name} model.")
    return replace(fitted.method, **given), fitted


def method_call(kind: type[Method], *columns: Any, **options: Any) -> tuple[Method, Fitted | None]:
    """The method that a call describes, and the model if the call gives one in place of options."""
    if columns and isinstance(columns[0], Model) and hasattr(kind, "model"):
        options["model"], columns = columns[0], columns[1:]
    method = kind.from_options(*columns, **options)
    if getattr(method, "model", None) is None:
        return method, None
    own, fitted = scoring_call(options["model"])
    if own.name != "detect":
        raise OptionError(f"{method.name} takes a detect model, but this one is of {own.name}.")
    learned = {
        field.name: getattr(own, field.name) for field in fields(own) if field.name != "suffix"
    }
    if clashes := [
        name for name in learned if repr(getattr(method, name)) != repr(getattr(kind, name))
    ]:
        raise OptionError(f"The model sets {clashes[0]}. Leave it out.")
    return replace(method.with_defaults("model"), **learned), fitted
