"""Every method by name, and the one door to them all."""

from typing import Any

from polars_outliers.bound import Bound, Fitted
from polars_outliers.columns.names import Schema
from polars_outliers.detectors.classic import Cof, Inflo, Knn, Lof
from polars_outliers.detectors.conditional import Conditional
from polars_outliers.detectors.detect import Cells, Clean, Detect
from polars_outliers.detectors.knmod import Knmod
from polars_outliers.detectors.ospca import Ospca
from polars_outliers.errors import OptionError, suggest
from polars_outliers.options import Columns, Method
from polars_outliers.windows.collective.options import Collective
from polars_outliers.windows.monitor import Monitor
from polars_outliers.windows.series import Series

ROW_METHODS = (Knmod, Lof, Knn, Inflo, Cof, Ospca, Conditional, Detect)
WITH_MODELS = (*ROW_METHODS, Collective)
METHODS: dict[str, type[Method]] = {
    method.name: method for method in (*WITH_MODELS, Series, Monitor)
}
# Other forms of `detect`'s result. They take its options or its model, and are not fitted.
VIEWS: dict[str, type[Method]] = {view.name: view for view in (Cells, Clean)}


def bind(method: Method, schema: Schema, fitted: Fitted | None = None) -> Bound:
    """Resolve and check the method's columns, without reading a row. With `fitted`, it scores."""
    return pipeline(method)(method, schema, fitted)


def pipeline(method: Method) -> Any:
    """The method's `Bound` class. It is imported late, since numba and pandera are slow to load."""
    if isinstance(method, Collective):
        from polars_outliers.windows.collective.bound import BoundCollective

        return BoundCollective
    if isinstance(method, Series):
        from polars_outliers.windows.series.bound import BoundSeries

        return BoundSeries
    if isinstance(method, Monitor):
        from polars_outliers.windows.monitor.bound import BoundMonitor

        return BoundMonitor
    if isinstance(method, Cells):
        from polars_outliers.rows.bound_cells import BoundCells, BoundClean

        return BoundClean if isinstance(method, Clean) else BoundCells
    from polars_outliers.rows.bound import BoundRows

    return BoundRows


def find_method(name: str) -> type[Method]:
    if not isinstance(name, str) or name not in METHODS:
        raise OptionError(f"There is no method {name!r}. {suggest(str(name), METHODS, 'methods')}")
    return METHODS[name]


def make_method(name: str, features: Columns | None, /, **options: Any) -> Method:
    """`features` is collective's `value`."""
    return find_method(name).from_options(*([] if features is None else [features]), **options)
