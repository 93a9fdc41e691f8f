"""The minimum spanning tree under `max(distance, floor of one end, floor of the other)`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.calls import stop_if_interrupted
from polars_outliers.runtime.components import components, find_root
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.runtime.threads import run_aside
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
    """What the tree needs of the neighbours, which take many times the memory."""

    forest: Edges  # the minimum one
    reach: Floats
    floors: Floats


class _Piece(NamedTuple):
    """The edges of some adjacent points, less those that their own spanning forest rules out."""

    rows: slice
    forest: Edges
    leaving: Edges  # as distances, since the floors of their targets may be unknown yet


def neighbour_graph(
    index: Index, k: int, floors_of: Callable[[slice, Neighbours], Floats]
) -> Graph:
    """Adjacent points are near each other, so most edges end in their run's own forest."""
    count = len(index.points)
    reach, floors = np.empty(count), np.empty(count)

    def of_run(rows: slice, near: Neighbours) -> _Piece:
        reach[rows] = near.distances[:, -1] * (1 - TIE_TOLERANCE)
        floors[rows] = floors_of(rows, near)
        inner, leaving = _neighbour_edges(rows.start, rows.stop, *near, reach, floors)
        return _Piece(rows, _minimum_forest(inner, rows.start, rows.stop), _concatenate([leaving]))

    def merged(pieces: list[_Piece]) -> _Piece:
        if len(pieces) == 1:
            return pieces.pop()
        start, stop = pieces[0].rows.start, pieces[-1].rows.stop
        weighed = (_weigh_edges(piece.leaving, start, stop, reach, floors) for piece in pieces)
        inner, leaving = map(list, zip(*weighed, strict=True))
        inner += [piece.forest for piece in pieces]
        pieces.clear()
        still_leaving = _concatenate(leaving)
        del leaving
        return _Piece(slice(start, stop), _span(inner, start, stop), still_leaving)

    run_points = min(max(count // 4 + 1, _FEWEST_PER_TASK), _POINTS_PER_TASK)
    waves = [merged(wave) for wave in index.map_neighbours(k, run_points, of_run)]
    return Graph(merged(waves).forest, reach, floors)


def spanning_tree(index: Index, graph: Graph, copies: Ints, max_rows: Ints) -> Edges:
    """Span the neighbour graph and the lightest links between its components, lightest first.

    Links stop once each part holds more than its points' `max_rows`: heavier ones could not
    change which rows a cut leaves in a small subtree.
    """
    (tree, reach, floors), count = graph, len(copies)
    direct = tree.weights <= _DETOUR * np.minimum(reach[tree.sources], reach[tree.targets])
    stop_if_interrupted()
    parts = components(tree.sources[direct], tree.targets[direct], count)
    if links := _links(index, parts, floors, copies, max_rows):
        tree = _span([tree, *links], 0, count)
    stop_if_interrupted()
    order = np.argsort(tree.weights)
    stop_if_interrupted()
    return Edges(tree.sources[order], tree.targets[order], tree.weights[order])


def _span(pieces: list[Edges], start: int, stop: int) -> Edges:
    """It empties `pieces`, to free their memory."""
    edges = _concatenate(pieces)
    pieces.clear()
    if stop - start > _POINTS_PER_TASK:
        return run_aside(_minimum_forest, edges, start, stop)
    return _minimum_forest(edges, start, stop)


def _concatenate(pieces: Iterable[Edges]) -> Edges:
    return Edges(*(np.concatenate(column) for column in zip(*pieces, strict=True)))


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
    """Of points `start:stop`: the edges among them, and the distances to other neighbours."""
    size = (stop - start) * points.shape[1] + 1
    sources, targets, weights = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size)
    front, back = 0, size - 1
    for row in range(np.uint64(stop - start)):
        point = row + np.uint64(start)
        for place in range(points.shape[1]):
            distance, other = distances[row, place], np.uint64(points[row, place])
            if distance >= reach[point]:
                break
            if np.uint64(start) <= other < np.uint64(stop):
                slot = np.uint64(front)
                weights[slot], is_first = _weight(point, other, distance, reach, floors)
                front += is_first
            else:
                slot, back = np.uint64(back), back - 1
                weights[slot] = distance
            sources[slot], targets[slot] = point, other
    back += 1
    return (
        Edges(sources[:front], targets[:front], weights[:front]),
        Edges(sources[back:], targets[back:], weights[back:]),
    )


@kernel
def _weigh_edges(
    edges: Edges, start: int, stop: int, reach: Floats, floors: Floats
) -> tuple[Edges, Edges]:
    """From distances, in place: the edges that end in `start:stop`, and the other distances."""
    sources, targets, weights = edges
    front, edge, back = 0, 0, len(sources)
    while edge < back:
        point, other, distance = sources[edge], targets[edge], weights[edge]
        if start <= other < stop:
            sources[front], targets[front] = point, other
            weights[front], is_first = _weight(
                np.uint64(point), np.uint64(other), distance, reach, floors
            )
            front, edge = front + is_first, edge + 1
        else:
            back -= 1
            sources[edge], targets[edge], weights[edge] = (
                sources[back],
                targets[back],
                weights[back],
            )
            sources[back], targets[back], weights[back] = point, other, distance
    return (
        Edges(sources[:front], targets[:front], weights[:front]),
        Edges(sources[back:], targets[back:], weights[back:]),
    )


@step
def _weight(
    point: np.uint64, other: np.uint64, distance: float, reach: Floats, floors: Floats
) -> tuple[float, bool]:
    """And whether to keep the edge: a mutual one counts once."""
    is_first = bool((point < other) | (distance >= reach[other]))
    return max(distance, floors[point], floors[other]), is_first


@kernel
def _minimum_forest(edges: Edges, start: int, stop: int) -> Edges:
    """Boruvka's algorithm, on points `start:stop`. It uses up its input."""
    (sources, targets, weights), count = edges, stop - start
    forest = Edges(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count))
    parents = np.empty(count, np.int32)
    lightest, best = np.empty(count), np.empty(count, np.uint32)
    for node in range(count):
        parents[node], lightest[node] = node, np.inf
    taken, remaining = 0, np.uint64(len(sources))
    while remaining:
        for edge in range(remaining):
            weight = weights[edge]
            for end in (sources[edge], targets[edge]):
                part = np.uint32(parents[np.uint32(end - start)])
                least, chosen = lightest[part], best[part]
                best[part] = np.uint32(edge) if weight < least else chosen
                lightest[part] = min(least, weight)
        for node in range(count):
            if lightest[node] < np.inf:
                source, target = sources[best[node]], targets[best[node]]
                left, right = find_root(parents, source - start), find_root(parents, target - start)
                if left != right:
                    parents[max(left, right)] = min(left, right)
                    forest.sources[taken], forest.targets[taken] = source, target
                    forest.weights[taken] = lightest[node]
                    taken += 1
                lightest[node] = np.inf
        for node in range(count):
            parents[node] = parents[np.uint32(parents[node])]
        kept = np.uint64(0)
        for edge in range(remaining):  # drop those that have fallen inside a part
            source, target = sources[edge], targets[edge]
            sources[kept], targets[kept], weights[kept] = source, target, weights[edge]
            kept += np.uint64(
                parents[np.uint32(source - start)] != parents[np.uint32(target - start)]
            )
        remaining = kept
    return Edges(forest.sources[:taken], forest.targets[:taken], forest.weights[:taken])
