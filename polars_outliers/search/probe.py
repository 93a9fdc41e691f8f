"""Approximate search in many dimensions: scan only the leaves around the nearest centres.

There, a bounding box is near every query, but a centre still tells leaves apart.
"""

import numpy as np

from polars_outliers.runtime.arrays import Ints
from polars_outliers.runtime.jit import kernel
from polars_outliers.search import simd
from polars_outliers.search.kdtree import Forest
from polars_outliers.search.leaves import Nearest, batch_squares, new_batch, rough_squares
from polars_outliers.search.simd import LANES
from polars_outliers.search.walk import Queries, Rules, offer_near

_OPENING_LEAVES = 4  # tuned on `benchmarks scale`


@kernel
def probe(
    start: int,
    stop: int,
    first_query: int,
    leaves: Ints,
    forest: Forest,
    rules: Rules,
    queries: Queries,
    nearest: Nearest,
) -> None:
    """Row `r` of `leaves` lists those of query `first_query + r`, nearest first, or -1."""
    ends = np.zeros(len(forest.slack) + 1, np.int64)
    for row in range(start, stop):
        query = first_query + row
        for place in range(nearest.squared.shape[1]):
            nearest.squared[query, place], nearest.points[query, place] = np.inf, -1
        for place in range(leaves.shape[1]):
            if leaves[row, place] >= 0 and place < _OPENING_LEAVES:  # these give a tight bound
                rough = rough_squares(forest, leaves[row, place], queries.points, query)
                offer_near(forest, leaves[row, place], rough, rules, queries, query, nearest)
            elif leaves[row, place] >= 0:
                ends[leaves[row, place] + 1] += 1
    # The rest go leaf by leaf, so that each is read from memory once for all its visitors.
    for leaf in range(1, len(ends)):
        ends[leaf] += ends[leaf - 1]
    visitors, batch = np.empty(ends[-1], np.int32), new_batch(forest.points.shape[1])
    for row in range(start, stop):
        for place in range(_OPENING_LEAVES, leaves.shape[1]):
            if leaves[row, place] >= 0:
                visitors[ends[leaves[row, place]]] = first_query + row
                ends[leaves[row, place]] += 1
    for leaf in range(len(ends) - 1):
        for first in range(ends[leaf - 1] if leaf else 0, ends[leaf], LANES):
            count = min(LANES, ends[leaf] - first)
            for place in range(count):
                batch.queries[place] = visitors[first + place]
            batch_squares(forest, leaf, queries.points, count, batch)
            for place in range(count):
                rough = simd.load(batch.squares[place])
                offer_near(forest, leaf, rough, rules, queries, batch.queries[place], nearest)
    for query in range(first_query + start, first_query + stop):
        for place in range(nearest.squared.shape[1]):
            nearest.squared[query, place] = np.sqrt(nearest.squared[query, place])
