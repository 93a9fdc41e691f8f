"""Compare one query with one leaf: float32 shortlists, float64 decides."""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints, Position, Singles
from polars_outliers.runtime.jit import kernel, routine, step
from polars_outliers.search import simd
from polars_outliers.search.kdtree import Forest
from polars_outliers.search.metric import Metric
from polars_outliers.search.simd import LANES, PIECE_LANES, PIECES, Lanes

_SINGLE_ROUNDING = 2.0**-23  # float32's epsilon
_SMALLEST_SINGLE = 1e-36  # a little above where float32 starts to lose digits
_DOUBLES_PER_LINE, _FETCHED_FEATURES = 8, 64  # the processor follows a longer row by itself
BATCHED_FEATURES = 16  # with fewer, batching costs more than it saves


class Nearest(NamedTuple):
    """Each query's best points so far, ascending by (squared distance, point)."""

    squared: Floats
    points: Ints
    k: int


class Batch(NamedTuple):
    """Up to 64 queries on their way to one leaf."""

    queries: Ints
    offsets: Singles
    squares: Singles  # (query, lane)


@kernel
def new_batch(features: int) -> Batch:
    offsets = np.empty((PIECES, features), np.float32)
    return Batch(np.empty(LANES, np.int64), offsets, np.empty((LANES, LANES), np.float32))


@step
def first_lanes(count: int) -> int:
    return -1 if count >= LANES else (1 << count) - 1


@step
def rough_squares(forest: Forest, leaf: int, queries: Floats, query: Position) -> Lanes:
    """Squared float32 distances to a leaf's points, over the features that the query has."""
    features = queries.shape[1]
    total = simd.splat(0.0)
    if forest.metric == Metric.MANHATTAN:
        for feature in range(features):
            offset = queries[np.uint64(query), feature] - forest.origin[np.uint64(leaf), feature]
            if offset == offset:
                block = (leaf * features + feature) * LANES
                total = simd.add_gap_to_value(total, forest.blocks, block, offset)
        return simd.square(total)
    for feature in range(features):
        offset = queries[np.uint64(query), feature] - forest.origin[np.uint64(leaf), feature]
        if offset == offset:
            block = (leaf * features + feature) * LANES
            total = simd.add_square_to_value(total, forest.blocks, block, offset)
    return total


@routine
def batch_squares(forest: Forest, leaf: int, queries: Floats, count: int, batch: Batch) -> None:
    """`rough_squares` of the batch's first `count` queries. In fours, they share every load."""
    features, offsets, origin = queries.shape[1], batch.offsets, forest.origin[leaf]
    for first in range(0, count, PIECES):
        gaps = 0
        for place in range(PIECES):
            query, line = queries[batch.queries[min(first + place, count - 1)]], offsets[place]
            for feature in range(features):
                line[feature] = query[feature] - origin[feature]
                gaps += query[feature] != query[feature]
        if gaps or first + 1 == count:
            for place in range(first, min(first + PIECES, count)):
                rough = rough_squares(forest, leaf, queries, batch.queries[place])
                simd.store(batch.squares[place], rough)
            continue
        a, b, c, d = offsets[0], offsets[1], offsets[2], offsets[3]
        for lane in range(0, LANES, PIECE_LANES):
            total, start = simd.splat(0.0), leaf * features * LANES + lane
            if forest.metric == Metric.MANHATTAN:
                for at in range(features):
                    block = start + at * LANES
                    total = simd.add_gap_to_values(
                        total, forest.blocks, block, a[at], b[at], c[at], d[at]
                    )
                total = simd.square(total)
            else:
                for at in range(features):
                    block = start + at * LANES
                    total = simd.add_square_to_values(
                        total, forest.blocks, block, a[at], b[at], c[at], d[at]
                    )
            simd.store_down_rows(batch.squares[first, lane:], total)


@step
def rough_limit(distance: float, slack: float, features: int) -> float:
    """The largest rough square that a point within `distance` can have."""
    reach = distance + slack
    return reach * reach * (1.0 + (2 * features + 8) * _SINGLE_ROUNDING) + _SMALLEST_SINGLE


@step
def exact_square(
    points: Floats, point: Position, queries: Floats, query: Position, metric: int
) -> float:
    total, manhattan = 0.0, metric == Metric.MANHATTAN
    for feature in range(points.shape[1]):
        gap = queries[np.uint64(query), feature] - points[np.uint64(point), feature]
        total += (abs(gap) if manhattan else gap * gap) if gap == gap else 0.0
    return total * total if manhattan else total


@step
def fetch_points(forest: Forest, leaf: int, lanes: int) -> None:
    """Start loading some of a leaf's points, which `exact_square` would wait for one by one."""
    features, first = forest.points.shape[1], forest.leaf_rows[leaf]
    while lanes:
        start, lanes = (first + simd.first_lane(lanes)) * features, lanes & (lanes - 1)
        for line in range(1 + min(features, _FETCHED_FEATURES) // _DOUBLES_PER_LINE):
            simd.prefetch(forest.points, start + line * _DOUBLES_PER_LINE)
        simd.prefetch(forest.points, start + features - 1)


@step
def offer(nearest: Nearest, query: Position, point: Position, squared: float) -> None:
    width = nearest.squared.shape[1]
    simd.insert_sorted(nearest.squared, nearest.points, query * width, width, squared, point)


@step
def kth_distance(nearest: Nearest, query: Position) -> float:
    return np.sqrt(nearest.squared[query, nearest.k - 1])
