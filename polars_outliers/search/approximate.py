"""An index for data on which exact search would be quadratic, and the choice of when to use it."""

from functools import cached_property

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.calls import Progress
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search.index import Index, Neighbours
from polars_outliers.search.kdtree import subtrees
from polars_outliers.search.leaves import Nearest
from polars_outliers.search.metric import Metric
from polars_outliers.search.probe import probe
from polars_outliers.search.simd import LANES
from polars_outliers.search.walk import Queries, Rules

_PROBED_LEAVES, _CELL_LEAVES = 128, 4  # tuned on `benchmarks scale`
_QUERIES_PER_ROUND, _QUERIES_PER_TASK = 16_384, 2048  # tuned on `benchmarks scale`
# "auto" is exact up to this many comparisons of two values: a minute or two on two cores.
MOST_EXACT_WORK = 4e12
_WORTHWHILE_LEAVES = 160  # scanned by each query of an exact search


def make_index(points: Floats, groups: Groups, metric: Metric, search: str) -> Index:
    """The choice follows from the points alone, so a model makes the same one when it is loaded."""
    index, sizes, features = Index(points, groups, metric), groups.sizes, points.shape[1]
    allowed = {"exact": np.inf, "auto": MOST_EXACT_WORK, "approximate": 0}[search]
    large = np.flatnonzero(sizes > 2.5 * _WORTHWHILE_LEAVES * LANES)
    if np.sum(sizes[large] ** 2.0) * features / 2 <= allowed:
        return index
    scanned = np.array([index.leaves_scanned(group) for group in large.tolist()])
    work = sizes[large] * np.minimum(scanned * LANES, sizes[large] / 2) * features
    if work[scanned > _WORTHWHILE_LEAVES].sum() <= allowed:
        return index
    del index
    return ApproximateIndex(points, groups, metric)


class ApproximateIndex(Index):
    """Each query is compared with a fixed number of points, so no distance is ever too small."""

    oblique = True

    def __init__(self, points: Floats, groups: Groups, metric: Metric = Metric.EUCLIDEAN) -> None:
        super().__init__(points, groups, metric)
        self._found: Neighbours | None = None
        self.is_exact = np.zeros(len(points), bool)

    def neighbours(self, k: int) -> Neighbours:
        """Kept from call to call, for `make_exact` to improve."""
        if self._found is None or self._found.points.shape[1] != k:
            self._found = self._own_neighbours(np.arange(len(self.points)), k, self._search)
            self.is_exact[:] = False
        return self._found

    def make_exact(self, rows: Ints) -> None:
        """Give some ascending points their true neighbours."""
        assert self._found is not None
        exact = self._own_neighbours(rows, self._found.points.shape[1], super()._search)
        for known, better in zip(self._found, exact, strict=True):
            known[rows] = better
        self.is_exact[rows] = True

    @cached_property
    def _cells(self) -> tuple[Index, Ints]:
        """The centres of small subtrees, and the leaves of each, in that index's order.

        With very many, that index is approximate in its turn.
        """
        forest, edges = self._forest, subtrees(self._forest, _CELL_LEAVES)
        rows = Groups(forest.leaf_rows[edges])
        centres = rows.sum(self.points) / rows.sizes[:, None]
        cells = Groups(np.searchsorted(edges, forest.group_leaves))
        index = make_index(centres, cells, self.metric, "approximate")
        leaves = edges[:-1, None] + np.arange(_CELL_LEAVES)
        leaves = np.where(leaves < edges[1:, None], leaves, -1)[index.order]
        return index, np.pad(leaves, ((0, 1), (0, 0)), constant_values=-1).astype(np.int32)

    def _search(self, rules: Rules, queries: Queries, nearest: Nearest) -> None:
        packets, count = Groups(queries.packet_rows), len(queries.points)
        group_of, (centres, leaves_of) = packets.per_row(queries.packet_group), self._cells
        # A cell is about two thirds full.
        wanted = max(_PROBED_LEAVES, nearest.k) * 3 // (2 * _CELL_LEAVES)
        progress = Progress("searching for neighbours approximately")
        for first in range(0, count, _QUERIES_PER_ROUND):
            part = slice(first, first + _QUERIES_PER_ROUND)
            groups = Groups(np.searchsorted(group_of[part], np.arange(len(self.groups) + 1)))
            near = centres.query(queries.points[part], groups, wanted).points
            leaves = leaves_of[near].reshape(len(near), -1)
            shared = (first, leaves, self._forest, rules, queries, nearest)
            run_ranges(probe, len(leaves), _QUERIES_PER_TASK, *shared)
            progress.reached(part.stop / count)
        # The rules may have barred every point in those leaves.
        short = nearest.points[:, nearest.k - 1] < 0
        short &= centres.groups.sizes[group_of] > wanted
        for packet in np.unique(packets.ids[short]).tolist():
            self._walk(packet, packet + 1, rules, queries, nearest)
