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
