"""Awkward clouds of points, and brute-force neighbours."""

import numpy as np

from polars_outliers.runtime.groups import Groups
from polars_outliers.search.index import Index

KINDS = {
    "gaussian": lambda r, n, d: r.normal(size=(n, d)),
    "ties and copies": lambda r, n, d: r.integers(0, 4, (n, d)).astype(float),
    "heavy tails": lambda r, n, d: r.standard_cauchy((n, d)) ** 3,
    "far from the origin": lambda r, n, d: 1e8 + r.integers(0, 30, (n, d)),
    "two scales": lambda r, n, d: r.normal(size=(n, d)) * 1e-4 + 1e9 * (r.random((n, 1)) < 0.3),
    "beyond float32": lambda r, n, d: (
        r.normal(size=(n, d)) * 10.0 ** r.choice([-60, 0, 60], (n, 1))
    ),
    "sorted": lambda r, n, d: np.sort(r.normal(size=(n, d)), axis=0),
}


def distance_matrix(queries, query_groups, index):
    gaps = np.nan_to_num(queries[:, None] - index.points[None], nan=0.0)
    distances = np.sqrt((gaps**2).sum(axis=2))
    distances[query_groups.ids[:, None] != index.groups.ids[None]] = np.inf
    return distances


def assert_nearest(found, distances, k):
    padded = np.pad(distances, ((0, 0), (0, k)), constant_values=np.inf)
    np.testing.assert_allclose(found.distances, np.sort(padded, axis=1)[:, :k], rtol=1e-13)
    np.testing.assert_allclose(
        found.distances, np.take_along_axis(padded, found.points, axis=1), rtol=1e-13
    )
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in found.points)


def random_index(kind, seed):
    random = np.random.default_rng(seed)
    groups = Groups.of_sizes(random.permutation([0, 1, 7, 64, 65, random.integers(100, 700)]))
    points = KINDS[kind](random, groups.offsets[-1], random.choice([1, 2, 3, 9, 33]))
    index = Index(points, groups)
    np.testing.assert_array_equal(index.points, points[index.order])
    return random, index
