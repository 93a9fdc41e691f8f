"""Blocked brute force for all-points search, where boxes prune too little to pay.

Each pair of points is measured once and offered to both. Threads work on tiles of leaves, in
rounds in which no two tasks share a tile.
"""

from collections.abc import Iterator

import numpy as np

from polars_outliers.runtime.calls import Progress
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_tasks, thread_count
from polars_outliers.search import simd
from polars_outliers.search.kdtree import Forest
from polars_outliers.search.leaves import (
    Nearest,
    batch_squares,
    exact_square,
    first_lanes,
    kth_distance,
    new_batch,
    offer,
    rough_limit,
)
from polars_outliers.search.simd import LANES

_TILE_LEAVES = 16  # tuned on `benchmarks neighbours`


def compare_all_pairs(forest: Forest, group: int, nearest: Nearest, progress: Progress) -> None:
    first, last = forest.group_leaves[group : group + 2]
    rows = slice(forest.leaf_rows[first], forest.leaf_rows[last])
    nearest.squared[rows], nearest.points[rows] = np.inf, -1
    per_round = 2 * thread_count()
    tiles = per_round * -(-(last - first) // (_TILE_LEAVES * per_round))
    edges = np.linspace(first, last, tiles + 1).astype(np.int64)
    for turn, pairs in enumerate(_rounds(tiles), 1):
        tasks = ((*edges[a : a + 2], *edges[b : b + 2], forest, nearest) for a, b in pairs)
        run_tasks(_compare_tiles, tasks)
        progress.reached(turn / tiles)
    np.sqrt(nearest.squared[rows], out=nearest.squared[rows])


def _rounds(tiles: int) -> Iterator[list[tuple[int, int]]]:
    """Each tile with itself, then a round-robin tournament of an even number of tiles."""
    yield [(tile, tile) for tile in range(tiles)]
    ring = tiles - 1
    for turn in range(ring):
        others = [((turn + gap) % ring, (turn - gap) % ring) for gap in range(1, tiles // 2)]
        yield [(turn, ring), *others]


@kernel
def _compare_tiles(
    first: int, last: int, other_first: int, other_last: int, forest: Forest, nearest: Nearest
) -> None:
    points, features = forest.points, forest.points.shape[1]
    limits, batch = np.zeros(LANES, np.float32), new_batch(features)
    for leaf in range(first, last):
        begin, end, slack = forest.leaf_rows[leaf], forest.leaf_rows[leaf + 1], forest.slack[leaf]
        for point in range(begin, end):
            limits[point - begin] = rough_limit(kth_distance(nearest, point), slack, features)
        same_tile = first == other_first and last == other_last
        for other in range(leaf if same_tile else other_first, other_last):
            start, count = (
                forest.leaf_rows[other],
                forest.leaf_rows[other + 1] - forest.leaf_rows[other],
            )
            for place in range(count):
                batch.queries[place] = start + place
            batch_squares(forest, leaf, points, count, batch)
            for query in range(start, start + count):
                own = rough_limit(kth_distance(nearest, query), slack, features)
                rough = simd.load(batch.squares[query - start])
                lanes = simd.not_above(rough, simd.load_at_least(limits, own))
                lanes &= first_lanes((query if other == leaf else end) - begin)
                while lanes:
                    point = begin + simd.first_lane(lanes)
                    lanes &= lanes - 1
                    squared = exact_square(points, point, points, query, forest.metric)
                    offer(nearest, query, point, squared)
                    offer(nearest, point, query, squared)
                    limits[point - begin] = rough_limit(
                        kth_distance(nearest, point), slack, features
                    )
