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
from polars_outliers.search.rounded import (
    Rounded,
    batch_products,
    centre_of,
    least_squares,
    round_points,
    rounds_well,
)
from polars_outliers.search.simd import LANES

_TILE_LEAVES = 16  # tuned on `benchmarks neighbours`
# Costs per point, in the tree's leaf scans: a share of the leaves, since each pair is measured once
# for both ends, and the many neighbours that are soon replaced. Tuned on `benchmarks shapes`.
_SINGLE_SHARE, _ROUNDED_SHARE, _REPLACING = 0.55, 0.18, 35


def brute_force_cost(forest: Forest, group: int) -> float:
    leaves = int(forest.group_leaves[group + 1] - forest.group_leaves[group])
    rounded = _ROUNDED_SHARE * leaves + _REPLACING if rounds_well(forest, group) else np.inf
    return min(_SINGLE_SHARE * leaves, rounded)


def compare_all_pairs(forest: Forest, group: int, nearest: Nearest, progress: Progress) -> None:
    first, last = forest.group_leaves[group : group + 2]
    rows = slice(forest.leaf_rows[first], forest.leaf_rows[last])
    nearest.squared[rows], nearest.points[rows] = np.inf, -1
    per_round = 2 * thread_count()
    tiles = per_round * -(-(last - first) // (_TILE_LEAVES * per_round))
    edges = np.linspace(first, last, tiles + 1).astype(np.int64)
    points = forest.points[rows]
    # With no rounded points, the kernel compares in float32.
    rounded = round_points(points if rounds_well(forest, group) else points[:0], centre_of(points))
    shared = (first, forest, rounded, nearest)
    for turn, pairs in enumerate(_rounds(tiles), 1):
        tasks = ((*edges[a : a + 2], *edges[b : b + 2], *shared) for a, b in pairs)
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
    first: int,
    last: int,
    other_first: int,
    other_last: int,
    group_leaf: int,
    forest: Forest,
    rounded: Rounded,
    nearest: Nearest,
) -> None:
    points, features, is_rounded = forest.points, forest.points.shape[1], len(rounded.rows) > 0
    limits, batch = np.zeros(LANES, np.float32), new_batch(features)
    shortlists, group_row = np.empty(LANES, np.int64), forest.leaf_rows[group_leaf] * is_rounded
    other_row = forest.leaf_rows[other_first]
    reach = np.empty(forest.leaf_rows[other_last] - other_row)  # may be stale, and so too far
    for place in range(len(reach)):
        reach[place] = kth_distance(nearest, other_row + place)
    for leaf in range(first, last):
        begin, end = forest.leaf_rows[leaf], forest.leaf_rows[leaf + 1]
        slack = 0.0 if is_rounded else forest.slack[leaf]
        for lane in range(end - begin):
            limits[lane] = rough_limit(kth_distance(nearest, begin + lane), slack, features)
        for other in range(leaf if first == other_first else other_first, other_last):
            start = forest.leaf_rows[other]
            count, hit = forest.leaf_rows[other + 1] - start, 0
            for place in range(count):
                batch.queries[place] = start - group_row + place
            if is_rounded:
                batch_products(rounded, leaf - group_leaf, rounded, count, batch)
            else:
                batch_squares(forest, leaf, points, count, batch)
            for at in range(np.uint64(count)):
                if is_rounded:
                    rough = least_squares(rounded, np.uint64(leaf - group_leaf), rounded, batch, at)
                else:
                    rough = simd.load(batch.squares[at])
                own = rough_limit(reach[np.uint64(start - other_row) + at], slack, features)
                lanes = simd.not_above(rough, simd.load_at_least(limits, own))
                shortlists[at] = lanes
                hit |= int(np.int64(lanes != 0) << np.int64(at))
            rest, changed = hit, 0
            while rest:
                place, rest = simd.first_lane(rest), rest & (rest - 1)
                lanes = shortlists[place] & first_lanes(place if other == leaf else end - begin)
                query, changed = np.uint64(start + place), changed | lanes
                while lanes:
                    point, lanes = np.uint64(begin + simd.first_lane(lanes)), lanes & (lanes - 1)
                    squared = exact_square(points, point, points, query, forest.metric)
                    offer(nearest, query, point, squared)
                    offer(nearest, point, query, squared)
            while hit:
                place, hit = start + simd.first_lane(hit), hit & (hit - 1)
                reach[place - other_row] = kth_distance(nearest, place)
            while changed:
                lane, changed = simd.first_lane(changed), changed & (changed - 1)
                limits[lane] = rough_limit(kth_distance(nearest, begin + lane), slack, features)
