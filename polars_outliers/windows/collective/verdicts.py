"""From a table to a verdict on each of its windows."""

import numpy as np
import polars as pl

from polars_outliers.bound import Source
from polars_outliers.rows.flags import cuts_for_share
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.collective.evidence import ENOUGH_HISTORY, Evidence, compare
from polars_outliers.windows.collective.grid import Grid, Known
from polars_outliers.windows.collective.histograms import Histograms, count_rows
from polars_outliers.windows.collective.magnitude import (
    Ranges,
    extremes_of,
    magnitude_surprise,
    measure_ranges,
)
from polars_outliers.windows.collective.options import DEFAULT_CUT
from polars_outliers.windows.collective.plan import Plan
from polars_outliers.windows.collective.regimes import settle
from polars_outliers.windows.collective.repeats import UsualRepeats, repeat_surprise, usual_repeats
from polars_outliers.windows.collective.volume import Volume, judge_counts


class Verdicts:
    """Arrays here have one entry per window of the grid, unless they say otherwise."""

    def __init__(self, source: Source, plan: Plan, known: Known | None = None) -> None:
        self.grid = grid = Grid(source, plan, known)
        options, count = plan.options, grid.window_count
        self._against = options.against if plan.clock else "all"
        if self._against == "auto" and grid.groups.sizes.max(initial=0) < ENOUGH_HISTORY:
            self._against = "all"
        self._histograms = self._first_histograms()
        self.cell_rows = self._histograms.rows
        self.rows = self.cell_rows[:count]
        self.skipped = grid.excluded | grid.holidays  # for shape and count
        self.shape, self.unknown = np.full(count, np.nan), np.zeros(count, bool)
        self.names: list[pl.Series] = self._known_names()

        self.repeats = self._histograms.repeats[:, :count]
        self.usual_repeats, self.owners = self._usual_repeats()
        self.repeated = repeat_surprise(self.repeats, self.rows, self.usual_repeats, self.owners)
        self.volume = self._volume(self.rows, trusted=self.repeated <= DEFAULT_CUT)
        self.size = np.maximum(self.volume.surprise, self._timestamp_surge()) * options.volume

        scales = self._histograms.scale_of_group[grid.groups.ids]
        self.extremes = [extremes_of(histogram, scales) for histogram in self._histograms.single]
        for extremes in self.extremes:
            extremes[:, grid.excluded] = np.nan
        self.ranges, self.range_of = self._ranges()
        self.magnitudes = np.array(
            [
                magnitude_surprise(extremes, self.rows, ranges, self.range_of, known is None)
                for extremes, ranges in zip(self.extremes, self.ranges, strict=True)
            ]
        )

        self.evidence: list[Evidence] = []
        self.evidence_of, self.place_of = np.full((2, count), -1)
        self.new_normal = np.zeros(count, bool)
        self._compare_shapes()
        self._conclude()

    def _conclude(self) -> None:
        grid = self.grid
        self.repeated *= ~grid.excluded
        parts = np.array(
            [np.fmax(self.shape, self.magnitudes.max(axis=0)), self.size, self.repeated]
        )
        # Evidence adds up, but a count or a share of repeats that is usual adds nothing.
        adds = parts * (parts > np.array([[0], [DEFAULT_CUT], [DEFAULT_CUT]]))
        self.scores = np.maximum(np.sqrt((adds**2).sum(axis=0)), parts.max(axis=0))
        is_empty = (self.rows == 0) & ~grid.partial & grid.plan.options.volume
        is_missed = (
            is_empty & (self.size > 0) & (self.volume.expected >= grid.plan.options.min_rows)
        )
        judged = ~np.isnan(self.shape) | is_missed | (self.scores > DEFAULT_CUT)
        self.scores[~judged] = np.nan
        self.cut = self._cut(self.scores[judged])
        self.flags = self.scores > self.cut

    def _known_names(self) -> list[pl.Series]:
        """Per variable, categories that the source itself may lack."""
        return [pl.Series(dtype=pl.String)] * len(self._histograms.single)

    def _first_histograms(self) -> Histograms:
        return count_rows(self.grid, per_group=self._against in ("auto", "history"))

    @property
    def _alike(self) -> Groups:
        """The windows that share what is usual."""
        grid = self.grid
        return grid.groups if grid.plan.clock else Groups.of_sizes([grid.window_count])

    def _volume(self, counts: Ints, trusted: Bools) -> Volume:
        return judge_counts(self.grid, counts, trusted)

    def _usual_repeats(self) -> tuple[UsualRepeats, Ints]:
        """Those of each group, and which of them each window is compared with."""
        groups = self._alike
        return usual_repeats(self.repeats, self.rows, groups, ~self.grid.excluded), groups.ids

    def _ranges(self) -> tuple[list[Ranges], Ints]:
        """Likewise for each variable. They start anew at an accepted date."""
        groups, eras = self._alike, self.grid.dates.eras[self.grid.slots]
        anew = np.flatnonzero((np.diff(eras, prepend=0) > 0) & (groups.positions > 0))
        groups = Groups(np.sort(np.append(groups.offsets, anew)))
        return [measure_ranges(ends, self.rows, groups) for ends in self.extremes], groups.ids

    def _timestamp_surge(self) -> Floats:
        """One basket of many lines would hide a burst of many baskets from the row count."""
        if self._histograms.timestamps is None:
            return np.zeros(len(self.rows))
        timestamps = np.minimum(self._histograms.timestamps[: len(self.rows)].round(), self.rows)
        volume = self._volume(timestamps.astype(int), self.repeated <= DEFAULT_CUT)
        return volume.surprise * (timestamps > 2 * volume.expected)

    def _compare_shapes(self) -> None:
        grid, groups, against = self.grid, self.grid.groups, self._against
        eligible = (self.rows >= grid.plan.options.min_rows) & ~self.skipped
        whole = eligible & ~grid.partial
        typical = groups.per_row(groups.sum(self.rows * whole) / np.maximum(groups.sum(whole), 1))
        expected = np.where(np.isnan(self.volume.expected), typical, self.volume.expected)
        settled = eligible
        if against == "auto":
            against, settled = (
                "history",
                eligible & groups.per_row(groups.sum(eligible) >= ENOUGH_HISTORY),
            )
        evidence = compare(grid, self._histograms, against, settled, expected)
        if evidence and against == "history":
            self.new_normal[evidence.cells] = settle(evidence, grid)
        self._record(evidence, settled)
        if (newcomers := eligible & ~settled).any():
            shared = count_rows(grid, per_group=False)
            self._record(compare(grid, shared, "all", eligible, expected), newcomers)

    def _record(self, evidence: Evidence | None, wanted: Bools) -> None:
        if evidence is not None:
            places = np.flatnonzero(wanted[evidence.cells])
            cells = evidence.cells[places]
            self.shape[cells] = np.max(
                [view.shape.surprise[places] for view in evidence.views], axis=0
            )
            self.evidence_of[cells], self.place_of[cells] = len(self.evidence), places
            self.evidence.append(evidence)

    def _cut(self, scores: Floats) -> float:
        options = self.grid.plan.options
        if options.contamination is not None and len(scores):
            each_once = np.ones(len(scores), np.int64), Groups.of_sizes([len(scores)])
            return float(cuts_for_share(scores, *each_once, options.contamination)[0])
        return DEFAULT_CUT if options.threshold is None else float(options.threshold)
