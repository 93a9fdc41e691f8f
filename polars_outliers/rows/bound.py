"""A row method bound to a schema."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Fitted, Judgement, Scope, Source
from polars_outliers.columns.keys import portable
from polars_outliers.columns.names import Schema
from polars_outliers.detectors.base import RowDetector, StreamingDetector
from polars_outliers.errors import TooLittleDataError
from polars_outliers.rows import verdicts
from polars_outliers.rows.fitted import FittedRows, restore
from polars_outliers.rows.results import Results
from polars_outliers.rows.selection import select_columns
from polars_outliers.rows.table import Table
from polars_outliers.runtime.calls import calling


class BoundRows(Bound):
    unit = "row"
    restore = staticmethod(restore)

    def __init__(self, method: RowDetector, schema: Schema, fitted: FittedRows | None) -> None:
        selection = select_columns(schema, method)
        self.selection = fitted.selection if fitted else selection
        self.scope = Scope.ROW if fitted else Scope.GROUP
        features, keys, context, categorical = self.selection
        columns = {"features": features, "group_by": keys}
        columns |= {"given": context + categorical, "categorical": categorical}
        super().__init__(method, schema, fitted, {o: columns[o] for o in method.column_options})

    def run(self, source: Source) -> pl.DataFrame:
        return self._results(source).to_frame(self.added)

    def judge(self, rows: pl.LazyFrame) -> Judgement:
        results = self._results(table := rows.collect())
        return Judgement(table.with_columns(results.to_frame(self.added)), results.cuts)

    def fit(self, source: Source) -> Fitted:
        with self._table(source) as table:
            if not len(table.rows):
                raise TooLittleDataError(
                    f"There is nothing to fit: of {len(table.results.scores):,} rows, no group has "
                    f"{self.method.fewest_rows} with a finite feature."
                )
            baseline = verdicts.learn(self.method, table.cases, for_model=True)[0]
        codings = [feature.coding for feature in table.features]
        keys = portable(table.keys)
        return FittedRows(self.method, self.selection, codings, keys, table.scales, baseline)

    def update(self, source: Source) -> Fitted:
        """Learn from the rows that the model does not flag."""
        if not isinstance(self.method, StreamingDetector):
            return super().update(source)
        baseline = self.fitted.baseline
        with self._table(source) as table:
            if not len(table.rows):
                return self.fitted
            scores = verdicts.apply(self.method, baseline, table.cases).values
            normal = np.flatnonzero(scores <= table.cases.groups.per_row(baseline.cuts))
            state = self.method.learn(baseline.state, table.cases.take(normal))
        return self.fitted._replace(baseline=baseline._replace(state=state))

    def _results(self, source: Source) -> Results:
        with self._table(source) as table:
            if len(table.rows) and self.fitted:
                baseline = self.fitted.baseline
                table.report(baseline, verdicts.apply(self.method, baseline, table.cases))
            elif len(table.rows):
                table.report(*verdicts.learn(self.method, table.cases, for_model=False))
        return table.results

    @contextmanager
    def _table(self, source: Source) -> Iterator[Table]:
        frame = self.read(source)
        with calling(f"{self.method.name} on {frame.height:,} rows"):
            yield Table(frame, self.method, self.selection, self.fitted)
