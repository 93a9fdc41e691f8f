"""From a table to a verdict on each of its windows."""

import numpy as np

from polars_outliers.bound import Source
from polars_outliers.rows.flags import cuts_for_share
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.collective import silence
from polars_outliers.windows.collective.evidence import ENOUGH_HISTORY, Evidence, compare
from polars_outliers.windows.collective.grid import Grid, Known
from polars_outliers.windows.collective.histograms import Histograms, count_rows
from polars_outliers.windows.collective.magnitude import (
    Ranges,
    extremes_of,
    magnitude_surprise,
    measure_ranges,
)
from polars_outliers.windows.collective.plan import Plan
from polars_outliers.windows.collective.volume import Series, Volume, repeats, volume_surprise

DEFAULT_CUT = 4.5  # standard deviations; tuned on `benchmarks collective_accuracy`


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
        self._phases = grid.calendar.phases[grid.slots]
        self._closed = silence.closed_windows(self.rows, self._phases, self._volume_groups)
        self.volume = self._volume(self.rows)
        self.reliable = self._reliable()
        self.extremes = [extremes_of(histogram, count) for histogram in self._histograms.single]
        self.ranges, self.owners = self._ranges()
        self.magnitudes = np.array(
            [
                magnitude_surprise(extremes, self.rows, ranges, self.owners, known is None)
                for extremes, ranges in zip(self.extremes, self.ranges, strict=True)
            ]
        )

        self.shape, self.unknown = np.full(count, np.nan), np.zeros(count, bool)
        self.evidence: list[Evidence] = []
        self.evidence_of, self.place_of = np.full((2, count), -1)
        self._compare_shapes()

        counts = np.hstack([histogram.counts[:count] for histogram in self._histograms.single])
        repeated, self.factor = repeats(counts)
        self.repeats_are_rare = self._repeats_are_rare(
            repeated > 0, np.count_nonzero(counts, axis=1) > 1
        )
        self.size = self.repeated = np.zeros(count)
        silent = self._silent() & options.volume
        if options.volume:
            self.size = np.maximum(self.volume.surprise, self._timestamp_surge())
            self.size = np.maximum(self.size, silent * silence.SILENT_SURPRISE)
            self.repeated = repeated * self.repeats_are_rare * ~self.unknown
        # Independent pieces of evidence, each in standard deviations.
        values = np.fmax(self.shape, self.magnitudes.max(axis=0))
        self.scores = np.sqrt(values**2 + self.size**2 + self.repeated**2)
        expected = (self.rows == 0) & (self.size > 0) & (self.volume.expected >= options.min_rows)
        judged = ~np.isnan(self.shape) | expected | ((self.scores > DEFAULT_CUT) & (self.rows > 0))
        self.scores[~judged] = np.nan
        self.cut = self._cut(self.scores[judged])
        self.flags = self.scores > self.cut

    def _first_histograms(self) -> Histograms:
        return count_rows(self.grid, per_group=self._against in ("auto", "history"))

    @property
    def _volume_groups(self) -> Groups:
        grid = self.grid
        return grid.groups if grid.plan.clock else Groups.of_sizes([grid.window_count])

    def _volume(self, counts: Ints) -> Volume:
        grid, groups = self.grid, self._volume_groups
        when = (self._phases, grid.calendar.cycle, grid.partial, self._closed, grid.length)
        return volume_surprise(Series(groups, counts, *when))

    def _reliable(self) -> Bools:
        return silence.reliable_windows(self.rows, ~self._closed, self._volume_groups)

    def _silent(self) -> Bools:
        """Empty windows of reliable groups, or of any group while the whole table is silent."""
        grid = self.grid
        empty = (self.rows == 0) & ~grid.partial
        totals = np.bincount(grid.slots, self.rows, len(grid.calendar.phases)).astype(np.int64)
        dead = silence.silent_slots(totals, grid.calendar.phases, totals < 0)
        dead[grid.slots[empty & self.reliable]] = False
        return empty & (self.reliable | (dead[grid.slots] & ~self._closed))

    def _ranges(self) -> tuple[list[Ranges], Ints]:
        """Each variable's usual ranges, and which of them each window is compared with."""
        groups = self._volume_groups
        return [measure_ranges(ends, self.rows, groups) for ends in self.extremes], groups.ids

    def _timestamp_surge(self) -> Floats:
        """One basket of many lines would hide a burst of many baskets from the row count."""
        if self._histograms.timestamps is None:
            return np.zeros(len(self.rows))
        timestamps = np.minimum(self._histograms.timestamps[: len(self.rows)].round(), self.rows)
        volume = self._volume(timestamps.astype(int))
        return volume.surprise * (timestamps > 2 * volume.expected)

    def _repeats_are_rare(self, repeated: Bools, countable: Bools) -> Bools:
        groups = self._volume_groups
        return groups.per_row(groups.sum(repeated) <= groups.sum(countable) / 2)

    def _compare_shapes(self) -> None:
        grid, groups, against = self.grid, self.grid.groups, self._against
        eligible = self.rows >= grid.plan.options.min_rows
        whole = eligible & ~grid.partial
        typical = groups.per_row(groups.sum(self.rows * whole) / np.maximum(groups.sum(whole), 1))
        expected = np.where(np.isnan(self.volume.expected), typical, self.volume.expected)
        if against != "auto":
            self._record(compare(grid, self._histograms, against, eligible, expected), eligible)
            return
        settled = eligible & groups.per_row(groups.sum(eligible) >= ENOUGH_HISTORY)
        self._record(compare(grid, self._histograms, "history", settled, expected), settled)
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
