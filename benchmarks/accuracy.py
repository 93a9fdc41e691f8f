"""Mean accuracy on the ADBench sets, with default settings: python -m benchmarks accuracy"""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import scale

from benchmarks.harness import DATA, has_data, header, row
from trials.labelled import labelled_sets, mean_accuracy, mean_flags, ours
from trials.scenes import local_outliers, outlying_clusters

METHODS = ("detect", "knmod", "knn", "lof", "inflo", "cof", "ospca")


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
    header("Default flags on ADBench", "Mean F1", "Sets with a true flag", "Inliers flagged")
    for name in METHODS[:2]:
        f1, found, false_share = mean_flags(name, real)
        row(f"`{name}`", f"{f1:.3f}", round(found * len(real)), f"{false_share:.2%}")


if __name__ == "__main__" and has_data():
    main()
