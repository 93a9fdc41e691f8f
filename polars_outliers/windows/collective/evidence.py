"""Decide what each window is compared with, and gather the evidence about its shape."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups, order_by_group
from polars_outliers.runtime.threads import run_tasks
from polars_outliers.windows.collective.expectation import FEWEST_WINDOWS
from polars_outliers.windows.collective.grid import Grid
from polars_outliers.windows.collective.histograms import (
    SIDE,
    Histogram,
    Histograms,
    JointHistogram,
)
from polars_outliers.windows.collective.shape import Comparison, Shape, shape_surprise

ENOUGH_HISTORY = 8  # a week and a day


class View(NamedTuple):
    """One way of looking at the compared windows."""

    histogram: Histogram | JointHistogram
    by_quarters: bool
    counts: Ints  # (compared window, bin)
    shape: Shape


class Evidence(NamedTuple):
    against: str
    cells: Ints  # the compared windows
    scales: Ints
    views: list[View]
    histograms: Histograms


def compare(
    grid: Grid, histograms: Histograms, against: str, eligible: Bools, expected_rows: Floats
) -> Evidence | None:
    """Judge the eligible windows whose set is large enough."""
    cells, comparison = _arrange(grid, against, eligible)
    if not len(cells):
        return None
    groups = grid.groups.ids[cells]
    scales = histograms.scale_of_group[groups]
    shortfall = np.where(grid.partial[cells], expected_rows[cells], 0.0)

    def judge(histogram: Histogram | JointHistogram, by_quarters: bool, counts: Ints) -> View:
        draws, void = observations(grid, histograms, histogram, counts, cells)
        used = counts.any(axis=0)  # bins that no window has would only slow the search
        own = counts[:, used].astype(np.float64, order="C")
        totals = np.column_stack([np.bincount(groups, column) for column in own.T])
        padded = complete_counts(own, shortfall, totals[groups] - own)
        shape = shape_surprise(padded, draws, comparison, grid.plan.options)
        usual = np.zeros(counts.shape)
        usual[:, used], shape.surprise[void] = shape.usual, 0.0
        return View(histogram, by_quarters, counts, shape._replace(usual=usual))

    return Evidence(
        against, cells, scales, run_tasks(judge, each_view(histograms, cells, scales)), histograms
    )


def observations(
    grid: Grid,
    histograms: Histograms,
    histogram: Histogram | JointHistogram,
    counts: Ints,
    cells: Ints,
) -> tuple[Floats, Bools]:
    """How many independent observations each window has, and where the view means nothing."""
    parts = [histogram] if isinstance(histogram, Histogram) else [histogram.first, histogram.second]
    timing = any(part.variable.is_timing for part in parts)
    draws = counts.sum(axis=1, dtype=np.float64)
    if timing and histograms.timestamps is not None:
        draws = np.minimum(draws, histograms.timestamps[cells])
    return draws, grid.calendar.clock_changes[grid.slots[cells]] & timing


def _arrange(grid: Grid, against: str, eligible: Bools) -> tuple[Ints, Comparison]:
    cells = np.flatnonzero(eligible)
    groups, slots = grid.groups.ids[cells], grid.slots[cells]
    set_of = {"history": groups, "peers": slots, "all": np.zeros_like(cells)}[against]
    sizes = np.bincount(set_of, minlength=1)
    order = order_by_group(set_of, len(sizes))
    order = order[sizes[set_of[order]] >= FEWEST_WINDOWS]
    cells, groups, slots = cells[order], groups[order], slots[order]
    sets = Groups.of_sizes(sizes[sizes >= FEWEST_WINDOWS])
    strata, phases = sets.ids, np.zeros_like(cells)
    if against != "peers" and len(cells):
        settled = (np.bincount(groups)[groups] >= ENOUGH_HISTORY) | (against == "history")
        strata = np.unique(np.where(settled, groups, -1), return_inverse=True)[1]
        phases = grid.calendar.phases[slots] * settled
    pools = sets if against == "history" else Groups.of_sizes([len(cells)])
    return cells, Comparison(sets, pools, strata, phases)


def each_view(
    histograms: Histograms, cells: Ints, scales: Ints, added_bins: int = 0
) -> Iterator[tuple[Histogram | JointHistogram, bool, Ints]]:
    """Fine bins show a spike; quarters show a shift with far less noise."""
    for histogram in histograms.single:
        counts = histogram.counts[cells]
        yield histogram, False, counts
        if histogram.variable.kind != "category" and counts.shape[1] - added_bins > SIDE:
            places = SIDE * np.arange(len(cells))[:, None] + histogram.bins.coarse[scales]
            quarters = np.bincount(places.ravel(), counts.ravel(), SIDE * len(cells))
            yield histogram, True, quarters.reshape(-1, SIDE).astype(np.int32)
    for joint in histograms.joint:
        yield joint, True, joint.counts[cells]


def complete_counts(counts: Floats, expected_rows: Floats, others: Floats) -> Floats:
    """Complete each unfinished window with the rows that it lacks, as `others` have them.

    What is merely absent then counts for nothing, while what is there and should not be remains.
    """
    short = np.flatnonzero(expected_rows > counts.sum(axis=1))
    if len(short):
        totals = others[short]
        usual = totals * (expected_rows[short] / np.maximum(totals.sum(axis=1), 1))[:, None]
        lacking = np.maximum(usual - counts[short], 0)
        absent = expected_rows[short] - counts[short].sum(axis=1)
        counts[short] += lacking * (absent / np.maximum(lacking.sum(axis=1), 1e-9))[:, None]
    return counts
