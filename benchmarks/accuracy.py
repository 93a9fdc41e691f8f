"""Mean accuracy on the ADBench sets, with default settings: python -m benchmarks.accuracy"""

from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import scale

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, row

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


def mean_accuracy(scorer, folder):
    measured = []
    for values, labels in labelled_sets(folder):
        scores = scorer(values)
        measured.append((roc_auc_score(labels, scores), average_precision_score(labels, scores)))
    return Accuracy(*np.mean(measured, axis=0))


def ours(method):
    return lambda values: getattr(po, method)(pl.DataFrame(values, orient="row"))["outlier_score"]


PEERS = {
    "IsolationForest": lambda x: -IsolationForest(random_state=0).fit(x).score_samples(x),
    "KNN (5th neighbour)": lambda x: NearestNeighbors().fit(scale(x)).kneighbors()[0][:, -1],
    "LOF": lambda x: -LocalOutlierFactor().fit(scale(x)).negative_outlier_factor_,
}


def main():
    header("Method", "ROC AUC", "Average precision")
    for name, scorer in {"`knmod`": ours("knmod"), **PEERS}.items():
        row(name, *(f"{value:.3f}" for value in mean_accuracy(scorer, DATA)))


if __name__ == "__main__" and has_data():
    main()
