"""Each score sets a point's own spread against its neighbours'.

Neighbourhoods hold k distinct points, as with the LOF paper's k-distinct-distance, and a mean over
one counts copies, the point's own included.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.points import Points, Scores, State, lift_exceptions, voted_median
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_ranges

_SMALLEST_SPREAD = 1e-150
_PAIRS_PER_TASK = 500_000


class _Hoods(NamedTuple):
    """Per query. Points are numbered in the index's order."""

    distances: Floats
    points: Ints
    sizes: Ints
    twins: Ints  # the query's own other copies
    copies: Ints  # per indexed point


def own_scores(method: str, points: Points, k: int) -> Scores:
    index = points.index
    copies, sizes = points.copies[index.order], points.groups.per_row(_sizes(points, k))
    near = index.neighbours(max(int(sizes.max()), 1))
    hoods = _Hoods(
        *near, np.minimum(sizes, points.groups.per_row(points.groups.sizes) - 1), copies - 1, copies
    )
    reach = _k_distance(hoods)
    spread = _spread(method, hoods, reach, reach, index.points, points)
    scores = reach if method == "knn" else _ratio(method, hoods, spread, spread, method == "inflo")
    # More than k copies are a neighbourhood of their own, however far off the next value is.
    if (common := copies > k).any():
        typical = points.groups.per_row(voted_median(scores, copies, points.groups))
        scores = np.where(common, np.minimum(scores, typical), scores)
    state = {"reach": reach, "spread": spread, "score": scores}
    state = {name: index.in_input_order(values) for name, values in state.items()}
    return Scores(lift_exceptions(state["score"], points), state)


def new_scores(method: str, state: State, kept: Points, new: Points, k: int) -> Floats:
    order, sizes = kept.index.order, new.groups.per_row(_sizes(kept, k))
    near = kept.index.query(new.values, new.groups, int(sizes.max()))
    hoods = _Hoods(*near, sizes, np.zeros_like(sizes), kept.copies[order])
    scores = reach = _k_distance(hoods)
    if method != "knn":
        spread = _spread(method, hoods, reach, state["reach"][order], new.values, kept)
        scores = _ratio(method, hoods, spread, state["spread"][order], reverse=False)
    return np.where(near.distances[:, 0] == 0, state["score"][order[near.points[:, 0]]], scores)


def _sizes(points: Points, k: int) -> Ints:
    """Where k would take in a whole group, every point would look alike: use half of it."""
    distinct = points.groups.sizes
    return np.where(distinct > k + 1, k, np.clip((distinct - 1) // 2, 1, k))


def _k_distance(hoods: _Hoods) -> Floats:
    return np.where(
        hoods.sizes > 0, hoods.distances[np.arange(len(hoods.sizes)), hoods.sizes - 1], 0.0
    )


def _spread(
    method: str, hoods: _Hoods, reach: Floats, kept_reach: Floats, queries: Floats, kept: Points
) -> Floats:
    """The inverse of a density: LOF's mean reachability, COF's chaining distance, or else reach."""
    spread = reach
    if method == "lof":
        totals, weights = _neighbour_sums(hoods, reach, kept_reach, True)
        spread = totals / np.maximum(weights, 1)
    elif method == "cof":
        spread, shared = np.empty(len(reach)), (hoods, queries, kept.index.points, kept.manhattan)
        run_ranges(
            _chain,
            len(reach),
            1 + _PAIRS_PER_TASK // hoods.points.shape[1] ** 2 * 8,
            *shared,
            spread,
        )
    return np.maximum(spread, _SMALLEST_SPREAD)


def _ratio(
    method: str, hoods: _Hoods, spread: Floats, kept_spread: Floats, reverse: bool
) -> Floats:
    if method == "cof":
        totals, weights = _neighbour_sums(hoods, spread, kept_spread, False)
        return spread * weights / totals
    totals, weights = _neighbour_sums(hoods, 1 / spread, 1 / kept_spread, False)
    if reverse:
        _add_reverse_neighbours(hoods, 1 / spread, totals, weights)
    return spread * (totals / weights)


def _neighbour_sums(
    hoods: _Hoods, own: Floats, values: Floats, reach: bool
) -> tuple[Floats, Floats]:
    totals, weights = hoods.twins * own, hoods.twins.astype(np.float64)
    chunk = 1 + _PAIRS_PER_TASK // hoods.points.shape[1]
    run_ranges(_add_neighbours, len(own), chunk, hoods, values, reach, totals, weights)
    return totals, weights


@kernel
def _add_neighbours(
    start: int,
    stop: int,
    hoods: _Hoods,
    values: Floats,
    reach: bool,
    totals: Floats,
    weights: Floats,
) -> None:
    for query in range(start, stop):
        total = weight = 0.0
        for place in range(hoods.sizes[query]):
            other = np.uint32(hoods.points[query, place])
            value = max(values[other], hoods.distances[query, place] if reach else 0.0)
            total += hoods.copies[other] * value
            weight += hoods.copies[other]
        totals[query] += total
        weights[query] += weight


@kernel
def _add_reverse_neighbours(hoods: _Hoods, values: Floats, totals: Floats, weights: Floats) -> None:
    """Add each point to those of its neighbours that do not have it as a neighbour already."""
    reach, last = np.empty(len(values)), np.empty(len(values), np.int32)
    for point in range(len(values)):
        reach[point] = hoods.distances[point, hoods.sizes[point] - 1]
        last[point] = hoods.points[point, hoods.sizes[point] - 1]
    for point in range(len(values)):
        for place in range(hoods.sizes[point]):
            other, distance = np.uint32(hoods.points[point, place]), hoods.distances[point, place]
            beyond = (distance > reach[other]) | (
                (distance == reach[other]) & (point > last[other])
            )
            totals[other] += beyond * hoods.copies[point] * values[point]
            weights[other] += beyond * hoods.copies[point]


@kernel
def _chain(
    start: int,
    stop: int,
    hoods: _Hoods,
    queries: Floats,
    points: Floats,
    manhattan: bool,
    result: Floats,
) -> None:
    """COF's average chaining distance: Prim's tree from the query, early edges weighing most."""
    features, room = points.shape[1], -(-hoods.points.shape[1] // 4) * 4
    members, gaps, best = np.zeros((features, room)), np.empty(room), np.empty(room)
    for query in range(start, stop):
        size, total = hoods.sizes[query], 0.0
        for place in range(size):
            for feature in range(features):
                members[feature, place] = points[np.uint32(hoods.points[query, place]), feature]
            distance = hoods.distances[query, place]
            best[place] = distance if manhattan else distance * distance
        for left in range(size, 0, -1):
            nearest, edge = 0, best[0]
            for place in range(1, left):
                nearest = place if best[place] < edge else nearest
                edge = min(edge, best[place])
            total += left * (edge if manhattan else np.sqrt(edge))
            best[nearest] = best[left - 1]
            for feature in range(features):
                joined = members[feature, nearest]
                members[feature, nearest] = members[feature, left - 1]
                for place in range(left - 1):
                    gap = members[feature, place] - joined
                    part = abs(gap) if manhattan else gap * gap
                    gaps[place] = part + gaps[place] if feature else part
            for place in range(left - 1):
                best[place] = min(best[place], gaps[place])
        result[query] = 2 * total / max(size * (size + 1), 1)
