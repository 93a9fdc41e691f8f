"""The whole-row distance of `detect`, against plain loops over the samples that it drew."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from polars_outliers.detectors.detect import scoring
from polars_outliers.detectors.points import Points
from polars_outliers.runtime.groups import Groups


def slow_scores(state, kept, values):
    def weighed(rows):
        return rows - (1 - state["weights"][0]) * np.clip(rows, -3, 3)

    distances = cdist(weighed(values), weighed(kept))

    def second_nearest(kind):
        points, means = state[kind], []
        for shares in state[f"{kind}_shares"]:
            size = min(len(points) // 2, len(shares))
            sample = points[((np.arange(size) + shares[:size]) / size * len(points)).astype(int)]
            means.append(np.sort(distances[:, sample], axis=1)[:, 1])
        return np.mean(means, axis=0)

    plain, clean = second_nearest("plain"), second_nearest("clean")
    isolation = np.maximum(distances / state["yardstick"], state["score"]).min(axis=1)
    distance = 1 + np.sqrt(plain * np.minimum(clean, 1.5**2 * plain)) / state["base"]
    return distance * np.clip(isolation, 1 / 4, 4) ** 0.3


@pytest.mark.parametrize(("rows", "features"), [(60, 1), (700, 3), (3000, 12)])
def test_scores(rows, features):
    values = np.random.default_rng(rows).standard_t(4, (rows, features))
    result = scoring.own_scores(Points(values, Groups.of_sizes([rows]), np.ones(rows, int)), 0)
    expected = slow_scores(result.state, values[result.kept], values)
    np.testing.assert_allclose(result.values, expected, rtol=1e-4)
