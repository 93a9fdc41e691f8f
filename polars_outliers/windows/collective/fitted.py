"""Fit on past windows, and judge new ones against them, each on its own."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from polars_outliers.columns.keys import key_table, portable
from polars_outliers.errors import ColumnError, OptionError, TooLittleDataError
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups, order_by_group
from polars_outliers.windows.calendar import Calendar
from polars_outliers.windows.collective.bins import Bins, with_unseen_bin
from polars_outliers.windows.collective.codes import variables
from polars_outliers.windows.collective.evidence import (
    Evidence,
    View,
    complete_counts,
    each_view,
    observations,
)
from polars_outliers.windows.collective.grid import Batch, Grid, Known
from polars_outliers.windows.collective.histograms import Histograms, count_in_bins
from polars_outliers.windows.collective.options import Collective
from polars_outliers.windows.collective.plan import Plan
from polars_outliers.windows.collective.shape import Reference, judge_new_shapes
from polars_outliers.windows.collective.source import Source
from polars_outliers.windows.collective.verdicts import Verdicts
from polars_outliers.windows.collective.volume import Volume, deviations

_STALENESS = 1.5  # a count is harder to predict than to explain afterwards


class FittedShapes(NamedTuple):
    against: str
    groups: Bools  # per known group, then for unknown ones: whether it is judged this way
    bins: list[Bins]  # per variable
    references: list[Reference]  # per view


class FittedWindows(NamedTuple):
    detector: Collective
    kinds: list[str]  # per variable
    known: Known
    shapes: list[FittedShapes]
    volume: Floats  # (expected or variance, known group and then unknown, phase)
    repeats_are_rare: Bools
    cut: float


def fit_windows(source: Source, plan: Plan) -> FittedWindows:
    if plan.options.against == "peers":
        raise OptionError("A model compares a window with the past, so against cannot be 'peers'.")
    verdicts = Verdicts(source, plan)
    grid, clock = verdicts.grid, plan.clock
    if not verdicts.evidence:
        raise TooLittleDataError(
            "There is nothing to fit: too few windows have enough rows to be compared."
        )
    # Without a time, tomorrow's groups are all new, and nothing is kept about today's.
    keys = portable(key_table(grid.keys, plan.keys)) if clock and plan.keys else None
    known = len(grid.groups) if clock else 0
    shapes = []
    for number, evidence in enumerate(verdicts.evidence):
        groups = grid.groups.sum(verdicts.evidence_of == number)[:known] > 0
        takes_unknown = not clock or plan.options.against == "all"
        sets = evidence.scales, known if evidence.against == "history" else 1
        references = [view.shape.reference(view.counts, *sets) for view in evidence.views]
        bins = [histogram.bins for histogram in evidence.histograms.single]
        shapes.append(
            FittedShapes(evidence.against, np.append(groups, takes_unknown), bins, references)
        )

    volume = np.full((2, known + 1, max(grid.calendar.cycle, 1)), np.nan)
    owners = grid.groups.ids if clock else np.zeros(grid.window_count, int)
    # Later windows overwrite earlier ones, so each phase keeps its latest expectation.
    volume[:, owners, grid.calendar.phases[grid.slots]] = (
        verdicts.volume.expected,
        _STALENESS * verdicts.volume.variance,
    )
    rare = np.ones(known + 1, bool)
    rare[owners] = verdicts.repeats_are_rare
    options = replace(
        plan.options,
        value=plan.named,
        group_by=plan.keys,
        start=None,
        end=None,
        time_zone=clock.zone if clock else None,
    )
    hours = _usual_hours(grid) if clock else (0, 0)
    kinds: list[str] = [variable.kind for variable in variables(grid)]
    return FittedWindows(
        options, kinds, Known(keys, grid.calendar.cycle, *hours), shapes, volume, rare, verdicts.cut
    )


def _usual_hours(grid: Grid) -> tuple[int, int]:
    """The longest wait for a window's first row, and after its last, in all but the odd window."""
    calendar: Calendar = grid.calendar

    never = np.full((2, len(calendar.phases)), np.iinfo(np.int64).max)

    def waits(batch: Batch) -> Ints:
        result, timed = never.copy(), batch.slots >= 0
        slots, times = batch.slots[timed], batch.times[timed]
        np.minimum.at(result[0], slots, times - calendar.edges[slots])
        np.minimum.at(result[1], slots, calendar.edges[slots + 1] - times)
        return result

    least = reduce(np.minimum, grid.summarise(lambda each: reduce(np.minimum, each(waits), never)))
    seen = least[:, least[0] < np.iinfo(np.int64).max]
    lead, trail = (
        1.25 * np.quantile(seen, 0.95, axis=1, method="lower")
        + 0.02 * np.diff(calendar.edges).max()
    )
    return int(lead), int(trail)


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

    def _judge_volumes(self, counts: Ints) -> Volume:
        grid = self.grid
        owners, phases = grid.groups.per_row(grid.known_as), grid.calendar.phases[grid.slots]
        expected, variance = self._fitted.volume[:, owners, phases]
        known = expected > 0
        high, low = deviations(counts, np.where(known, expected, 1), variance, grid.length)
        surprise = np.maximum(high, np.sqrt(low) * ~grid.partial)
        return Volume(np.where(known, surprise, 0.0), expected, variance)

    def _moment_surge(self) -> Floats:
        return np.zeros(len(self.rows))

    def _repeats_are_rare(self, repeated: Bools, countable: Bools) -> Bools:
        return self._fitted.repeats_are_rare[self.grid.groups.per_row(self.grid.known_as)]

    def _judge_shapes(self) -> None:
        grid = self.grid
        owners = grid.groups.per_row(grid.known_as)
        self.unknown = ~np.any([shapes.groups[owners] for shapes in self._fitted.shapes], axis=0)
        for number, shapes in enumerate(self._fitted.shapes):
            eligible = (self.rows >= grid.plan.options.min_rows) & shapes.groups[owners]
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
            shape = judge_new_shapes(reference, padded, draws, sets, grid.plan.options)
            shape.surprise[void] = 0.0
            views.append(View(histogram, by_quarters, counts, shape))
        return Evidence(shapes.against, cells, scales, views, histograms)

    def _cut(self, scores: Floats) -> float:
        return self._fitted.cut
