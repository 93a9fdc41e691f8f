"""Cutting the heaviest edges first is Kruskal's algorithm in reverse, so one pass does it."""

from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.knmod.spanning_tree import Edges
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.components import find_root
from polars_outliers.runtime.jit import kernel

# A subtree's crowd is all that it reaches at this multiple of its separation. It is not a round
# number, so that whole-number data never sits on the boundary.
CROWD_REACH = 2.03


class Cut(NamedTuple):
    """Per point. One whose copies alone exceed the size limit has separation 0 and no crowd."""

    separation: Floats  # the weight of the edge at which its subtree stops being small
    crowd_sums: Floats  # the columns of `terms`, summed over its crowd


@kernel
def cut_tree(tree: Edges, copies: Ints, max_rows: Ints, terms: Floats) -> Cut:
    """`tree` is sorted lightest first. `terms` is used up."""
    count = len(copies)
    cut = Cut(np.empty(count), np.empty(terms.shape))
    parents, rings = np.empty(count, np.int32), np.empty(count, np.int32)
    rows, waiting = np.empty(count, np.int64), np.empty(count, np.int32)
    for point in range(count):
        parents[point] = rings[point] = point
        rows[point] = copies[point]
        cut.separation[point] = 0.0 if copies[point] > max_rows[point] else np.inf
        for term in range(terms.shape[1]):
            cut.crowd_sums[point, term] = terms[point, term]
    served = queued = 0
    for edge in range(len(tree.weights) + 1):
        weight = tree.weights[edge] if edge < len(tree.weights) else np.inf
        while served < queued and CROWD_REACH * cut.separation[waiting[served]] < weight:
            crowd = find_root(parents, waiting[served])
            for term in range(terms.shape[1]):
                cut.crowd_sums[waiting[served], term] = terms[crowd, term]
            served += 1
        if weight == np.inf:
            break
        left, right = find_root(parents, tree.sources[edge]), find_root(parents, tree.targets[edge])
        if rows[left] < rows[right]:
            left, right = right, left
        for root in (left, right):
            point = root
            while rows[root] <= max_rows[root] < rows[left] + rows[right]:
                cut.separation[point], waiting[queued] = weight, point
                queued += 1
                point = rings[point]
                if point == root:
                    break
        rings[left], rings[right] = rings[right], rings[left]  # joins two circular member lists
        parents[right] = left
        rows[left] += rows[right]
        for term in range(terms.shape[1]):
            terms[left, term] += terms[right, term]
    return cut
