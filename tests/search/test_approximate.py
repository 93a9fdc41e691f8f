import logging

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from polars_outliers.runtime.groups import Groups
from polars_outliers.search import approximate
from polars_outliers.search.approximate import ApproximateIndex, make_index
from polars_outliers.search.metric import Metric
from tests.support.points import KINDS, assert_nearest, distance_matrix, random_index
from tests.support.scenes import flagged, table


@pytest.fixture
def few_leaves(monkeypatch):
    """So that small tables are approximated as large ones are."""
    monkeypatch.setattr(approximate, "_PROBED_LEAVES", 20)
    monkeypatch.setattr(approximate, "_CELL_LEAVES", 2)
    monkeypatch.setattr(approximate, "_WORTHWHILE_LEAVES", 30)


def wide(rows=6000):
    values = np.random.default_rng(0).normal(size=(rows, 24))
    values[0] += 9
    return values


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_exact_when_it_probes_every_leaf(kind, seed):
    _, exact = random_index(kind, seed)
    index = ApproximateIndex(exact.points, exact.groups)
    distances = distance_matrix(index.points, index.groups, index)
    np.fill_diagonal(distances, np.inf)
    assert_nearest(index.neighbours(9), distances, 9)


def test_recall_is_good_no_distance_is_too_small_and_chosen_rows_become_exact(few_leaves):
    index = ApproximateIndex(wide(3000), Groups.of_sizes([3000]))
    distances = distance_matrix(index.points[:200], Groups.of_sizes([200]), index)
    np.fill_diagonal(distances, np.inf)
    true, found = np.sort(distances)[:, :10], index.neighbours(10).distances[:200]
    assert (found >= true * (1 - 1e-12)).all()
    assert 0.8 < (found <= true[:, -1:] * (1 + 1e-12)).mean() < 1
    index.make_exact(np.arange(200))
    np.testing.assert_allclose(index.neighbours(10).distances[:200], true)


def test_a_query_whose_near_leaves_are_all_barred_still_gets_an_answer(few_leaves):
    index = ApproximateIndex(wide(), Groups.of_sizes([6000]))
    furthest = np.argmax(np.linalg.norm(index.points - index.points[0], axis=1))
    found = index.query(index.points[:1], Groups.of_sizes([1]), 1, np.arange(6000) != furthest)
    assert found.points.tolist() == [[furthest]]


@pytest.mark.parametrize(
    ("features", "search", "allowed", "expected"),
    [
        (24, "auto", 1e12, False),
        (24, "auto", 1e6, True),
        (24, "exact", 0, False),
        (2, "auto", 0, False),
    ],
)
def test_auto_leaves_exact_search_only_where_it_is_slow(
    features, search, allowed, expected, few_leaves, monkeypatch
):
    monkeypatch.setattr(approximate, "MOST_EXACT_WORK", allowed)
    index = make_index(wide()[:, :features], Groups.of_sizes([6000]), Metric.EUCLIDEAN, search)
    assert isinstance(index, ApproximateIndex) == expected


def test_auto_says_when_it_approximates(few_leaves, monkeypatch, caplog):
    monkeypatch.setattr(approximate, "MOST_EXACT_WORK", 0)
    with caplog.at_level(logging.WARNING, "polars_outliers"):
        po.knmod(table(wide()))
    assert "it was approximate" in caplog.text
    assert po.cof(table(wide())).equals(po.cof(table(wide()), search="exact"))


@pytest.mark.parametrize("method", ["knmod", "knn", "lof", "inflo"])
def test_the_strangest_rows_agree_with_exact_search(surface, method, few_leaves):
    exact = getattr(po, method)(table(wide()), search="exact")["outlier_score"]
    result = surface(method, table(wide()), search="approximate")
    assert not result["outlier_score"].equals(exact)
    tops = [set(s.arg_sort(descending=True)[:60]) for s in (exact, result["outlier_score"])]
    assert len(tops[0] & tops[1]) >= 54
    assert flagged(result) == [0]


def test_order_changes_nothing_and_a_saved_model_scores_each_row_alone(few_leaves, tmp_path):
    rows = table(wide())
    forward = po.knmod(rows, search="approximate")
    assert_frame_equal(po.knmod(rows.reverse(), search="approximate").reverse(), forward)
    model, new = po.fit(rows, "lof", search="approximate"), table(wide(300) * 1.01)
    model.save(tmp_path / "m")
    assert_frame_equal(po.score(new[:7], tmp_path / "m"), po.score(new, model)[:7])
