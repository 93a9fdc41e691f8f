"""Compare one query with one leaf: float32 shortlists, float64 decides."""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints, Position
from polars_outliers.runtime.jit import step
from polars_outliers.search import simd
from polars_outliers.search.kdtree import Forest
from polars_outliers.search.simd import LANES, Lanes

_SINGLE_ROUNDING = 2.0**-23
_SMALLEST_SINGLE = 1e-36


class Nearest(NamedTuple):
    """Each query's best points so far, ascending by (squared distance, point)."""

    squared: Floats
    points: Ints
    k: int


@step
def first_lanes(count: int) -> int:
    return -1 if count >= LANES else (1 << count) - 1


@step
def rough_squares(forest: Forest, leaf: int, queries: Floats, query: Position) -> Lanes:
    """Squared float32 distances to a leaf's points, over the features that the query has."""
    features = queries.shape[1]
    total = simd.splat(0.0)
    if forest.manhattan:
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


@step
def rough_limit(distance: float, slack: float, features: int) -> float:
    """The largest rough square that a point within `distance` can have."""
    reach = distance + slack
    return reach * reach * (1.0 + (2 * features + 8) * _SINGLE_ROUNDING) + _SMALLEST_SINGLE


@step
def exact_square(
    points: Floats, point: Position, queries: Floats, query: Position, manhattan: bool
) -> float:
    total = 0.0
    for feature in range(points.shape[1]):
        gap = queries[np.uint64(query), feature] - points[np.uint64(point), feature]
        total += (abs(gap) if manhattan else gap * gap) if gap == gap else 0.0
    return total * total if manhattan else total


@step
def offer(nearest: Nearest, query: Position, point: Position, squared: float) -> None:
    width = nearest.squared.shape[1]
    simd.insert_sorted(nearest.squared, nearest.points, query * width, width, squared, point)


@step
def kth_distance(nearest: Nearest, query: Position) -> float:
    return np.sqrt(nearest.squared[query, nearest.k - 1])
