"""KNN, LOF, INFLO and COF against scikit-learn and against their definitions."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

import polars_outliers as po
from tests.support.scenes import table

K = 7


def slow_inflo(distances):
    nearest = np.argsort(distances, axis=1)[:, 1 : K + 1]
    density = 1 / np.sort(distances, axis=1)[:, K]
    spaces = [
        {*own, *np.flatnonzero((nearest == row).any(axis=1))} for row, own in enumerate(nearest)
    ]
    return np.array([density[list(space)].mean() for space in spaces]) / density


def slow_cof(distances):
    nearest, chaining = np.argsort(distances, axis=1)[:, 1 : K + 1], np.zeros(len(distances))
    for row, own in enumerate(nearest):
        tree, rest = [row], list(own)
        for number in range(1, K + 1):
            edges = distances[np.ix_(tree, rest)].min(axis=0)
            chaining[row] += 2 * (K + 1 - number) * edges.min() / (K * (K + 1))
            tree.append(rest.pop(edges.argmin()))
    return chaining / chaining[nearest].mean(axis=1)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("features", [1, 4])
def test_scores_equal_their_oracles(surface, metric, features):
    values = np.random.default_rng(features).lognormal(size=(300, features))
    distances = cdist(values, values, metric.replace("manhattan", "cityblock"))
    oracles = {
        "knn": NearestNeighbors(n_neighbors=K, metric=metric).fit(values).kneighbors()[0][:, -1],
        "lof": -LocalOutlierFactor(K, metric=metric).fit(values).negative_outlier_factor_,
        "inflo": slow_inflo(distances),
        "cof": slow_cof(distances),
    }
    for method, expected in oracles.items():
        result = surface(method, table(values), k=K, metric=metric, scale="none")
        np.testing.assert_allclose(result["outlier_score"], expected, rtol=1e-6, err_msg=method)


def test_the_textbook_example(surface):
    square = table([[0, 0], [0, 1], [1, 1], [3, 0]])
    result = surface("lof", square, ["x0", "x1"], k=2, metric="manhattan", scale="none")
    assert result["outlier_score"].to_list() == pytest.approx([0.875, 4 / 3, 0.875, 2])


def test_a_lof_model_equals_scikit_learns_novelty_mode():
    old, new = np.random.default_rng(0).normal(size=(2, 200, 3))
    scored = po.score(table(new), po.fit(table(old), "lof", k=K, scale="none"))
    expected = -LocalOutlierFactor(K, novelty=True).fit(old).score_samples(new)
    np.testing.assert_allclose(scored["outlier_score"], expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["knn", "lof", "inflo", "cof", "detect"])
def test_a_far_value_of_over_a_third_of_the_rows_is_ordinary(surface, name):
    values = [*[-999] * 400, *np.random.default_rng(0).normal(size=600)]
    assert not surface(name, table(values))[:300]["is_outlier"].any()
