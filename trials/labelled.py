"""The ADBench sets, and accuracy on them."""

from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

import polars_outliers as po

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


def mean_accuracy(scorer, sets):
    measured = []
    for values, labels in sets:
        scores = scorer(values)
        measured.append((roc_auc_score(labels, scores), average_precision_score(labels, scores)))
    return Accuracy(*np.mean(measured, axis=0))


def ours(method):
    return lambda values: getattr(po, method)(pl.DataFrame(values, orient="row"))["outlier_score"]


def mean_flags(method, sets):
    """Of the default flags: F1, whether any is true, and the share of inliers flagged."""
    measured = []
    for values, labels in sets:
        flags = getattr(po, method)(pl.DataFrame(values, orient="row"))["is_outlier"].to_numpy()
        true = (flags & (labels > 0)).sum()
        measured.append(
            (2 * true / (flags.sum() + labels.sum()), true > 0, flags[labels == 0].mean())
        )
    return np.mean(measured, axis=0)
