import numpy as np
import pytest

from polars_outliers.runtime.groups import Groups
from polars_outliers.search import brute
from polars_outliers.search import index as index_module
from polars_outliers.search.distinct import collapse
from polars_outliers.search.index import Index
from polars_outliers.search.metric import Metric
from tests.support.points import KINDS, assert_nearest, distance_matrix, random_index


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_all_points_search_equals_brute_force(kind, seed):
    random, index = random_index(kind, seed)
    k = int(random.choice([1, 5, 20, 70]))
    distances = distance_matrix(index.points, index.groups, index)
    np.fill_diagonal(distances, np.inf)
    assert_nearest(index.neighbours(k), distances, k)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_new_points_with_gaps_and_skips_equal_brute_force(kind, seed):
    random, index = random_index(kind, seed)
    groups = Groups.of_sizes(random.integers(0, 90, len(index.groups)))
    queries = KINDS[kind](random, groups.offsets[-1], index.points.shape[1])
    queries[random.random(queries.shape) < 0.2] = np.nan
    skip = random.random(len(index.points)) < 0.3
    skip[100:300] = True
    distances = distance_matrix(queries, groups, index)
    assert_nearest(index.query(queries, groups, 6), distances, 6)
    distances[:, skip] = np.inf
    assert_nearest(index.query(queries, groups, 6, skip), distances, 6)


@pytest.mark.parametrize("kind", KINDS)
def test_nearest_outside_equals_brute_force(kind):
    random, index = random_index(kind, 0)
    count = len(index.points)
    labels, floors = np.arange(count) // 150, random.random(count)
    rows = np.flatnonzero(random.random(count) < 0.5)
    distances = np.maximum(distance_matrix(index.points, index.groups, index), floors)
    distances[labels[:, None] == labels[None]] = np.inf
    found = index.nearest_outside(rows, labels, floors)
    np.testing.assert_allclose(found.distances, distances[rows].min(axis=1), rtol=1e-13)


@pytest.mark.parametrize(
    ("features", "unit", "rounds"),
    [(14, 1, False), (14, 1, True), (33, 1, True), (14, 1e-10, True), (14, 3e14, True)],
)
@pytest.mark.parametrize("kind", KINDS)
def test_blocked_brute_force_equals_the_tree(kind, features, unit, rounds, monkeypatch):
    monkeypatch.setattr(brute, "rounds_well", lambda *_: rounds)
    points = KINDS[kind](np.random.default_rng(0), 1500, features) * unit
    index = Index(points, Groups.of_sizes([100, 700, 50, 650]))
    by_tree = index.neighbours(20)
    monkeypatch.setattr(Index, "_groups_that_defeat_the_tree", lambda *_: [1, 3])
    by_brute_force = index.neighbours(20)
    np.testing.assert_array_equal(by_tree.points, by_brute_force.points)
    np.testing.assert_allclose(by_tree.distances, by_brute_force.distances, rtol=1e-13)


def test_far_tight_crowds_are_not_rounded():
    points = np.random.default_rng(0).normal(size=(2000, 20))
    points[1700:] += 1000
    forest = Index(points, Groups.of_sizes([1000, 1000]))._forest
    assert [brute.rounds_well(forest, group) for group in (0, 1)] == [True, False]


def test_brute_force_is_chosen_by_the_data_not_by_its_width(monkeypatch):
    chosen = []
    monkeypatch.setattr(
        index_module, "compare_all_pairs", lambda _, group, *__: chosen.append(group)
    )
    random = np.random.default_rng(0)
    flat = random.normal(size=(5000, 2)) @ random.normal(size=(2, 40))
    points = np.vstack([flat, random.normal(size=(5000, 40))])
    Index(points, Groups.of_sizes([5000, 5000])).neighbours(20)
    assert chosen == [1]


@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_among_equal_brute_force(kind):
    random, index = random_index(kind, 1)
    distances = distance_matrix(index.points, index.groups, index)
    np.fill_diagonal(distances, np.inf)
    allowed, asking = random.random((2, len(distances))) < 0.6
    distances[:, ~allowed] = np.inf
    found = index.neighbours_among(allowed, np.flatnonzero(asking), 9)
    assert_nearest(found, distances[asking], 9)


