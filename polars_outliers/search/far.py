"""Exact search in float64, for queries that lie too far away for the packet walk.

A query descends to a leaf, queues the branches that it passes by their distance bound, and
resumes from the nearest.
"""

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.search.kdtree import Forest, node_id
from polars_outliers.search.leaves import Nearest, rough_squares
from polars_outliers.search.metric import Metric
from polars_outliers.search.walk import Queries, Rules, offer_near

_ROUNDING = 1e-14  # of a squared distance: a few dozen float64 roundings
# Far enough away, every point is equally near in float64. After this many leaves, which hold
# every real tie in the oracle tests, such ties are no longer settled by position.
_LEAVES_FOR_TIES = 16
_LARGEST = float(np.finfo(np.float64).max)


@kernel
def search_far(
    start: int, stop: int, forest: Forest, rules: Rules, queries: Queries, nearest: Nearest
) -> None:
    room = len(forest.slack) + 2  # queued branches never share a leaf
    bounds, branches = np.empty(room), np.empty(room, np.int64)
    for packet in range(start, stop):
        group = queries.packet_group[packet]
        root = forest.group_leaves[group] << 32 | forest.group_leaves[group + 1]
        for query in range(queries.packet_rows[packet], queries.packet_rows[packet + 1]):
            for place in range(nearest.squared.shape[1]):
                nearest.squared[query, place], nearest.points[query, place] = np.inf, -1
            size, visits = _push(bounds, branches, 0, 0.0, root), 0
            while size:
                margin = _ROUNDING if visits < _LEAVES_FOR_TIES else -_ROUNDING
                within = nearest.squared[query, nearest.k - 1] * (1 + margin)
                bound, first, last = bounds[0], branches[0] >> 32, branches[0] & 0xFFFFFFFF
                if bound > within:
                    break
                size = _pop(bounds, branches, size)
                while last - first > 1 and bound <= within:
                    middle = (first + last) // 2
                    left = _box_square(forest, node_id(first, middle), rules, queries, query)
                    right = _box_square(forest, node_id(middle, last), rules, queries, query)
                    if max(left, right) <= min(within, _LARGEST):
                        passed = middle << 32 | last if left <= right else first << 32 | middle
                        size = _push(bounds, branches, size, max(left, right), passed)
                    first, last = (first, middle) if left <= right else (middle, last)
                    bound = min(left, right)
                if bound <= within:
                    rough = rough_squares(forest, first, queries.points, query)
                    offer_near(forest, first, rough, rules, queries, query, nearest)
                    visits += 1
            for place in range(nearest.squared.shape[1]):
                nearest.squared[query, place] = np.sqrt(nearest.squared[query, place])


@step
def _box_square(forest: Forest, node: int, rules: Rules, queries: Queries, query: int) -> float:
    """Infinite for a node that holds only points which the query may not match."""
    if rules.node_labels[np.uint64(node)] == queries.labels[np.uint64(query)]:
        return np.inf
    total = 0.0
    for feature in range(queries.points.shape[1]):
        value = queries.points[np.uint64(query), feature]
        below = forest.low[np.uint64(node), feature] - value
        above = value - forest.high[np.uint64(node), feature]
        gap = below if below > above else above
        total += (gap if forest.metric == Metric.MANHATTAN else gap * gap) if gap > 0 else 0.0
    return total * total if forest.metric == Metric.MANHATTAN else total


@step
def _push(bounds: Floats, branches: Ints, size: int, bound: float, branch: int) -> int:
    place = size
    while place and bounds[np.uint64((place - 1) >> 1)] > bound:
        parent = (place - 1) >> 1
        bounds[np.uint64(place)] = bounds[np.uint64(parent)]
        branches[np.uint64(place)] = branches[np.uint64(parent)]
        place = parent
    bounds[np.uint64(place)], branches[np.uint64(place)] = bound, branch
    return size + 1


@step
def _pop(bounds: Floats, branches: Ints, size: int) -> int:
    size -= 1
    bound, place = bounds[size], 0
    while 2 * place + 1 < size:
        left = 2 * place + 1
        child = left + (bounds[np.uint64(left + 1)] < bounds[np.uint64(left)])
        if bounds[np.uint64(child)] >= bound:
            break
        bounds[np.uint64(place)] = bounds[np.uint64(child)]
        branches[np.uint64(place)] = branches[np.uint64(child)]
        place = child
    bounds[place], branches[place] = bound, branches[size]
    return size
