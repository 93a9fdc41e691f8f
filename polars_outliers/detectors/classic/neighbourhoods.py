"""The k-neighbourhood of each query, and what the four papers measure on it.

A neighbourhood holds k distinct points, as with the LOF paper's k-distinct-distance. A mean over
one counts copies, the query's own included.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search.index import Index
from polars_outliers.search.metric import Metric

_PAIRS_PER_TASK = 500_000  # about a millisecond of work


class Neighbourhoods(NamedTuple):
    """Per query. Points are numbered in the index's order."""

    distances: Floats
    points: Ints
    sizes: Ints
    own_copies: Ints  # beside the query itself
    copies: Ints  # per indexed point

    @property
    def k_distance(self) -> Floats:
        furthest = self.distances[np.arange(len(self.sizes)), self.sizes - 1]
        return np.where(self.sizes > 0, furthest, 0.0)

    def mean(
        self, own: Floats, others: Floats, at_least_distance: bool = False, reverse: bool = False
    ) -> Floats:
        """The neighbours' mean of a value, which is `own` for queries and `others` for points."""
        totals, weights = self.own_copies * own, self.own_copies.astype(np.float64)
        chunk, shared = 1 + _PAIRS_PER_TASK // self.points.shape[1], (self, others)
        run_ranges(_add_neighbours, len(own), chunk, *shared, at_least_distance, totals, weights)
        if reverse:
            _add_reverse_neighbours(self, own, totals, weights)
        return totals / np.maximum(weights, 1)

    def average_chaining_distance(self, index: Index) -> Floats:
        """The cost of Prim's tree from the query, in which early edges weigh most."""
        result, chunk = np.empty(len(self.sizes)), _PAIRS_PER_TASK // self.points.shape[1] ** 2 * 8
        run_ranges(_chain, len(result), 1 + chunk, self, index.points, index.metric, result)
        return result


@kernel
def _add_neighbours(
    start: int,
    stop: int,
    hoods: Neighbourhoods,
    values: Floats,
    at_least_distance: bool,
    totals: Floats,
    weights: Floats,
) -> None:
    for query in range(start, stop):
        total = weight = 0.0
        for place in range(hoods.sizes[query]):
            other = np.uint32(hoods.points[query, place])
            value = max(values[other], hoods.distances[query, place] if at_least_distance else 0.0)
            total += hoods.copies[other] * value
            weight += hoods.copies[other]
        totals[query] += total
        weights[query] += weight


@kernel
def _add_reverse_neighbours(
    hoods: Neighbourhoods, values: Floats, totals: Floats, weights: Floats
) -> None:
    """Add each point to those of its neighbours that do not have it as a neighbour already."""
    k_distance, last = np.empty(len(values)), np.empty(len(values), np.int32)
    for point in range(len(values)):
        k_distance[point] = hoods.distances[point, hoods.sizes[point] - 1]
        last[point] = hoods.points[point, hoods.sizes[point] - 1]
    for point in range(len(values)):
        for place in range(hoods.sizes[point]):
            other, distance = np.uint32(hoods.points[point, place]), hoods.distances[point, place]
            beyond = (distance > k_distance[other]) | (
                (distance == k_distance[other]) & (point > last[other])
            )
            totals[other] += beyond * hoods.copies[point] * values[point]
            weights[other] += beyond * hoods.copies[point]


@kernel
def _chain(
    start: int, stop: int, hoods: Neighbourhoods, points: Floats, metric: Metric, result: Floats
) -> None:
    manhattan = metric == Metric.MANHATTAN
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
