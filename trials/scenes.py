"""Generated data. Each function takes a NumPy generator, a row count and a feature count."""

import numpy as np
import polars as pl

import polars_outliers as po


def spiral(random, rows, features):
    turn = random.uniform(0, 6, rows)
    curve = np.column_stack((turn * np.cos(turn), turn * np.sin(turn), turn))[:, : max(features, 2)]
    return curve + random.normal(0, 0.05, curve.shape)


def parabola(random, rows, _):
    x = random.normal(size=rows)
    return np.column_stack((x, x * x + random.normal(0, 0.1, rows)))


def clusters(random, rows, features):
    """Of unequal sizes and widths."""
    cluster = random.choice(3, (rows, 1), p=[0.55, 0.3, 0.15])
    return random.normal(
        np.array([10, 30, 60])[cluster], np.array([1, 3, 2])[cluster], (rows, features)
    )


def modes(random, *shape):
    """Each column has two of its own."""
    return random.normal(size=shape) + 8 * (random.random(shape) < 0.4)


def sparse(random, *shape):
    return (random.random(shape) < 0.08) * random.lognormal(2, 1, shape).round(2)


def zipf_levels(random, rows, levels):
    shares = 1 / np.arange(1, levels + 1) ** 1.2
    return random.choice(levels, rows, p=shares / shares.sum())


def one_hot(random, rows, features):
    """A quantity, and four levels for each feature."""
    levels = zipf_levels(random, rows, 4 * features)
    return np.column_stack((random.normal(100, 10, rows), np.eye(4 * features)[levels]))


def categorical(random, rows, features):
    """A quantity, and text columns with 4, 8, 16 ... levels, some of them rare."""
    columns = {"amount": random.lognormal(3, 0.5, rows).round(2)}
    for place in range(features):
        levels = pl.Series(zipf_levels(random, rows, 4 << place))
        columns[f"kind{place}"] = "kind " + levels.cast(pl.String)
    return pl.DataFrame(columns)


CLEAN = {
    "Gaussian": lambda random, *shape: random.normal(size=shape),
    "uniform": lambda random, *shape: random.uniform(size=shape),
    "lognormal": lambda random, *shape: random.lognormal(size=shape),
    "prices in cents": lambda random, *shape: random.lognormal(2, 0.8, shape).round(2),
    "Poisson counts": lambda random, *shape: random.poisson(3, shape),
    "whole numbers": lambda random, *shape: random.integers(0, 10, shape),
    "spiral": spiral,
    "parabola": parabola,
    "Pareto": lambda random, *shape: 1 + random.pareto(2.5, shape),
    "three clusters": clusters,
    "two modes a column": modes,
    "sparse": sparse,
    "one-hot": one_hot,
    "categorical": categorical,
}


def clean_table(name, rows, features, seed=7):
    made = CLEAN[name](np.random.default_rng(seed), rows, features)
    return made if isinstance(made, pl.DataFrame) else pl.DataFrame(made, orient="row")


def clean_share(method, name, rows, tables, features):
    """The share flagged of several tables, with every column judged."""
    frame = clean_table(name, rows * tables, features)
    first, *rest = frame.columns
    named = {"features": first, "given": rest or "context"}
    named = named if method == "conditional" else {"features": frame.columns}
    frame = frame.with_columns(table=pl.int_range(pl.len()) // rows, context=True)
    return getattr(po, method)(frame, group_by="table", **named)["is_outlier"].mean()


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
