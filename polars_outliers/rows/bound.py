"""A row method bound to a schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, Self

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Fitted, Judgement, Scope, Source, naming
from polars_outliers.columns.names import Schema
from polars_outliers.detectors.base import RowDetector, StreamingDetector
from polars_outliers.errors import OptionError
from polars_outliers.rows import verdicts
from polars_outliers.rows.fitted import FittedRows, restore
from polars_outliers.rows.run import Run, fit
from polars_outliers.rows.selection import (
    Selection,
    select_columns,
    settle,
    warn_of_numbers_as_text,
)
from polars_outliers.rows.table import Table
from polars_outliers.runtime.calls import calling


class BoundRows(Bound):
    unit = "row"
    restore = staticmethod(restore)

    def __init__(self, method: RowDetector, schema: Schema, fitted: FittedRows | None) -> None:
        selection = select_columns(schema, method)
        self.selection = fitted.selection if fitted else selection
        self.scope = Scope.ROW if fitted else Scope.GROUP
        self._named = method.features is not None
        self._whole: pl.DataFrame | None = None
        super().__init__(method, schema, fitted, _by_option(method, self.selection))

    def settled(self, sample: pl.DataFrame) -> Self:
        if self.selection.roles is not None:
            return self
        bound = copy(self)
        bound.selection = settle(self.selection, self.method, sample, self._named)
        bound.columns, bound._whole = _by_option(self.method, bound.selection), sample
        used = {*self.keys, *bound.selection.measured}
        bound.reads = [name for name in self.reads if name in used]
        bound.method = naming(self.method, bound.columns)
        return bound

    def run(self, source: Source) -> pl.DataFrame:
        return self.ranked(source)[0]

    def ranked(self, source: Source) -> tuple[pl.DataFrame, Any]:
        with self._running(source) as done:
            return done.explained().to_frame(self.added), done.results.relative

    def judge(self, rows: pl.LazyFrame) -> Judgement:
        with self._running(table := rows.collect()) as done:
            results = done.explained()
        return Judgement(table.with_columns(results.to_frame(self.added)), results.cuts)

    def fit(self, source: Source) -> Fitted:
        if self.method.top:
            raise OptionError(
                "A model judges each row on its own, so it takes no top. Use threshold."
            )
        frame = self.read(source)
        with self._calling(frame):
            bound = self._settled_aloud(frame)
            # The model's roles are settled, and its columns are the only ones that it needs.
            return fit(frame, bound.method.with_defaults("roles"), bound.selection)

    def update(self, source: Source) -> Fitted:
        """Learn from the rows that the model does not flag."""
        if not isinstance(self.method, StreamingDetector):
            return super().update(source)
        frame, baseline = self.read(source), self.fitted.baseline
        with self._calling(frame):
            table = Table(frame, self.method, self.selection, self.fitted)
            if not len(table.usable.rows):
                return self.fitted
            scores = verdicts.apply(self.method, baseline, table.cases).values
            normal = np.flatnonzero(scores <= table.cases.groups.per_row(self.fitted.cuts))
            state = self.method.learn(baseline.state, table.cases.take(normal))
        return self.fitted._replace(baseline=baseline._replace(state=state))

    @contextmanager
    def _running(self, source: Source) -> Iterator[Run]:
        frame = self.read(source)
        with self._calling(frame):
            bound = self._settled_aloud(frame)
            yield Run(frame, self.method, bound.selection, self.fitted, bound._whole)

    def _settled_aloud(self, frame: pl.DataFrame) -> Self:
        bound = self.settled(frame)
        if bound is not self and not self._named:
            warn_of_numbers_as_text(frame, bound.selection, self.method)
        return bound

    def _calling(self, frame: pl.DataFrame) -> Any:
        return calling(f"{self.method.name} on {frame.height:,} rows")


def _by_option(method: RowDetector, selection: Selection) -> dict[str, list[str]]:
    columns = {"features": selection.features, "group_by": selection.keys}
    columns |= {
        "given": selection.context + selection.categorical,
        "categorical": selection.categorical,
    }
    return {option: columns[option] for option in method.column_options}
