"""Scan only the leaves whose centres are nearest to a query, the best of them first."""

import numpy as np

from polars_outliers.runtime.arrays import Ints, Singles
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.search import simd
from polars_outliers.search.kdtree import Forest
from polars_outliers.search.leaves import (
    Batch,
    Nearest,
    fetch_points,
    first_lanes,
    kth_distance,
    new_batch,
    rough_limit,
)
from polars_outliers.search.rounded import Rounded, batch_products, least_squares
from polars_outliers.search.simd import LANES, PRODUCT_ROWS
from polars_outliers.search.walk import Queries, Rules, offer_all

_MOST_STEPS = 300  # doublings that cross the range of float32, and then some halvings
_SPARE = 16  # a stage may take one leaf in this many more than it asks for


@kernel
def visit_bins(
    start: int,
    stop: int,
    first_query: int,
    first_leaf: int,
    stages: Ints,
    asking: Rounded,
    centres: Rounded,
    rounded: Rounded,
    forest: Forest,
    rules: Rules,
    queries: Queries,
    nearest: Nearest,
) -> None:
    """Each query has visited its `stages[s]` best leaves by the end of stage `s`.

    A stage goes leaf by leaf, so that each is read once for all its visitors. `asking` starts at
    `first_query`, and `centres` and `rounded` at `first_leaf`.
    """
    features, blocks = forest.points.shape[1], len(centres.blocks)
    batch, apart = new_batch(features), np.empty((PRODUCT_ROWS, blocks, LANES), np.float32)
    chosen = np.empty((len(stages), blocks, stop - start), np.int64)
    _choose(start, stop, stages, asking, centres, batch, apart, chosen)
    limits = np.empty(stop - start, np.float32)
    for row in range(start, stop):
        limits[row - start] = np.inf
        for place in range(nearest.squared.shape[1]):
            nearest.squared[first_query + row, place] = np.inf
            nearest.points[first_query + row, place] = -1
    visitors = np.empty((LANES, stop - start + 16), np.int32)  # padded, to share no cache set
    counts, shortlists = np.empty(LANES, np.int64), np.empty(LANES, np.int64)
    for stage in range(len(stages)):
        for block in range(blocks):
            _list_visitors(chosen, stage, block, visitors, counts)
            for leaf in range(block * LANES, min((block + 1) * LANES, len(rounded.blocks))):
                begin, lane = forest.leaf_rows[first_leaf + leaf], leaf - block * LANES
                filled = first_lanes(forest.leaf_rows[first_leaf + leaf + 1] - begin)
                for first in range(0, counts[lane], LANES):
                    count, hit, wanted = min(LANES, counts[lane] - first), 0, 0
                    for at in range(np.uint64(count)):
                        batch.queries[at] = start + visitors[lane, np.uint64(first) + at]
                    batch_products(rounded, leaf, asking, count, batch)
                    for at in range(np.uint64(count)):
                        least = least_squares(rounded, np.uint64(leaf), asking, batch, at)
                        limit = simd.splat(limits[np.uint64(batch.queries[at] - start)])
                        near = shortlists[at] = filled & simd.not_above(least, limit)
                        hit |= int(np.int64(near != 0) << np.int64(at))
                        wanted |= near
                    fetch_points(forest, first_leaf + leaf, wanted)
                    rest = hit
                    while rest:
                        place, rest = simd.first_lane(rest), rest & (rest - 1)
                        query = np.uint64(first_query + batch.queries[place])
                        offer_all(forest, begin, shortlists[place], rules, queries, query, nearest)
                    while hit:
                        row, hit = batch.queries[simd.first_lane(hit)], hit & (hit - 1)
                        reach = kth_distance(nearest, first_query + row)
                        limits[row - start] = rough_limit(reach, 0.0, features)
    for row in range(first_query + start, first_query + stop):
        for place in range(nearest.squared.shape[1]):
            nearest.squared[row, place] = np.sqrt(nearest.squared[row, place])


@step
def _choose(
    start: int,
    stop: int,
    stages: Ints,
    asking: Rounded,
    centres: Rounded,
    batch: Batch,
    apart: Singles,
    chosen: Ints,
) -> None:
    """`chosen[stage, block, query]` is a set of that block's 64 leaves."""
    limit = 1.0
    for first in range(start, stop, PRODUCT_ROWS):
        count = min(PRODUCT_ROWS, stop - first)
        for place in range(count):
            batch.queries[place] = first + place
        for block in range(apart.shape[1]):
            batch_products(centres, block, asking, count, batch)
            for at in range(np.uint64(count)):
                least = least_squares(centres, np.uint64(block), asking, batch, at)
                simd.store(apart[at, block], least)
        for place in range(count):
            for stage in range(len(stages)):
                limit = _limit_for(apart[place], stages[stage], limit)
                for block in range(apart.shape[1]):
                    near = simd.not_above(simd.load(apart[place, block]), simd.splat(limit))
                    chosen[stage, block, first + place - start] = near


@step
def _limit_for(squares: Singles, wanted: int, guess: float) -> float:
    """A limit that `wanted` of the squares are within, and few more."""
    low, high, trial = 0.0, np.inf, min(max(guess, 1e-30), 1e30)
    for _ in range(_MOST_STEPS):
        within, limit = 0, simd.splat(trial)
        for block in range(np.uint64(len(squares))):
            within += simd.lane_count(simd.not_above(simd.load(squares[block]), limit))
        low, high = (trial, high) if within < wanted else (low, trial)
        if 0 <= within - wanted <= wanted // _SPARE or low > 0.9999 * high:
            break
        trial = min(2 * low, (low + high) / 2) if low else high / 2
    return high


@step
def _list_visitors(chosen: Ints, stage: int, block: int, visitors: Ints, counts: Ints) -> None:
    for leaf in range(LANES):
        counts[leaf] = 0
    for row in range(chosen.shape[2]):
        leaves = chosen[stage, block, row] & ~(chosen[stage - 1, block, row] if stage else 0)
        while leaves:
            lane, leaves = np.uint64(simd.first_lane(leaves)), leaves & (leaves - 1)
            visitors[lane, np.uint64(counts[lane])] = row
            counts[lane] += 1
