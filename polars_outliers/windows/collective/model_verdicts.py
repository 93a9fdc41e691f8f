"""Judge new windows against a model, each on its own."""

import numpy as np
import polars as pl

from polars_outliers.bound import Source
from polars_outliers.columns.names import as_list
from polars_outliers.errors import ColumnError
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups, order_by_group
from polars_outliers.windows.collective.bins import with_unseen_bin
from polars_outliers.windows.collective.codes import variables
from polars_outliers.windows.collective.evidence import (
    Evidence,
    View,
    complete_counts,
    each_view,
    observations,
)
from polars_outliers.windows.collective.fitted import FittedShapes, FittedWindows
from polars_outliers.windows.collective.histograms import Histograms, count_in_bins
from polars_outliers.windows.collective.magnitude import Ranges
from polars_outliers.windows.collective.plan import Plan
from polars_outliers.windows.collective.repeats import UsualRepeats
from polars_outliers.windows.collective.shape import new_shape_surprise
from polars_outliers.windows.collective.verdicts import Verdicts
from polars_outliers.windows.collective.volume import Volume, judge_new_counts


class ModelVerdicts(Verdicts):
    def __init__(self, source: Source, plan: Plan, fitted: FittedWindows) -> None:
        self._fitted = fitted
        super().__init__(source, plan, fitted.known)

    def _first_histograms(self) -> Histograms:
        for variable, kind in zip(variables(self.grid), self._fitted.kinds, strict=True):
            if (variable.kind == "category") != (kind == "category"):
                raise ColumnError(
                    f"value column {variable.name!r} holds a {variable.kind}, "
                    f"but a {kind} in the model."
                )
        return self._count(self._fitted.shapes[0])

    def _count(self, shapes: FittedShapes) -> Histograms:
        scales = np.maximum(self.grid.known_as, 0) * (shapes.against == "history")
        return count_in_bins(
            self.grid, list(map(with_unseen_bin, shapes.bins)), scales, unseen=True
        )

    def _known_names(self) -> list[pl.Series]:
        return [names.to_series() for names in self._fitted.names]

    def _volume(self, counts: Ints, trusted: Bools) -> Volume:
        return judge_new_counts(self.grid, counts, self._fitted.history)

    def _usual_repeats(self) -> tuple[UsualRepeats, Ints]:
        return self._fitted.repeats, self.grid.groups.per_row(self.grid.known_as)

    def _ranges(self) -> tuple[list[Ranges], Ints]:
        return self._fitted.ranges, self.owners

    def _timestamp_surge(self) -> Floats:
        return np.zeros(len(self.rows))

    def _conclude(self) -> None:
        """The window in which a change is accepted passes. Only a new fit can learn the change."""
        grid, clock = self.grid, self.grid.plan.clock
        for date in as_list(grid.plan.options.accept):
            assert clock is not None
            moment = clock.moment("accept", date) or 0
            inside = (grid.calendar.starts <= moment) & (moment < grid.calendar.ends)
            for evidence in (self.shape, self.size, self.magnitudes):
                evidence[..., inside[grid.slots]] *= 0
        super()._conclude()

    def _compare_shapes(self) -> None:
        grid = self.grid
        owners = self.owners
        self.unknown = ~np.any([shapes.groups[owners] for shapes in self._fitted.shapes], axis=0)
        for number, shapes in enumerate(self._fitted.shapes):
            eligible = (
                (self.rows >= grid.plan.options.min_rows) & shapes.groups[owners] & ~self.skipped
            )
            if len(cells := np.flatnonzero(eligible)):
                histograms = self._count(shapes) if number else self._histograms
                self._record(self._compare(histograms, shapes, cells), eligible)

    def _compare(self, histograms: Histograms, shapes: FittedShapes, cells: Ints) -> Evidence:
        grid, set_count = self.grid, len(shapes.references[0].offsets) - 1
        scales = histograms.scale_of_group[grid.groups.ids[cells]]
        order = order_by_group(scales, set_count)
        cells, scales = cells[order], scales[order]
        sets = Groups.of_sizes(np.bincount(scales, minlength=set_count))
        shortfall = np.where(grid.partial[cells], np.nan_to_num(self.volume.expected[cells]), 0.0)
        views = []
        for (histogram, by_quarters, counts), stored in zip(
            each_view(histograms, cells, scales, 1), shapes.references, strict=True
        ):
            reference = stored._replace(
                counts=np.pad(
                    stored.counts, ((0, 0), (0, counts.shape[1] - stored.counts.shape[1]))
                )
            )
            totals = np.column_stack(
                [Groups(reference.offsets).sum(column) for column in reference.counts.T]
            )
            padded = complete_counts(counts.astype(np.float64), shortfall, totals[scales])
            draws, void = observations(grid, histograms, histogram, counts, cells)
            shape = new_shape_surprise(reference, padded, draws, sets, grid.plan.options)
            shape.surprise[void] = 0.0
            views.append(View(histogram, by_quarters, counts, shape))
        return Evidence(shapes.against, cells, scales, views, histograms)

    def _cut(self, scores: Floats) -> float:
        return self._fitted.cut
