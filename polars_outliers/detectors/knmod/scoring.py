"""KNMOD's score. docs/knmod.md gives the formula and the reasons for it."""

import numpy as np

from polars_outliers.detectors.knmod.cutting import cut_tree
from polars_outliers.detectors.knmod.spanning_tree import neighbour_graph, spanning_tree
from polars_outliers.detectors.points import (
    Points,
    Scores,
    State,
    copy_weights,
    rarity,
    weighted_median,
)
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.components import components
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_ranges, run_tasks
from polars_outliers.search.index import Neighbours

FLOOR_SHARE = 0.5  # of the radius; tuned on `benchmarks accuracy`, like the four below
# A crowd this much tighter or looser than its group sets its own yardstick.
TOLERANCE = 1.25
# An island too large to be an outlying cluster, but within this share of the rows, ranks above
# ordinary rows. The lift is too small to flag it.
ISLAND_SHARE, ISLAND_LIFT = 0.05, 1.5
# A small subtree is one cluster only as far as its edges are this much lighter than its cut edge,
# so a stray row halfway between a ring and the crowd is not counted into the ring.
CLUSTER_TIGHTNESS = 0.77
_SMALLEST_RADIUS = 1e-150  # whose inverse, times the largest distance, is still finite
_POINTS_PER_TASK = 50_000  # about a millisecond of work


def knmod_scores(points: Points, k: int, max_cluster_size: int | None) -> Scores:
    index, groups, rows = points.index, points.groups, points.group_rows
    copies = points.copies[index.order]
    wanted = max_cluster_size or np.maximum(k, np.sqrt(rows).astype(np.int64))
    cluster_rows = groups.per_row(np.minimum(wanted, (rows - 1) // 2))
    island_rows = np.maximum(cluster_rows, groups.per_row((ISLAND_SHARE * rows).astype(np.int64)))

    near = index.neighbours(min(k, int(groups.sizes.max())))
    radius = neighbourhood_radius(near, copies, groups.per_row(rows) - copies, cluster_rows, k)
    graph = neighbour_graph(near, FLOOR_SHARE * radius)
    del near
    tree = spanning_tree(index, graph, copies, cluster_rows)
    del graph

    weight = copy_weights(copies)
    terms = np.column_stack((weight, weight * radius, weight / radius))
    no_terms = np.empty((len(copies), 0))
    cut, islands = run_tasks(
        cut_tree, [(tree, copies, cluster_rows, terms), (tree, copies, island_rows, no_terms)]
    )

    typical = groups.per_row(weighted_median(radius, copies, groups))
    total, radii, densities = cut.crowd_sums.T
    yardstick = np.clip(typical, total / densities / TOLERANCE, radii / total * TOLERANCE)
    separation = np.minimum(islands.separation, ISLAND_LIFT * cut.separation)
    common = copies > cluster_rows
    score = np.where(common, np.minimum(radius / typical, 1.0), separation / yardstick)
    close = tree.weights < CLUSTER_TIGHTNESS * cut.separation[tree.sources]
    clusters = components(tree.sources[close], tree.targets[close], len(score))
    state = {
        "score": score,
        "separation": np.maximum(separation, FLOOR_SHARE * radius),
        "yardstick": np.where(common, typical, yardstick),
    }
    state = {name: index.in_input_order(values) for name, values in state.items()}
    return Scores(state["score"], state, clusters=index.in_input_order(clusters))


def new_scores(state: State, kept: Points, new: Points, k: int) -> Floats:
    """Attach each new point to the tree by whichever neighbour gives it the least separation."""
    order, wanted = kept.index.order, new.groups.per_row(np.clip(kept.group_rows // 2, 1, k))
    near = kept.index.query(new.values, new.groups, k)
    radius = np.empty(len(wanted))
    _mean_distances(0, len(radius), *near, kept.copies[order], wanted, radius)
    neighbours, rows = order[near.points], np.arange(len(radius))
    routes = np.maximum(near.distances, state["separation"][neighbours])
    best = np.argmin(routes, axis=1)
    separation = np.maximum(routes[rows, best], FLOOR_SHARE * radius)
    scores = separation / state["yardstick"][neighbours[rows, best]]
    return np.where(near.distances[:, 0] == 0, state["score"][neighbours[:, 0]], scores)


def neighbourhood_radius(
    near: Neighbours, copies: Ints, other_rows: Ints, cluster_rows: Ints, k: int
) -> Floats:
    """The mean distance to the `k` nearest rows that are not copies of the point itself."""
    radius = np.empty(len(copies))
    wanted = np.clip(other_rows // 2, 1, k)
    run_ranges(_mean_distances, len(copies), _POINTS_PER_TASK, *near, copies, wanted, radius)
    # A value that nearly every row holds is tight, however far away its few exceptions are.
    few = np.flatnonzero((other_rows < cluster_rows) & (other_rows > 0))
    furthest = np.max(near.distances[few], axis=1, where=near.points[few] >= 0, initial=0)
    radius[few] = np.minimum(radius[few], furthest * rarity(other_rows[few], cluster_rows[few]))
    return np.maximum(radius, _SMALLEST_RADIUS)


@kernel
def _mean_distances(
    start: int,
    stop: int,
    distances: Floats,
    points: Ints,
    copies: Ints,
    wanted: Ints,
    means: Floats,
) -> None:
    for point in range(start, stop):
        total, missing = 0.0, wanted[point]
        for place in range(points.shape[1]):
            if missing == 0 or points[point, place] < 0:
                break
            taken = min(missing, copies[np.uint32(points[point, place])])
            total += taken * distances[point, place]
            missing -= taken
        means[point] = total / wanted[point]