@pytest.mark.parametrize("kind", KINDS)
def test_runs_of_neighbours_equal_all_at_once(kind, monkeypatch):
    monkeypatch.setattr(index_module, "_RUNS_PER_THREAD", 0)
    monkeypatch.setattr(index_module, "_RUNS_PER_WAVE", 3)
    points = KINDS[kind](np.random.default_rng(0), 3000, 3)
    index = Index(points, Groups.of_sizes([3, 0, 2500, 497]))
    runs = [run for wave in index.map_neighbours(7, 200, lambda *run: run) for run in wave]
    assert [row for rows, _ in runs for row in range(3000)[rows]] == list(range(3000))
    for place, expected in enumerate(index.neighbours(7)):
        np.testing.assert_array_equal(np.vstack([near[place] for _, near in runs]), expected)


@pytest.mark.parametrize("features", [3, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_manhattan_search_equals_brute_force(kind, features, monkeypatch):
    monkeypatch.setattr(index_module, "_BRUTE_FORCE_LEAVES", 4)
    index = Index(
        KINDS[kind](np.random.default_rng(0), 500, features),
        Groups.of_sizes([500]),
        Metric.MANHATTAN,
    )
    distances = np.abs(index.points[:, None] - index.points[None]).sum(axis=2)
    np.fill_diagonal(distances, np.inf)
    assert_nearest(index.neighbours(7), distances, 7)


def test_ties_go_to_the_earlier_point():
    index = Index(np.indices((20, 20)).reshape(2, -1).T, Groups.of_sizes([400]))
    distances = distance_matrix(index.points, index.groups, index)
    np.fill_diagonal(distances, np.inf)
    expected = np.argsort(distances, axis=1, kind="stable")[:, :10]
    np.testing.assert_array_equal(index.neighbours(10).points, expected)


def test_close_points_far_from_the_origin_keep_their_distance():
    index = Index(np.array([[100000001, 1e8], [1e8, 100000001]]), Groups.of_sizes([2]))
    assert index.neighbours(1).distances.tolist() == [[np.sqrt(2)], [np.sqrt(2)]]


def test_collapse_finds_copies_within_groups_whatever_the_row_order():
    random = np.random.default_rng(0)
    rows, groups = random.integers(0, 5, (900, 3)).astype(float), Groups.of_sizes([400, 0, 500])
    distinct = collapse(rows, groups)
    np.testing.assert_array_equal(distinct.points[distinct.point_of_row], rows)
    np.testing.assert_array_equal(distinct.groups.ids[distinct.point_of_row], groups.ids)
    assert len(distinct.points) == len(np.unique(np.column_stack((groups.ids, rows)), axis=0))
    shuffled = collapse(rows[groups.argsort(random.random(900))], groups)
    np.testing.assert_array_equal(shuffled.points, distinct.points)
    np.testing.assert_array_equal(shuffled.copies, distinct.copies)


@pytest.mark.parametrize("manhattan", [False, True])
@pytest.mark.parametrize("distance", [1e4, 1e9, 1e30, 1e99])
def test_far_queries_are_exact_and_the_walk_leaves_them_alone(distance, manhattan, monkeypatch):
    random, groups, scans = np.random.default_rng(0), Groups.of_sizes([3000]), []
    points = np.column_stack((random.integers(0, 2, 3000), random.normal(size=(3000, 2))))
    index, queries = Index(points, groups, Metric(manhattan)), random.normal(size=(200, 3))
    queries[:, 0] += distance * random.lognormal(size=200)
    walk = index_module.walk
    monkeypatch.setattr(index_module, "walk", lambda *given: scans.append(walk(*given)))
    skip = random.random(3000) < 0.3
    found = index.query(queries, Groups.of_sizes([200]), 5, skip)
    distances = np.linalg.norm(queries[:, None] - index.points, 1 if manhattan else 2, axis=2)
    assert_nearest(found, np.where(skip, np.inf, distances), 5)
    assert sum(scans) < 200
