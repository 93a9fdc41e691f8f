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
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_aside, run_ranges, run_tasks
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
_MOST_AT_ONCE = 4_000_000  # points. With more, a fifth less memory is worth a little time.
_POINTS_PER_TASK = 50_000  # about a millisecond of work


def knmod_scores(points: Points, k: int, max_cluster_size: int | None) -> Scores:
    index, groups, rows = points.index, points.groups, points.group_rows
    copies = points.copies[index.order]
    wanted = max_cluster_size or np.maximum(k, np.sqrt(rows).astype(np.int64))
    most_rows = np.minimum(wanted, (rows - 1) // 2)
    cluster_rows = groups.per_row(most_rows.astype(np.int32))

    def floors_of(own: slice, near: Neighbours) -> Floats:
        run = Groups(np.clip(groups.offsets, own.start, own.stop))
        others = run.per_row(rows) - copies[own]
        return FLOOR_SHARE * neighbourhood_radius(near, copies, others, cluster_rows[own], k)

    graph = neighbour_graph(index, min(k, int(groups.sizes.max())), floors_of)
    tree, radius = spanning_tree(index, graph, copies, cluster_rows), graph.floors / FLOOR_SHARE
    del graph

    island_rows = groups.per_row(np.maximum(most_rows, ISLAND_SHARE * rows).astype(np.int32))
    no_terms = np.empty((len(copies), 0))
    if len(copies) > _MOST_AT_ONCE:
        index.release()
        islands = run_aside(cut_tree, tree, copies, island_rows, no_terms)
        cut = run_aside(cut_tree, tree, copies, cluster_rows, _crowd_terms(copies, radius))
    else:
        limits = [(cluster_rows, _crowd_terms(copies, radius)), (island_rows, no_terms)]
        cut, islands = run_tasks(cut_tree, [(tree, copies, *own) for own in limits])
    del island_rows
    close = np.flatnonzero(tree.weights < CLUSTER_TIGHTNESS * cut.separation[tree.sources])
    clusters = components(tree.sources[close], tree.targets[close], len(copies))
    del tree, close

    typical = groups.per_row(weighted_median(radius, copies, groups))
    state = {name: np.empty(len(copies)) for name in ("score", "separation", "yardstick")}

    def score(start: int, stop: int) -> None:
        own = slice(start, stop)
        (total, radii, densities), usual = cut.crowd_sums[own].T, typical[own]
        yardstick = np.clip(usual, total / densities / TOLERANCE, radii / total * TOLERANCE)
        separation = np.minimum(islands.separation[own], ISLAND_LIFT * cut.separation[own])
        common, places = copies[own] > cluster_rows[own], index.order[own]
        state["score"][places] = np.where(
            common, np.minimum(radius[own] / usual, 1.0), separation / yardstick
        )
        state["separation"][places] = np.maximum(separation, FLOOR_SHARE * radius[own])
        state["yardstick"][places] = np.where(common, usual, yardstick)

    run_ranges(score, len(copies), _POINTS_PER_TASK)
    return Scores(state["score"], state, clusters=index.in_input_order(clusters))


def _crowd_terms(copies: Ints, radius: Floats) -> Floats:
    terms = np.empty((len(copies), 3))

    def fill(start: int, stop: int) -> None:
        weight, own = copy_weights(copies[start:stop]), radius[start:stop]
        np.stack((weight, weight * own, weight / own), axis=1, out=terms[start:stop])

    run_ranges(fill, len(terms), _POINTS_PER_TASK)
    return terms


def new_scores(state: State, kept: Points, new: Points, k: int) -> Floats:
    """Attach each new point to the tree by whichever neighbour gives it the least separation."""
    order, wanted = kept.index.order, new.groups.per_row(np.clip(kept.group_rows // 2, 1, k))
    near = kept.index.query(new.values, new.groups, k)
    radius = np.empty(len(wanted))
    _mean_distances(*near, kept.copies[order], wanted, radius)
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
    radius = np.empty(len(other_rows))
    wanted = np.clip(other_rows // 2, 1, k)
    _mean_distances(*near, copies, wanted, radius)
    # A value that nearly every row holds is tight, however far away its few exceptions are.
    few = np.flatnonzero((other_rows < cluster_rows) & (other_rows > 0))
    furthest = np.max(near.distances[few], axis=1, where=near.points[few] >= 0, initial=0)
    radius[few] = np.minimum(radius[few], furthest * rarity(other_rows[few], cluster_rows[few]))
    return np.maximum(radius, _SMALLEST_RADIUS)


@kernel
def _mean_distances(
    distances: Floats, points: Ints, copies: Ints, wanted: Ints, means: Floats
) -> None:
    for point in range(len(means)):
        total, missing = 0.0, wanted[point]
        for place in range(points.shape[1]):
            if missing == 0 or points[point, place] < 0:
                break
            taken = min(missing, copies[np.uint32(points[point, place])])
            total += taken * distances[point, place]
            missing -= taken
        means[point] = total / wanted[point]
