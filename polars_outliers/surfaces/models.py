"""Fit a model on a frame, and score frames and expressions with it."""

from dataclasses import replace
from datetime import date
from os import PathLike
from typing import Any, cast

import polars as pl

from polars_outliers.detectors import make_detector
from polars_outliers.detectors.base import Columns, Detector, RowDetector, require
from polars_outliers.errors import OptionError
from polars_outliers.models.model import Model, load
from polars_outliers.surfaces.frames import Frame, is_spark, on_frame, require_frame
from polars_outliers.windows.collective.options import Collective, Output

ModelSource = Model | str | PathLike[str]


def fit(
    frame: pl.DataFrame | pl.LazyFrame, method: str, features: Columns | None = None, **options: Any
) -> Model:
    """Fit any method, with its options, for later rows. `features` is collective's `value`."""
    detector = make_detector(method, features, **options)
    if is_spark(frame):
        from polars_outliers.surfaces.spark import SparkParts

        parts: Any = SparkParts(cast(Any, frame), detector)
        return fit_detector(
            parts if isinstance(detector, Collective) else parts.collect(), detector
        )
    require_frame(frame, "fit")
    return fit_detector(frame, detector)


def fit_detector(frame: pl.DataFrame | pl.LazyFrame, detector: Detector) -> Model:
    if isinstance(detector, Collective):
        from polars_outliers.windows.collective.fitted import fit_windows
        from polars_outliers.windows.collective.plan import make_plan

        return Model(fit_windows(frame, make_plan(frame.collect_schema(), detector)))
    from polars_outliers.rows import table as rows

    assert isinstance(detector, RowDetector)
    selection = rows.plan(frame.collect_schema(), detector)
    return Model(rows.fit(rows.read(frame, selection), detector, selection))


def score(
    frame: Frame,
    model: ModelSource,
    *,
    suffix: str | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    output: Output | None = None,
) -> Frame:
    """Score a frame with a model, or with the path of a saved one. Columns are matched by name.

    `start`, `end` and `output` are for collective models.
    """
    return on_frame(frame, *scoring_call(model, suffix=suffix, start=start, end=end, output=output))


def known_text(model: Model | None) -> dict[str, pl.Series]:
    """By column, the keys and categories that a model holds as text."""
    if model is None:
        return {}
    fitted: Any = model.fitted
    if isinstance(fitted.detector, Collective):
        keys = () if fitted.known.keys is None else fitted.known.keys
        columns = dict(zip(cast(list[str], fitted.detector.group_by), keys, strict=False))
    else:
        columns = dict(zip(fitted.selection.keys, fitted.keys, strict=True))
        levels = (coding.levels for coding in fitted.codings)
        columns |= zip(fitted.selection.measured, levels, strict=True)
    return {name: text.drop_nulls() for name, text in columns.items() if text.dtype == pl.String}


def scoring_call(source: ModelSource, **options: Any) -> tuple[Detector, Model]:
    """The model, and its detector with the options that scoring may change."""
    require("model", source, isinstance(source, Model | str | PathLike), "a model or its path")
    model = source if isinstance(source, Model) else load(source)
    given = {name: value for name, value in options.items() if value is not None}
    allowed = ("suffix", "start", "end", "output") if model.method == "collective" else ("suffix",)
    if unknown := [name for name in given if name not in allowed]:
        raise OptionError(f"score takes no {unknown[0]} with a {model.method} model.")
    return replace(model.fitted.detector, **given), model
