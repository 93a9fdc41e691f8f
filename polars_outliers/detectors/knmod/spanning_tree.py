"""The minimum spanning tree under `max(distance, floor of one end, floor of the other)`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.calls import stop_if_interrupted
from polars_outliers.runtime.components import components, find_root
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_aside, run_ranges
from polars_outliers.search.index import Index, Neighbours

# Neighbours this close to the k-th distance are left out, so that rounding settles no tie.
TIE_TOLERANCE = 1e-4
# An edge this much heavier than an end's whole neighbourhood may be a detour, such as a far
# outlier that happens to see two adjacent clusters. Lighter links are searched for.
_DETOUR = 2.0
_FEWEST_PER_TASK, _POINTS_PER_TASK = 2048, 16_384  # tuned on `benchmarks neighbours`


class Edges(NamedTuple):
    sources: Ints
    targets: Ints
    weights: Floats


class Graph(NamedTuple):
    """What the tree needs of the neighbours, which take five times the memory."""

    pieces: list[Edges]
    reach: Floats
    floors: Floats


def neighbour_graph(near: Neighbours, floors: Floats) -> Graph:
    reach, count = near.distances[:, -1] * (1 - TIE_TOLERANCE), len(floors)
    chunk = min(max(count // 4 + 1, _FEWEST_PER_TASK), _POINTS_PER_TASK)
    return Graph(run_ranges(_useful_edges, count, chunk, near, reach, floors), reach, floors)


def spanning_tree(index: Index, graph: Graph, copies: Ints, max_rows: Ints) -> Edges:
    """Span the neighbour graph and the lightest links between its components, lightest first.

    Links stop once each part holds more than its points' `max_rows`: heavier ones could not
    change which rows a cut leaves in a small subtree.
    """
    (pieces, reach, floors), count = graph, len(copies)
    tree = _span(pieces, count)
    direct = tree.weights <= _DETOUR * np.minimum(reach[tree.sources], reach[tree.targets])
    stop_if_interrupted()
    parts = components(tree.sources[direct], tree.targets[direct], count)
    if links := _links(index, parts, floors, copies, max_rows):
        tree = _span([tree, *links], count)
    stop_if_interrupted()
    order = np.argsort(tree.weights)
    stop_if_interrupted()
    return Edges(tree.sources[order], tree.targets[order], tree.weights[order])


def _span(pieces: Iterable[Edges], count: int) -> Edges:
    if count > _POINTS_PER_TASK:
        return run_aside(lambda: _minimum_forest(_concatenate(pieces), count))
    return _minimum_forest(_concatenate(pieces), count)


def _concatenate(pieces: Iterable[Edges]) -> Edges:
    return Edges(*(np.concatenate(column) for column in zip(*pieces, strict=True)))


def _useful_edges(start: int, stop: int, near: Neighbours, reach: Floats, floors: Floats) -> Edges:
    """The edges of points `start:stop`, less those that their own spanning forest rules out.

    Adjacent points are near each other, so most edges end here, in cache and on every thread.
    """
    inner, leaving = _neighbour_edges(start, stop, *near, reach, floors)
    sources, targets, weights = _minimum_forest(inner, stop - start)
    return _concatenate([Edges(sources + start, targets + start, weights), leaving])


def _links(index: Index, parts: Ints, floors: Floats, copies: Ints, max_rows: Ints) -> list[Edges]:
    """Boruvka's rounds: each part that is still small takes its lightest way out."""
    links: list[Edges] = []
    rows = np.bincount(parts, copies)
    while len(members := np.flatnonzero(rows[parts] <= max_rows)):
        distances, targets = index.nearest_outside(members, parts, floors)
        weights = np.maximum(distances, floors[members])
        lightest = np.where(np.bincount(parts[members], minlength=len(rows)), np.inf, 0.0)
        np.minimum.at(lightest, parts[members], weights)
        chosen = (weights == lightest[parts[members]]) & (targets >= 0)
        if not chosen.any():
            break
        link = Edges(members[chosen].astype(np.int32), targets[chosen], weights[chosen])
        links.append(link)
        merged = components(parts[link.sources], parts[link.targets], len(rows))
        # Only the parts that joined first count: a far one must not end the search for the rest.
        core = np.full(merged.max() + 1, np.inf)
        np.minimum.at(core, merged, lightest)
        rows = np.bincount(merged, rows * (lightest == core[merged]))
        parts = merged[parts]
    return links


@kernel
def _neighbour_edges(
    start: int, stop: int, distances: Floats, points: Ints, reach: Floats, floors: Floats
) -> tuple[Edges, Edges]:
    """The edges within `start:stop`, numbered from its start, and those that leave it."""
    size = (stop - start) * points.shape[1] + 1
    sources, targets, weights = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size)
    front, back = 0, size - 1
    for point in range(np.uint64(start), np.uint64(stop)):
        for place in range(points.shape[1]):
            distance, other = distances[point, place], np.uint64(points[point, place])
            if distance >= reach[point]:
                break
            inner = (other >= np.uint64(start)) & (other < np.uint64(stop))
            slot, shift = np.uint64(front if inner else back), start * inner
            sources[slot], targets[slot] = np.int64(point) - shift, np.int64(other) - shift
            weights[slot] = max(distance, floors[point], floors[other])
            keep = (point < other) | (distance >= reach[other])  # a mutual edge counts once
            front += keep & inner
            back -= keep & ~inner
    back += 1
    return (
        Edges(sources[:front], targets[:front], weights[:front]),
        Edges(sources[back:], targets[back:], weights[back:]),
    )


@kernel
def _minimum_forest(edges: Edges, count: int) -> Edges:
    """Boruvka's algorithm. It uses up its input, dropping edges as they fall inside a part."""
    sources, targets, weights = edges
    forest = Edges(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count))
    parents = np.empty(count, np.int32)
    lightest, best = np.empty(count), np.empty(count, np.int64)
    for node in range(count):
        parents[node] = node
    taken, remaining = 0, len(sources)
    while remaining:
        for node in range(count):
            parents[node] = parents[parents[node]]
            lightest[node] = np.inf
        kept = np.uint64(0)
        for edge in range(np.uint64(remaining)):
            source, target = sources[edge], targets[edge]
            sources[kept], targets[kept], weights[kept] = source, target, weights[edge]
            kept += np.uint64(parents[np.uint32(source)] != parents[np.uint32(target)])
        remaining = int(np.int64(kept))
        for edge in range(kept):
            for end in (sources[edge], targets[edge]):
                part = np.uint32(parents[np.uint32(end)])
                if weights[edge] < lightest[part]:
                    lightest[part], best[part] = weights[edge], edge
        for node in range(count):
            if lightest[node] < np.inf:
                source, target = sources[best[node]], targets[best[node]]
                left, right = find_root(parents, source), find_root(parents, target)
                if left != right:
                    parents[max(left, right)] = min(left, right)
                    forest.sources[taken], forest.targets[taken] = source, target
                    forest.weights[taken] = lightest[node]
                    taken += 1
    return Edges(forest.sources[:taken], forest.targets[:taken], forest.weights[:taken])
