"""Generated data. Each function takes a NumPy generator, a row count and a feature count."""

import numpy as np


def spiral(random, rows, features):
    turn = random.uniform(0, 6, rows)
    curve = np.column_stack((turn * np.cos(turn), turn * np.sin(turn), turn))[:, : max(features, 2)]
    return curve + random.normal(0, 0.05, curve.shape)


def parabola(random, rows, _):
    x = random.normal(size=rows)
    return np.column_stack((x, x * x + random.normal(0, 0.1, rows)))


CLEAN = {
    "Gaussian": lambda random, *shape: random.normal(size=shape),
    "uniform": lambda random, *shape: random.uniform(size=shape),
    "lognormal": lambda random, *shape: random.lognormal(size=shape),
    "prices in cents": lambda random, *shape: random.lognormal(2, 0.8, shape).round(2),
    "Poisson counts": lambda random, *shape: random.poisson(3, shape),
    "whole numbers": lambda random, *shape: random.integers(0, 10, shape),
    "spiral": spiral,
    "parabola": parabola,
}


def local_outliers(random):
    """Ten rows just off a cluster 100 times tighter than its neighbour, and their labels."""
    turn = random.uniform(0, 2 * np.pi, 10)
    strays = random.uniform(0.1, 0.3, (10, 1)) * np.column_stack((np.cos(turn), np.sin(turn)))
    values = np.vstack([strays, random.normal(0, 0.01, (1000, 2)), random.normal(4, 1, (1000, 2))])
    return values, np.arange(len(values)) < 10


def outlying_clusters(random):
    """Tight clusters of 5, 15 and 40 rows away from a crowd of 3,000, and their labels."""
    centres = {5: (7, 0), 15: (-5, 6), 40: (-2, -8)}
    rings = [random.normal(centre, 0.05, (size, 2)) for size, centre in centres.items()]
    values = np.vstack([*rings, random.normal(size=(3000, 2))])
    return values, np.arange(len(values)) < sum(centres)
