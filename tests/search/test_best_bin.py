import numpy as np
import pytest

from polars_outliers.runtime.groups import Groups
from polars_outliers.search import best_bin
from polars_outliers.search.best_bin import BestBinIndex, fastest_index
from polars_outliers.search.index import Index
from tests.support.points import KINDS, assert_nearest, distance_matrix

ONE_GROUP = Groups.of_sizes([6000])


def recall(index, points, k):
    exact = Index(points, index.groups)
    furthest = exact.in_input_order(exact.neighbours(k).distances[:, -1:]) * (1 + 1e-12)
    return np.mean(index.in_input_order(index.neighbours(k).distances) <= furthest)


@pytest.mark.parametrize("kind", KINDS)
def test_distances_are_true_rules_hold_and_small_groups_are_exact(kind):
    random = np.random.default_rng(0)
    index = BestBinIndex(KINDS[kind](random, 1500, 9), Groups.of_sizes([150, 0, 700, 50, 600]), 3)
    distances = distance_matrix(index.points, index.groups, index)
    np.fill_diagonal(distances, np.inf)
    allowed, rows = random.random(1500) < 0.1, np.flatnonzero(random.random(1500) < 0.5)
    among = index.neighbours_among(allowed, rows, 9)
    for found, true in [
        (index.neighbours(9), distances),
        (among, np.where(allowed, distances, np.inf)[rows]),
    ]:
        expected = np.take_along_axis(true, found.points, axis=1)
        np.testing.assert_allclose(found.distances[found.points >= 0], expected[found.points >= 0])
        assert ((found.points >= 0) == np.isfinite(np.sort(true)[:, :9])).all()
        assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in found.points)
    found = index.neighbours(9)
    assert_nearest(type(found)(*(part[:150] for part in found)), distances[:150], 9)


def test_recall_grows_with_bins_and_lists_are_always_full():
    points = np.random.default_rng(0).normal(size=(6000, 12))
    indexes = [BestBinIndex(points, ONE_GROUP, bins) for bins in (2, 11, 51, 93)]
    recalls = [recall(index, points, 80) for index in indexes]
    assert recalls[0] < recalls[1] < 0.95 < recalls[2] < 0.9999 < recalls[3]
    assert (BestBinIndex(points, ONE_GROUP, 1).neighbours(80).points >= 0).all()


def test_bins_are_chosen_only_where_they_pay_and_then_reach_their_recall(monkeypatch):
    random = np.random.default_rng(0)
    points, flat = random.normal(size=(6000, 10)), random.normal(size=(6000, 2))
    assert type(fastest_index(points, ONE_GROUP, 20, 2)) is Index
    monkeypatch.setattr(best_bin, "_FEWEST_POINTS", 1000)
    monkeypatch.setattr(best_bin, "_QUERY_COST", 10)
    assert type(fastest_index(flat, ONE_GROUP, 20, 2)) is Index
    index = fastest_index(points, ONE_GROUP, 20, 2)
    assert type(index) is BestBinIndex
    assert 0.95 < recall(index, points, 20) < 0.99
