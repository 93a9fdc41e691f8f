"""KNMOD's kernels against SciPy and against the formula in docs/knmod.md, written out slowly."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist

import polars_outliers as po
from polars_outliers.detectors.knmod import spanning_tree as tree_module
from polars_outliers.detectors.knmod.spanning_tree import (
    TIE_TOLERANCE,
    neighbour_graph,
    spanning_tree,
)
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.distinct import collapse
from polars_outliers.search.index import Index
from tests.support.scenes import flagged, table


def scene(seed):
    """Blobs of many sizes and densities; for odd seeds on a grid, so with ties and copies."""
    random = np.random.default_rng(seed)
    features = random.integers(1, 5)
    blobs = [
        random.normal(size=(size, features)) * random.choice([0.3, 2])
        + random.normal(0, 30, features)
        for size in (1, 1, 3, 12, 30, 60, 150)
    ]
    return np.vstack(blobs).round(0 if seed % 2 else 9) + 0.0


@pytest.mark.parametrize("seed", range(24))
def test_tree_weight_equals_scipys(seed, monkeypatch):
    monkeypatch.setattr(tree_module, "_POINTS_PER_TASK", 50)
    monkeypatch.setattr(tree_module, "_DETOUR", np.inf)
    monkeypatch.setattr("polars_outliers.search.index._RUNS_PER_WAVE", 2 + seed % 3)
    monkeypatch.setattr("polars_outliers.search.index._RUNS_PER_THREAD", 100 * (seed % 4 // 2))
    rows = scene(seed)
    distinct = collapse(rows, Groups.of_sizes([len(rows)]))
    index, count = Index(distinct.points, distinct.groups), len(distinct.points)
    near = index.neighbours(8)
    floors = near.distances.mean(axis=1) / 2
    graph = neighbour_graph(index, 8, lambda _, own: own.distances.mean(axis=1) / 2)
    tree = spanning_tree(index, graph, distinct.copies, np.full(count, len(rows), np.int32))

    distances = cdist(index.points, index.points)
    weights = np.maximum(distances, np.maximum.outer(floors, floors))
    neighbours = distances < near.distances[:, -1:] * (1 - TIE_TOLERANCE)
    np.fill_diagonal(neighbours, False)
    graph = np.where(neighbours | neighbours.T, weights, 0)
    part_count, parts = connected_components(graph)
    links = np.full((part_count, part_count), np.inf)
    np.minimum.at(links, (parts[:, None], parts[None]), weights)
    np.fill_diagonal(links, 0)

    assert len(tree.weights) == count - 1
    np.testing.assert_allclose(tree.weights, weights[tree.sources, tree.targets])
    expected = minimum_spanning_tree(graph).sum() + minimum_spanning_tree(links).sum()
    assert tree.weights.sum() == pytest.approx(expected, rel=1e-12)


def test_sparing_memory_changes_no_score(monkeypatch):
    rows = scene(0)
    rows[::7, 0] = np.nan  # so that the released index is searched again
    expected = po.knmod(pl.DataFrame(rows))
    monkeypatch.setattr("polars_outliers.detectors.knmod.scoring._MOST_AT_ONCE", 0)
    assert po.knmod(pl.DataFrame(rows)).equals(expected)


def slow_scores(rows, k, max_rows):
    points, point_of_row, copies = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    radius = np.empty(len(points))
    for place, to_rows in enumerate(cdist(points, rows)):
        others = np.sort(to_rows[to_rows > 0])
        radius[place] = others[: max(1, min(k, len(others) // 2))].mean()
    weights = np.maximum(cdist(points, points), np.maximum.outer(radius, radius) / 2)
    tree = minimum_spanning_tree(weights).toarray()

    def parts_at(level):
        return connected_components(np.where(tree <= level, tree, 0), directed=False)[1]

    def separations(limit):
        result = np.zeros(len(points))
        for level in np.unique(tree)[::-1]:
            parts = parts_at(level)
            result[np.bincount(parts, copies)[parts] > limit] = level
        return result

    votes = 1 + np.log2(copies).astype(int)
    typical = np.quantile(np.repeat(radius, votes), 0.5, method="lower")
    own, island = separations(max_rows), separations(max(max_rows, len(rows) // 20))
    scores = np.minimum(radius / typical, 1)
    for place in np.flatnonzero(copies <= max_rows):
        parts = parts_at(2.03 * own[place])
        crowd = parts == parts[place]
        mean = np.average(radius[crowd], weights=votes[crowd])
        harmonic = 1 / np.average(1 / radius[crowd], weights=votes[crowd])
        yardstick = np.clip(typical, harmonic / 1.25, mean * 1.25)
        scores[place] = min(island[place], 1.5 * own[place]) / yardstick
    return scores[point_of_row]


@pytest.mark.parametrize("seed", range(8))
def test_scores_follow_the_documented_formula(seed):
    # With k past the row count the neighbour graph is complete, as the oracle's is.
    rows = scene(seed)
    result = table(rows).outliers.knmod(scale="none", k=300, max_cluster_size=8)
    np.testing.assert_allclose(result["outlier_score"], slow_scores(rows, 300, 8), rtol=1e-9)


def test_a_far_row_that_sees_two_clusters_does_not_set_their_distance():
    line = [[x, 0.0] for x in np.linspace(0, 10, 1000)]
    beside = [[10.3 + x, 0.0] for x in np.linspace(0, 0.3, 25)]
    result = table([*line, *beside, [10.15, 1e4]]).outliers.knmod(scale="none", threshold=100)
    assert flagged(result) == [1025]
