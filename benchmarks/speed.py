"""KNMOD and its search beside their peers, in one run: python -m benchmarks.speed"""

import tempfile
from statistics import geometric_mean

import numpy as np
import polars as pl
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import scale

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, in_new_process, row, seconds
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.index import Index

K = 20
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


def compare(values):
    frame, standard = pl.DataFrame(values), np.ascontiguousarray(scale(values))
    whole = Groups.of_sizes([len(values)])
    knmod = seconds(lambda: po.knmod(frame, k=K))
    lof = seconds(lambda: LocalOutlierFactor(K, n_jobs=-1).fit(standard))
    search = seconds(lambda: Index(standard, whole).neighbours(K))
    if values.shape[1] > MOST_TREE_FEATURES:
        return knmod, lof / knmod, search, None
    trees = min(
        seconds(lambda: KDTree(standard).query(standard, K + 1)),
        seconds(lambda: cKDTree(standard).query(standard, K + 1, workers=-1)),
    )
    return knmod, lof / knmod, search, trees / search


def main():
    header("Input", "`knmod`", "Over LOF", "Search alone", "Over the faster KD-tree")
    ratios = []
    for name, values in suite():
        knmod, over_lof, search, over_trees = compare(values)
        ratios.append((over_lof, over_trees))
        trees = f"{over_trees:.1f}x" if over_trees else ""
        row(name, f"{knmod:.2f} s", f"{over_lof:.1f}x", f"{search:.2f} s", trees)
    over_lof, over_trees = (geometric_mean(filter(None, r)) for r in zip(*ratios, strict=True))
    row("Geometric mean", "", f"**{over_lof:.1f}x**", "", f"**{over_trees:.1f}x**")

    header("A new process", "Time", "Peak memory")
    start = "import numpy as np, polars as pl, polars_outliers as po\n"
    small = start + "po.knmod(po.make_transactions(1000))"
    large = start + "po.knmod(pl.DataFrame(np.random.default_rng(0).normal(size=(10**6, 8))))"
    with tempfile.TemporaryDirectory() as cache:
        for name, code in [
            ("1,000 rows, first use (compiles)", small),
            ("1,000 rows, later", small),
            ("1,000,000 x 8 Gaussian", large),
        ]:
            elapsed, peak = in_new_process(code, NUMBA_CACHE_DIR=cache)
            row(name, f"{elapsed:.1f} s", f"{peak:.2f} GB")


if __name__ == "__main__":
    main()
