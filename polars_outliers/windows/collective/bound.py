"""Collective detection bound to a schema."""

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Fitted, Judgement, Scope, Scorer, Source
from polars_outliers.columns.names import Schema, by_name
from polars_outliers.columns.results import WINDOW_START
from polars_outliers.limits import MIN_GROUP_ROWS
from polars_outliers.runtime.calls import calling
from polars_outliers.windows.collective import results
from polars_outliers.windows.collective.fitted import FittedWindows, fit_windows, restore
from polars_outliers.windows.collective.model_verdicts import ModelVerdicts
from polars_outliers.windows.collective.options import Collective
from polars_outliers.windows.collective.plan import make_plan
from polars_outliers.windows.collective.verdicts import Verdicts


class BoundCollective(Bound):
    unit, scope = "window", Scope.TABLE
    restore = staticmethod(restore)

    def __init__(self, method: Collective, schema: Schema, fitted: FittedWindows | None) -> None:
        self.plan = plan = make_plan(schema, method)
        times = [plan.time] if plan.clock else []
        columns = {"value": plan.named, "group_by": plan.keys, "time": times}
        super().__init__(method, schema, fitted, columns)

    @property
    def time_type(self) -> pl.DataType | None:
        return self.plan.clock.dtype if self.plan.clock else None

    def run(self, source: Source) -> pl.DataFrame:
        verdicts = self._verdicts(source)
        if not self.method.per_row:
            return results.window_table(verdicts)[1]
        cells = np.concatenate([np.empty(0, int), *verdicts.grid.map_batches(lambda b: b.cells)])
        return results.RowVerdicts(verdicts).of_cells(cells)

    def scorer(self, source: Source) -> Scorer:
        return results.RowVerdicts(self._verdicts(source))

    def judge(self, rows: pl.LazyFrame) -> Judgement:
        cells, windows = results.window_table(verdicts := self._verdicts(rows))
        names = windows.columns[: len(self.keys) + bool(self.plan.clock)]
        # Rows outside the stated period were not asked about.
        asked = cells < verdicts.grid.window_count

        def distributions(window: pl.DataFrame) -> pl.DataFrame | None:
            same = [windows[name].alias("").eq_missing(window[name]) for name in names]
            found = cells[np.logical_and.reduce(same)]
            return results.distributions(verdicts, found[0]) if len(found) else None

        shortfall, fewest = None, max(self.method.min_rows, MIN_GROUP_ROWS)
        if 0 < verdicts.rows.max(initial=0) < fewest:
            shortfall = (
                f"no window has the {fewest} rows that make a distribution. Use longer windows, "
                "or a row method such as knmod"
            )
        return Judgement(windows.filter(asked), np.array([verdicts.cut]), shortfall, distributions)

    def unit_of_row(self) -> dict[str, pl.Expr]:
        clock = self.plan.clock
        return {WINDOW_START: clock.window_start(by_name(self.plan.time))} if clock else {}

    def fit(self, source: Source) -> Fitted:
        with calling("collective"):
            return fit_windows(source, self.plan._replace(options=self.method))

    def _verdicts(self, source: Source) -> Verdicts:
        with calling("collective"):
            if self.fitted:
                return ModelVerdicts(source, self.plan, self.fitted)
            return Verdicts(source, self.plan)
