"""The `.outliers` namespace of DataFrames, LazyFrames and expressions."""

from collections.abc import Callable
from typing import Any

import polars as pl

from polars_outliers.detectors import DETECTORS
from polars_outliers.detectors.base import Columns, Detector
from polars_outliers.models.model import Model
from polars_outliers.surfaces import models
from polars_outliers.surfaces.frames import on_expression, on_frame
from polars_outliers.surfaces.functions import describe


@pl.api.register_dataframe_namespace("outliers")
@pl.api.register_lazyframe_namespace("outliers")
@pl.api.register_expr_namespace("outliers")
class Outliers:
    """One method per detector. Frames gain the result columns; an expression gives a struct."""

    def __init__(self, subject: Any) -> None:
        self._subject = subject

    def fit(self, method: str, features: Columns | None = None, **options: Any) -> Model:
        """See `polars_outliers.fit`."""
        return models.fit(self._subject, method, features, **options)

    def score(self, model: models.ModelSource, **options: Any) -> Any:
        """See `polars_outliers.score`."""
        return self._apply(*models.scoring_call(model, **options))

    def _apply(self, detector: Detector, model: Model | None = None) -> Any:
        apply = on_expression if isinstance(self._subject, pl.Expr) else on_frame
        return apply(self._subject, detector, model)


def _method(detector: type[Detector]) -> Callable[..., Any]:
    def method(self: Outliers, /, *args: Any, **kwargs: Any) -> Any:
        return self._apply(detector.from_options(*args, **kwargs))

    describe(method, detector, "self")
    return method


for _detector in DETECTORS:
    setattr(Outliers, _detector.name, _method(_detector))
