"""Best-bin-first: the approximate mode of the KD-tree, exact when backtracks are not limited.

A query descends to a leaf, queueing the branches that it passes, and resumes from the best one.
Branches are ranked by distance to their mean: in many dimensions nearly every box touches the
query, so its distance bound can prune a branch but cannot rank it.
"""

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.search import simd
from polars_outliers.search.kdtree import MAX_DEPTH, Forest, node_id, split_levels
from polars_outliers.search.leaves import (
    Nearest,
    exact_square,
    first_lanes,
    kth_distance,
    rough_limit,
    rough_squares,
)
from polars_outliers.search.walk import Queries, Rules, offer_all


def node_means(forest: Forest) -> Floats:
    means = np.zeros_like(forest.low)
    sums = np.add.reduceat(forest.points, forest.leaf_rows[:-1])
    means[1::2] = sums / np.diff(forest.leaf_rows)[:, None]
    for first, last in reversed(split_levels(forest.group_leaves)):
        _merge_means(first, last, means)
    return means


@kernel
def _merge_means(firsts: Ints, lasts: Ints, means: Floats) -> None:
    for place in range(len(firsts)):
        first, last = firsts[place], lasts[place]
        middle = (first + last) // 2
        for feature in range(means.shape[1]):
            left = (middle - first) * means[node_id(first, middle), feature]
            right = (last - middle) * means[node_id(middle, last), feature]
            means[node_id(first, last), feature] = (left + right) / (last - first)


@kernel
def best_bin_first(
    start: int,
    stop: int,
    forest: Forest,
    means: Floats,
    rules: Rules,
    queries: Queries,
    nearest: Nearest,
    max_backtracks: int,
) -> None:
    room = min(len(forest.slack), (max_backtracks + nearest.k + 1) * MAX_DEPTH) + 2
    ranks, branches = np.empty(room), np.empty(room, np.int64)
    for packet in range(start, stop):
        group = queries.packet_group[packet]
        root = forest.group_leaves[group] << 32 | forest.group_leaves[group + 1]
        for query in range(queries.packet_rows[packet], queries.packet_rows[packet + 1]):
            for place in range(nearest.squared.shape[1]):
                nearest.squared[query, place], nearest.points[query, place] = np.inf, -1
            size, visits = _push(ranks, branches, 0, 0.0, root), 0
            # Past its budget a query still goes on until it has k neighbours.
            while size and (visits <= max_backtracks or kth_distance(nearest, query) == np.inf):
                first, last = branches[0] >> 32, branches[0] & 0xFFFFFFFF
                size = _pop(ranks, branches, size)
                bound = _box_square(forest, node_id(first, last), queries.points, query)
                if bound > nearest.squared[query, nearest.k - 1] * (1 + 1e-12):
                    continue
                while last - first > 1:
                    middle = (first + last) // 2
                    left = exact_square(means, node_id(first, middle), queries.points, query)
                    right = exact_square(means, node_id(middle, last), queries.points, query)
                    passed = middle << 32 | last if left <= right else first << 32 | middle
                    size = _push(ranks, branches, size, max(left, right), passed)
                    first, last = (first, middle) if left <= right else (middle, last)
                _scan(forest, first, rules, queries, query, nearest)
                visits += 1
            for place in range(nearest.squared.shape[1]):
                nearest.squared[query, place] = np.sqrt(nearest.squared[query, place])


@step
def _scan(
    forest: Forest, leaf: int, rules: Rules, queries: Queries, query: int, nearest: Nearest
) -> None:
    begin, end = forest.leaf_rows[leaf], forest.leaf_rows[leaf + 1]
    limit = rough_limit(kth_distance(nearest, query), forest.slack[leaf], forest.points.shape[1])
    near = simd.not_above(rough_squares(forest, leaf, queries.points, query), simd.splat(limit))
    offer_all(forest, begin, near & first_lanes(end - begin), rules, queries, query, nearest)


@step
def _box_square(forest: Forest, node: int, points: Floats, query: int) -> float:
    total = 0.0
    for feature in range(points.shape[1]):
        value = points[np.uint64(query), feature]
        below = forest.low[np.uint64(node), feature] - value
        above = value - forest.high[np.uint64(node), feature]
        gap = below if below > above else above
        total += gap * gap if gap > 0 else 0.0
    return total


@step
def _push(ranks: Floats, branches: Ints, size: int, rank: float, branch: int) -> int:
    if size == len(ranks):  # only a search far past its budget can fill the queue
        return size
    place = size
    while place and ranks[np.uint64((place - 1) >> 1)] > rank:
        parent = (place - 1) >> 1
        ranks[np.uint64(place)] = ranks[np.uint64(parent)]
        branches[np.uint64(place)] = branches[np.uint64(parent)]
        place = parent
    ranks[np.uint64(place)], branches[np.uint64(place)] = rank, branch
    return size + 1


@step
def _pop(ranks: Floats, branches: Ints, size: int) -> int:
    size -= 1
    rank, place = ranks[size], 0
    while 2 * place + 1 < size:
        left = 2 * place + 1
        child = left + (ranks[np.uint64(left + 1)] < ranks[np.uint64(left)])
        if ranks[np.uint64(child)] >= rank:
            break
        ranks[np.uint64(place)] = ranks[np.uint64(child)]
        branches[np.uint64(place)] = branches[np.uint64(child)]
        place = child
    ranks[place], branches[place] = rank, branches[size]
    return size
