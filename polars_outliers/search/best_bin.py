"""Best-bin-first (Beis and Lowe, 1997): each query visits a fixed number of leaves, its bins.

They rank bins by their boxes. Among many features every box is near, so we rank them by their
centres, in a tree whose oblique splits make them round.
"""

import numpy as np

from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.calls import Progress
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search.bins import visit_bins
from polars_outliers.search.index import Index, Neighbours
from polars_outliers.search.leaves import Nearest
from polars_outliers.search.rounded import Rounded, centre_of, round_points
from polars_outliers.search.simd import LANES
from polars_outliers.search.walk import Queries, Rules

_STAGE_GROWTH, _QUERIES_PER_TASK = 6, 1024  # tuned on `benchmarks collective_speed`
_RECALL = 0.96  # on the trial queries, so that it is over 0.95 on all
_TRIAL_QUERIES, _BINS_GROWTH = 512, 1.1
# In an exact search's leaf scans: the cost of a bin, and of what a query needs beside its bins.
# Tuned on `benchmarks collective_speed`, like the fewest points at which bins can pay.
_BIN_COST, _QUERY_COST, _FEWEST_POINTS = 1, 200, 50_000


def fastest_index(points: Floats, groups: Groups, k: int, fewest_bins: int) -> Index:
    """Best-bin-first, if with bins enough for a recall of 0.95 it beats exact search.

    Trials count work and not time, so every machine chooses alike.
    """
    exact, sizes = Index(points, groups), groups.sizes
    large = np.flatnonzero(sizes >= _FEWEST_POINTS).tolist()
    scans = sum(sizes[group] * exact.cost_in_scans(group, k) for group in large) / len(points)
    most_bins = (scans - _QUERY_COST) / _BIN_COST
    if fewest_bins > most_bins:
        return exact
    index = BestBinIndex(points, groups, fewest_bins)
    return index if index.reach_recall(k, most_bins) else exact


class BestBinIndex(Index):
    """Euclidean, for queries with no gaps. A group with no more leaves than `bins` is exact."""

    oblique = True

    def __init__(self, points: Floats, groups: Groups, bins: int) -> None:
        super().__init__(points, groups)
        self.bins = bins
        self._prepared: dict[int, tuple[Floats, Rounded, Rounded]] = {}

    def neighbours(self, k: int) -> Neighbours:
        return self._own_neighbours(np.arange(len(self.points)), k, self._search)

    def reach_recall(self, k: int, most_bins: float) -> bool:
        """Add bins until trial queries find nearly all their true neighbours."""
        rows = np.arange(0, len(self.points), 1 + len(self.points) // _TRIAL_QUERIES)
        furthest = self._own_neighbours(rows, k, super()._search).distances[:, -1:] * (1 + 1e-12)
        while self.bins <= most_bins:
            found = self._own_neighbours(rows, k, self._search).distances
            if np.mean(found <= furthest) >= _RECALL:
                return True
            self.bins = 1 + int(self.bins * _BINS_GROWTH)
        return False

    def _search(self, rules: Rules, queries: Queries, nearest: Nearest) -> None:
        packets = np.searchsorted(queries.packet_group, np.arange(len(self.groups) + 1))
        pruned = (np.diff(self._forest.group_leaves) > self.bins) & (np.diff(packets) > 0)
        done = 0
        for group in np.flatnonzero(pruned).tolist():
            self._walk(done, packets[group], rules, queries, nearest)
            done = packets[group + 1]
            rows = slice(*queries.packet_rows[[packets[group], done]])
            self._visit_bins(group, rows, rules, queries, nearest)
            # The bins may hold too few points that the rules allow.
            short = rows.start + np.flatnonzero(nearest.points[rows, nearest.k - 1] < 0)
            for packet in np.unique(np.searchsorted(queries.packet_rows, short, "right")).tolist():
                self._walk(packet - 1, packet, rules, queries, nearest)
        self._walk(done, packets[-1], rules, queries, nearest)

    def _visit_bins(
        self, group: int, rows: slice, rules: Rules, queries: Queries, nearest: Nearest
    ) -> None:
        if group not in self._prepared:
            points = self.points[slice(*self.groups.offsets[group : group + 2])]
            centre, (leaves, _) = centre_of(points), Groups.of_sizes([len(points)]).pieces(LANES)
            centres = round_points(leaves.sum(points) / leaves.sizes[:, None], centre)
            self._prepared[group] = centre, centres, round_points(points, centre)
        centre, *known = self._prepared[group]
        stages = [self.bins]
        while stages[0] > 1:
            stages.insert(0, max(stages[0] // _STAGE_GROWTH, 1))
        asking = round_points(queries.points[rows], centre)
        run_ranges(
            visit_bins,
            int(rows.stop - rows.start),
            _QUERIES_PER_TASK,
            *(rows.start, self._forest.group_leaves[group], np.array(stages), asking, *known),
            *(self._forest, rules, queries, nearest),
            progress=Progress("searching for neighbours approximately"),
        )
