"""From a table to a verdict on each of its windows."""

import numpy as np

from polars_outliers.detectors.points import Points
from polars_outliers.rows.flags import cuts_for_share
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.collective.evidence import ENOUGH_HISTORY, Evidence, compare
from polars_outliers.windows.collective.grid import Grid, Known
from polars_outliers.windows.collective.histograms import Histograms, count_rows
from polars_outliers.windows.collective.plan import Plan
from polars_outliers.windows.collective.source import Source
from polars_outliers.windows.collective.volume import Series, Volume, judge_volumes, repeats

DEFAULT_CUT = 4.5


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
        self.volume = self._judge_volumes(self.rows)

        self.shape, self.unknown = np.full(count, np.nan), np.zeros(count, bool)
        self.evidence: list[Evidence] = []
        self.evidence_of, self.place_of = np.full((2, count), -1)
        self._judge_shapes()

        counts = np.hstack([histogram.counts[:count] for histogram in self._histograms.single])
        repeated, self.factor = repeats(counts)
        self.repeats_are_rare = self._repeats_are_rare(
            repeated > 0, np.count_nonzero(counts, axis=1) > 1
        )
        self.size = self.repeated = np.zeros(count)
        if options.volume:
            self.size = np.maximum(self.volume.surprise, self._moment_surge())
            self.repeated = repeated * self.repeats_are_rare * ~self.unknown
        # Independent pieces of evidence, each in standard deviations.
        self.scores = np.sqrt(np.fmax(self.shape, 0) ** 2 + self.size**2 + self.repeated**2)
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

    def _judge_volumes(self, counts: Ints) -> Volume:
        grid, calendar = self.grid, self.grid.calendar
        phases = calendar.phases[grid.slots]
        return judge_volumes(
            Series(self._volume_groups, counts, phases, calendar.cycle, grid.partial, grid.length)
        )

    def _moment_surge(self) -> Floats:
        """One basket of many lines would hide a burst of many baskets from the row count."""
        if self._histograms.moments is None:
            return np.zeros(len(self.rows))
        moments = np.minimum(self._histograms.moments[: len(self.rows)].round(), self.rows)
        volume = self._judge_volumes(moments.astype(int))
        return volume.surprise * (moments > 2 * volume.expected)

    def _repeats_are_rare(self, repeated: Bools, countable: Bools) -> Bools:
        groups = self._volume_groups
        return groups.per_row(groups.sum(repeated) <= groups.sum(countable) / 2)

    def _judge_shapes(self) -> None:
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
            points = Points(
                scores[:, None], Groups.of_sizes([len(scores)]), np.ones(len(scores), np.int64)
            )
            return float(cuts_for_share(scores, points, options.contamination)[0])
        return DEFAULT_CUT if options.threshold is None else float(options.threshold)
