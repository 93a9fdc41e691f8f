"""The `.outliers` namespace of DataFrames, LazyFrames and expressions."""

import functools
from collections.abc import Callable
from typing import Any

import polars as pl

from polars_outliers.bound import Fitted
from polars_outliers.methods import METHODS, VIEWS
from polars_outliers.models.model import Model
from polars_outliers.options import Columns, Method
from polars_outliers.surfaces import functions, models
from polars_outliers.surfaces.frames import on_expression, on_frame


@pl.api.register_dataframe_namespace("outliers")
@pl.api.register_lazyframe_namespace("outliers")
@pl.api.register_expr_namespace("outliers")
class Outliers:
    """Every method. Frames gain the result columns; an expression gives a struct."""

    def __init__(self, subject: Any) -> None:
        self._subject = subject

    def fit(self, method: str, features: Columns | None = None, **options: Any) -> Model:
        """See `polars_outliers.fit`."""
        return models.fit(self._subject, method, features, **options)

    def score(self, model: models.ModelSource, **options: Any) -> Any:
        """See `polars_outliers.score`."""
        return self._apply(*models.scoring_call(model, **options))

    def _apply(self, method: Method, fitted: Fitted | None = None) -> Any:
        apply = on_expression if isinstance(self._subject, pl.Expr) else on_frame
        return apply(self._subject, method, fitted)


def _namespace_method(method: type[Method]) -> Callable[..., Any]:
    @functools.wraps(getattr(functions, method.name))
    def call(self: Outliers, /, *args: Any, **kwargs: Any) -> Any:
        return self._apply(*models.method_call(method, *args, **kwargs))

    return call


for _name, _method in (METHODS | VIEWS).items():
    setattr(Outliers, _name, _namespace_method(_method))
