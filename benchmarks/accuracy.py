"""Mean accuracy on the ADBench sets, with default settings: python -m benchmarks accuracy"""

from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import scale

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, row
from benchmarks.scenes import local_outliers, outlying_clusters

METHODS = ("detect", "knmod", "knn", "lof", "inflo", "cof", "ospca")
MOST_ROWS = 8000


class Accuracy(NamedTuple):
    roc_auc: float
    average_precision: float


def labelled_sets(folder):
    for path in sorted((folder / "adbench").glob("*.npz")):
        with np.load(path) as arrays:
            values, labels = arrays["X"].astype(float), arrays["y"]
        if len(values) > MOST_ROWS:
            kept = np.random.default_rng(0).choice(len(values), MOST_ROWS, replace=False)
            values, labels = values[kept], labels[kept]
        yield values, labels


def with_irrelevant_columns(sets):
    """Half as many columns again: Gaussian noise, small counts and coin tosses in turn."""
    random = np.random.default_rng(1)
    kinds = (
        random.standard_normal,
        lambda n: random.integers(0, 4, n),
        lambda n: random.random(n) < 0.3,
    )
    for values, labels in sets:
        noise = [kinds[place % 3](len(values)) for place in range(max(values.shape[1] // 2, 1))]
        yield np.column_stack((values, *noise)), labels


def mean_accuracy(scorer, sets):
    measured = []
    for values, labels in sets:
        scores = scorer(values)
        measured.append((roc_auc_score(labels, scores), average_precision_score(labels, scores)))
    return Accuracy(*np.mean(measured, axis=0))


def ours(method):
    return lambda values: getattr(po, method)(pl.DataFrame(values, orient="row"))["outlier_score"]


PEERS = {
    "IsolationForest": lambda x: -IsolationForest(random_state=0).fit(x).score_samples(x),
    "scikit-learn, 5th neighbour": lambda x: (
        NearestNeighbors().fit(scale(x)).kneighbors()[0][:, -1]
    ),
    "scikit-learn LOF": lambda x: -LocalOutlierFactor().fit(scale(x)).negative_outlier_factor_,
}


def main():
    real = list(labelled_sets(DATA))
    collections = {"ADBench": real, "With irrelevant columns": list(with_irrelevant_columns(real))}
    for name, scene in (
        ("Local outliers", local_outliers),
        ("Outlying clusters", outlying_clusters),
    ):
        collections[name] = [scene(np.random.default_rng(seed)) for seed in range(10)]
    header("Method", *collections)
    for name, scorer in ({f"`{method}`": ours(method) for method in METHODS} | PEERS).items():
        results = (mean_accuracy(scorer, sets) for sets in collections.values())
        row(name, *(f"{auc:.3f} / {precision:.3f}" for auc, precision in results))


if __name__ == "__main__" and has_data():
    main()
