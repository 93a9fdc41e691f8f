"""Exact nearest neighbours within each group."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from polars_outliers.errors import LimitError
from polars_outliers.limits import MAX_NEIGHBOUR_PAIRS
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.calls import Progress
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.threads import run_ranges, run_tasks, thread_count
from polars_outliers.search.brute import brute_force_cost, compare_all_pairs
from polars_outliers.search.far import search_far
from polars_outliers.search.kdtree import MIXED, Forest, build_forest, leaf_widths, sole_labels
from polars_outliers.search.leaves import Nearest
from polars_outliers.search.metric import Metric
from polars_outliers.search.simd import INSERT_WIDTH, LANES
from polars_outliers.search.walk import HORIZON_LEAVES, Queries, Rules, walk

T = TypeVar("T")
_RUNS_PER_WAVE, _RUNS_PER_THREAD = 64, 4  # with fewer, threads would wait long for the last run
_PACKETS_PER_TASK = range(16, 129)  # tuned on `benchmarks neighbours`
_BRUTE_FORCE_FEATURES = 12  # tuned on `benchmarks shapes`
_BRUTE_FORCE_LEAVES = 64  # tuned on `benchmarks shapes`
_PROBES, _USUAL_K = (4, 16), 20  # trial walks, at the default k
_COMPARISONS_PER_TASK = 4 * 10**9  # under a second, so that Ctrl-C is heard
_NEW_POINT = -1  # a label that no indexed point has by default
_FEWEST_LEAVES_TO_PRUNE = 16  # scanning this many costs a query a few microseconds


class Neighbours(NamedTuple):
    """Nearest first, ties by position. Where a group runs out: infinity and -1."""

    distances: Floats
    points: Ints


class Index:
    """Finite points, grouped, ready for search.

    The index stores each group's points so that near ones are adjacent, which also speeds up what
    callers do next. Results refer to that order: `points` is `input[order]`.
    """

    oblique = False

    def __init__(self, points: Floats, groups: Groups, metric: Metric = Metric.EUCLIDEAN) -> None:
        self._input = np.ascontiguousarray(points, np.float64)
        self.groups, self.metric = groups, metric
        self.order = self._forest.order
        mixed = np.full(len(self._forest.low), MIXED)
        self._plain = Rules(np.empty(0, np.int64), mixed, np.empty(0))
        leaves = Groups(self._forest.group_leaves)
        width = leaves.quantile_of(leaf_widths(self._forest), 0.75)
        prunes = (leaves.sizes > _FEWEST_LEAVES_TO_PRUNE) & (width > 0)
        self._horizons = np.where(prunes, HORIZON_LEAVES * width, np.inf)

    @cached_property
    def _forest(self) -> Forest:
        return build_forest(self._input, self.groups, self.metric, self.oblique)

    @property
    def points(self) -> Floats:
        return self._forest.points

    def release(self) -> None:
        """Free all but `order`. A later search builds the same trees again."""
        self.__dict__.pop("_forest", None)

    def in_input_order(self, per_point: NDArray[Any]) -> NDArray[Any]:
        return _undo(self.order, per_point)

    def neighbours(self, k: int) -> Neighbours:
        """The `k` nearest other points of every point."""
        forest, leaves = self._forest, Groups(self._forest.group_leaves)
        queries = Queries(self.points, np.arange(len(self.points)), forest.leaf_rows, leaves.ids)
        nearest = _allocate(len(self.points), k)
        done = 0
        for group in self._groups_that_defeat_the_tree(leaves, k):
            self._walk(done, leaves.offsets[group], self._plain, queries, nearest)
            compare_all_pairs(forest, group, nearest, _progress())
            done = leaves.offsets[group + 1]
        self._walk(done, leaves.offsets[-1], self._plain, queries, nearest)
        return _finish(nearest)

    def map_neighbours(
        self, k: int, run_points: int, function: Callable[[slice, Neighbours], T]
    ) -> Iterator[list[T]]:
        """`function` of each run of adjacent points and their `neighbours`, in waves of runs.

        Neighbours take several times the memory of narrow points, so they are not all kept.
        """
        _check_pairs(len(self.points), k)
        leaf_rows, leaves = self._forest.leaf_rows, Groups(self._forest.group_leaves)
        starts = np.searchsorted(leaf_rows, np.arange(0, len(self.points), run_points))
        runs = list(pairwise(np.unique(np.append(starts, len(leaf_rows) - 1)).tolist()))
        is_wide = self.oblique or self.points.shape[1] >= _BRUTE_FORCE_FEATURES
        at_once = is_wide or len(runs) < _RUNS_PER_THREAD * thread_count()
        known, progress = self.neighbours(k) if at_once else None, _progress()

        def of_run(first: int, last: int) -> T:
            rows = slice(int(leaf_rows[first]), int(leaf_rows[last]))
            if known:
                return function(rows, Neighbours(known.distances[rows], known.points[rows]))
            packets = (leaf_rows[first : last + 1] - rows.start, leaves.ids[first:last])
            queries = Queries(self.points[rows], np.arange(rows.start, rows.stop), *packets)
            nearest = _allocate(len(queries.points), k)
            walk(0, last - first, self._forest, self._horizons, self._plain, queries, nearest)
            self._search_past_the_horizon(0, last - first, self._plain, queries, nearest)
            progress.reached(rows.stop / len(self.points))
            return function(rows, _finish(nearest))

        for first in range(0, len(runs), _RUNS_PER_WAVE):
            yield run_tasks(of_run, runs[first : first + _RUNS_PER_WAVE])

    def query(
        self, points: Floats, groups: Groups, k: int, skip: Bools | None = None
    ) -> Neighbours:
        """The `k` nearest points of each new point, measured on its features that are not NaN.

        `skip` marks indexed points, in the index's order, that may not be matched.
        """
        rules = self._plain
        if skip is not None:
            rules = self._barring(skip)
        points = np.ascontiguousarray(points, np.float64)
        labels, nearest = np.full(len(points), _NEW_POINT), _allocate(len(points), k)
        if self.groups.sizes.max(initial=0) <= LANES * min(points.shape[1], _BRUTE_FORCE_LEAVES):
            # So few leaves in so many dimensions are all scanned, in whatever order queries come.
            self._search(rules, _in_packets(points, labels, groups), nearest)
            return _finish(nearest)
        # A tree over the queries packs near ones, and ones that lack the same features, together.
        order = build_forest(np.where(np.isnan(points), -1e9, points), groups).order
        self._search(rules, _in_packets(points[order], labels, groups), nearest)
        return Neighbours(*(_undo(order, found) for found in _finish(nearest)))

    def nearest_outside(self, rows: Ints, labels: Ints, floors: Floats) -> Neighbours:
        """For ascending `rows`, the nearest point with another label.

        No point counts as nearer than its floor.
        """
        rules = self._rules(labels.astype(np.int64), floors * floors)
        queries = self._own_points(rows, rules.labels[rows])
        nearest = _allocate(len(rows), 1)
        self._search(rules, queries, nearest)
        return Neighbours(nearest.squared[:, 0], nearest.points[:, 0])

    def neighbours_among(self, allowed: Bools, rows: Ints, k: int) -> Neighbours:
        """For ascending `rows`, the `k` nearest other points that are `allowed`."""
        rules = self._barring(~allowed)
        queries = self._own_points(rows, np.full(len(rows), _NEW_POINT))
        nearest = _allocate(len(rows), k + 1)
        self._search(rules, queries, nearest)
        found = _finish(nearest)
        past_itself = np.logical_or.accumulate(found.points == rows[:, None], axis=1)[:, :k]
        return Neighbours(*(np.where(past_itself, part[:, 1:], part[:, :k]) for part in found))

    def _own_points(self, rows: Ints, labels: Ints) -> Queries:
        return _in_packets(self.points[rows], labels, self.groups.subset(rows))

    def _rules(self, labels: Ints, floors: Floats) -> Rules:
        return Rules(labels, sole_labels(self._forest, labels), floors)

    def _barring(self, barred: Bools) -> Rules:
        return self._rules(np.where(barred, _NEW_POINT, np.arange(len(barred))), self._plain.floors)

    def _own_neighbours(
        self, rows: Ints, k: int, search: Callable[[Rules, Queries, Nearest], None]
    ) -> Neighbours:
        nearest = _allocate(len(rows), k)
        search(self._plain, self._own_points(rows, rows), nearest)
        return _finish(nearest)

    def _search(self, rules: Rules, queries: Queries, nearest: Nearest) -> None:
        self._walk(0, len(queries.packet_group), rules, queries, nearest)

    def _walk(
        self, first: int, last: int, rules: Rules, queries: Queries, nearest: Nearest
    ) -> None:
        even_share = (last - first) // (8 * thread_count())
        chunk = min(max(even_share, _PACKETS_PER_TASK[0]), _PACKETS_PER_TASK[-1])
        if self.points.shape[1] >= _BRUTE_FORCE_FEATURES:  # a packet may then scan all its group
            values = LANES * int(self.groups.sizes.max(initial=1)) * self.points.shape[1]
            chunk = min(chunk, 1 + _COMPARISONS_PER_TASK // max(values, 1))
        shared = (self._forest, self._horizons, rules, queries, nearest)
        run_ranges(
            lambda start, stop: walk(first + start, first + stop, *shared),
            last - first,
            chunk,
            progress=_progress(),
        )
        self._search_past_the_horizon(first, last, rules, queries, nearest)

    def _search_past_the_horizon(
        self, first: int, last: int, rules: Rules, queries: Queries, nearest: Nearest
    ) -> None:
        """Search again, in float64, for the queries that the walk left short of neighbours."""
        begin, end = queries.packet_rows[[first, last]]
        rows = begin + np.flatnonzero(nearest.points[begin:end, nearest.k - 1] < 0)
        owners = queries.packet_group[np.searchsorted(queries.packet_rows, rows, "right") - 1]
        bounded = np.isfinite(self._horizons[owners])
        if len(rows := rows[bounded]):
            groups = Groups.of_sizes(np.bincount(owners[bounded], minlength=len(self.groups)))
            far = _in_packets(queries.points[rows], queries.labels[rows], groups)
            found = _allocate(len(rows), nearest.k)
            shared = (self._forest, rules, far, found)
            run_ranges(search_far, len(far.packet_group), _PACKETS_PER_TASK[0], *shared)
            nearest.squared[rows], nearest.points[rows] = found[:2]

    def leaves_scanned(self, group: int, k: int = _USUAL_K) -> float:
        """Per point of a large group, in an exact search. A few trial walks tell."""
        first, last = self._forest.group_leaves[group : group + 2]
        probes = int(np.clip((last - first) // 150, *_PROBES))
        # Golden steps, since even ones would meet the same place in every subtree.
        shares = np.sort((0.3 + 0.618034 * np.arange(probes)) % 1)
        leaves = first + (shares * (last - 1 - first)).astype(np.int64)
        rows = (self._forest.leaf_rows[leaves, None] + np.arange(LANES)).ravel()
        queries, nearest = self._own_points(rows, rows), _allocate(len(rows), k)
        shared = (self._forest, self._horizons, self._plain, queries, nearest)
        return sum(run_ranges(walk, probes, 1, *shared)) / len(rows)

    def cost_in_scans(self, group: int, k: int) -> float:
        """Per point of a large group, of `neighbours`."""
        scans, is_wide = (
            self.leaves_scanned(group, k),
            self.points.shape[1] >= _BRUTE_FORCE_FEATURES,
        )
        return min(scans, brute_force_cost(self._forest, group)) if is_wide else scans

    def _groups_that_defeat_the_tree(self, leaves: Groups, k: int) -> list[int]:
        if self.points.shape[1] < _BRUTE_FORCE_FEATURES:
            return []
        return [
            group
            for group in np.flatnonzero(leaves.sizes >= _BRUTE_FORCE_LEAVES).tolist()
            if self.leaves_scanned(group, k) > brute_force_cost(self._forest, group)
        ]


def _in_packets(points: Floats, labels: Ints, groups: Groups) -> Queries:
    packets, of_group = groups.pieces(LANES)
    return Queries(points, labels, packets.offsets, of_group.ids)


def _progress() -> Progress:
    advice = 'With many features, search="approximate" or the detect method is faster.'
    return Progress("searching for exact neighbours", advice)


def _check_pairs(queries: int, k: int) -> None:
    if queries * k > MAX_NEIGHBOUR_PAIRS:
        raise LimitError(
            f"{queries:,} distinct rows with k={k} make more than {MAX_NEIGHBOUR_PAIRS:,} "
            "neighbour pairs. Lower k, or score the table in parts."
        )


def _allocate(queries: int, k: int) -> Nearest:
    _check_pairs(queries, k)
    shape = (queries, -(-k // INSERT_WIDTH) * INSERT_WIDTH)
    return Nearest(np.empty(shape), np.empty(shape, np.int32), k)


def _finish(nearest: Nearest) -> Neighbours:
    distances, points, k = nearest
    return Neighbours(np.ascontiguousarray(distances[:, :k]), np.ascontiguousarray(points[:, :k]))


def _undo(order: Ints, reordered: NDArray[Any]) -> NDArray[Any]:
    original = np.empty_like(reordered)
    original[order] = reordered
    return original
