"""detect, ospca and conditional beside their peers: python -m benchmarks.linear_speed"""

from functools import partial

import numpy as np
import polars as pl
from pyod.models.pca import PCA
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture

import polars_outliers as po
from benchmarks.harness import header, row, seconds

COMPONENTS = 16
CONTEXT = [f"column_{place}" for place in range(6)]
PAIRS = {
    "detect": (
        po.detect,
        "IsolationForest",
        lambda x: IsolationForest(n_jobs=-1).fit(x).score_samples(x),
    ),
    "ospca": (po.ospca, "PyOD's PCA", lambda x: PCA().fit(x)),
    "conditional": (
        partial(po.conditional, given=CONTEXT, components=COMPONENTS),
        "GaussianMixture",
        lambda x: GaussianMixture(COMPONENTS, random_state=0).fit(x).score_samples(x),
    ),
}
RUNS = [
    ("detect", 10_000, 8),
    ("detect", 300_000, 8),
    ("detect", 300_000, 30),
    ("detect", 5_000_000, 8),
    ("ospca", 1_000_000, 16),
    ("conditional", 200_000, 8),
]


def main():
    header("Method", "Correlated Gaussian input", "Time", "Peer", "Speed-up")
    for method, rows, features in RUNS:
        random, (ours, name, peer) = np.random.default_rng(0), PAIRS[method]
        values = random.normal(size=(rows, features)) @ random.normal(size=(features, features))
        elapsed = seconds(partial(ours, pl.DataFrame(values)))
        ratio = seconds(partial(peer, values)) / elapsed
        row(f"`{method}`", f"{rows:,} x {features}", f"{elapsed:.2f} s", name, f"{ratio:.1f}x")


if __name__ == "__main__":
    main()
