"""The neighbour methods beside their peers, in one run: python -m benchmarks neighbours"""

from functools import partial
from statistics import geometric_mean

import numpy as np
import polars as pl
from pykdtree.kdtree import KDTree
from pyod.models.cof import COF
from scipy.spatial import cKDTree
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import scale

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, in_new_process, row, seconds
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.index import Index

K = 20
METHODS = ("knmod", "lof", "knn", "inflo", "cof")
COLUMNS = (
    "`knmod`",
    "`lof`",
    "`knn`",
    "Search alone",
    "`inflo` time / `lof`",
    "`cof` time / `lof`",
)
MOST_TREE_FEATURES = 20  # beyond this the peers' trees take minutes, which would flatter the mean


def suite():
    random = np.random.default_rng(0)
    yield "500,000 x 3 Gaussian", random.normal(size=(500_000, 3))
    yield "100,000 x 8 Gaussian", random.normal(size=(100_000, 8))
    yield "300,000 x 5 lognormal", random.lognormal(size=(300_000, 5))
    yield "40,000 x 60 Gaussian", random.normal(size=(40_000, 60))
    for name in ("cover", "shuttle") if has_data() else ():
        values = np.load(DATA / "adbench" / f"{name}.npz")["X"].astype(float)
        yield f"{name}, {len(values):,} x {values.shape[1]}", values


def ratios(values):
    """`knmod`'s seconds, and the ratio for each of COLUMNS."""
    frame, standard = pl.DataFrame(values), np.ascontiguousarray(scale(values))
    ours = {name: seconds(lambda n=name: getattr(po, n)(frame, k=K), budget=1) for name in METHODS}
    lof = seconds(lambda: LocalOutlierFactor(K, n_jobs=-1).fit(standard))
    over_trees = None
    if values.shape[1] <= MOST_TREE_FEATURES:
        search = seconds(lambda: Index(standard, Groups.of_sizes([len(values)])).neighbours(K), 1)
        over_trees = (
            min(
                seconds(lambda: KDTree(standard).query(standard, K + 1), 1),
                seconds(lambda: cKDTree(standard).query(standard, K + 1, workers=-1), 1),
            )
            / search
        )
    over_lof = [lof / ours[name] for name in ("knmod", "lof", "knn")]
    return ours["knmod"], [
        *over_lof,
        over_trees,
        ours["inflo"] / ours["lof"],
        ours["cof"] / ours["lof"],
    ]


def main():
    header("Input", "`knmod` time", *COLUMNS)
    table = []
    for name, values in suite():
        elapsed, measured = ratios(values)
        table.append(measured)
        row(name, f"{elapsed:.2f} s", *(f"{ratio:.1f}x" if ratio else "" for ratio in measured))
    means = (geometric_mean(filter(None, column)) for column in zip(*table, strict=True))
    row("Geometric mean", "", *(f"**{mean:.1f}x**" for mean in means))

    # PyOD's holds the distance of every pair, so it cannot take the tables above.
    header("Gaussian", "`cof`", "PyOD's COF", "Ratio")
    for rows in (1000, 5000):
        values = np.random.default_rng(0).normal(size=(rows, 8))
        ours = seconds(partial(po.cof, pl.DataFrame(values), k=K), budget=1)
        peer = seconds(partial(COF(n_neighbors=K).fit, values), budget=1)
        row(f"{rows:,} x 8", f"{ours:.3f} s", f"{peer:.2f} s", f"{peer / ours:.0f}x")

    header("A new process", "Time", "Peak memory")
    elapsed, peak = in_new_process(
        "import numpy as np, polars as pl, polars_outliers as po\n"
        "po.knmod(pl.DataFrame(np.random.default_rng(0).normal(size=(10**6, 8))))"
    )
    row("1,000,000 x 8 Gaussian", f"{elapsed:.1f} s", f"{peak:.2f} GB")
