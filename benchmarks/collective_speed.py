"""Collective detection's time, memory and search modes: python -m benchmarks collective_speed"""

import tempfile

import numpy as np
import polars as pl
from sklearn.neighbors import NearestNeighbors

import polars_outliers as po
from benchmarks.harness import header, in_new_process, row, seconds
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.index import Index
from polars_outliers.windows.collective.grid import Grid
from polars_outliers.windows.collective.histograms import count_rows
from polars_outliers.windows.collective.options import Collective
from polars_outliers.windows.collective.plan import make_plan
from trials.tampering import Scene, measure, shop_rows

DAILY = {"group_by": "key", "time": "ts", "every": "1d"}


def against_group_by(rows):
    header("10M rows, 100,000 windows", "`collective`", "Bare `group_by.mean`", "Ratio")
    named = rows.with_columns(key=pl.format("merchant {}", "key"))
    for name, table in [("integer keys", rows), ("text keys", named)]:
        table = table.sort("ts").with_columns(day=pl.col("ts").dt.date())
        ours = seconds(lambda t=table: po.collective(t, "amount", **DAILY), budget=6)
        bare = seconds(lambda t=table: t.group_by("key", "day").agg(pl.col("amount").mean()))
        row(name, f"{ours:.2f} s", f"{bare:.2f} s", f"{ours / bare:.1f}x")


def search_modes(rows):
    options = Collective("amount", **DAILY)
    grid = Grid(rows, make_plan(rows.schema, options))
    counts = count_rows(grid, per_group=False).single[0].counts[: grid.window_count]
    points = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    brute = seconds(
        NearestNeighbors(n_neighbors=options.k, algorithm="brute", n_jobs=-1).fit(points).kneighbors
    )

    def search(backtracks):
        return (
            Index(points, Groups.of_sizes([len(points)]))
            .neighbours(options.k, backtracks)
            .distances
        )

    header('`against="all"`, 100,000 windows', "Search", "Over brute force", "Recall", "F1")
    row("scikit-learn's brute force", f"{brute:.1f} s", "", "", "")
    furthest = search(None)[:, -1:] * (1 + 1e-12)
    for mode, backtracks in [("exact", None), ("approximate", options.max_backtracks)]:
        elapsed = seconds(lambda b=backtracks: search(b))
        recall = (search(backtracks) <= furthest).mean()
        f1 = measure(Scene("", rows, "1d"), "price spike", 0.02, against="all", search=mode).f1
        row(
            f'`search="{mode}"`',
            f"{elapsed:.2f} s",
            f"{brute / elapsed:.1f}x",
            f"{recall:.3f}",
            f"{f1:.3f}",
        )


def from_parquet(rows):
    header("A new process", "Time", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for part in range(10):
            rows.with_columns(pl.col("amount").shuffle(part).over("key")).write_parquet(
                f"{folder}/{part}.parquet"
            )
        elapsed, peak = in_new_process(
            "import polars as pl, polars_outliers as po\n"
            f"po.collective(pl.scan_parquet({folder!r}), 'amount', **{DAILY}).collect()"
        )
    row("100M rows from Parquet", f"{elapsed:.1f} s", f"{peak:.2f} GB")


def main():
    random = np.random.default_rng(0)
    rows = shop_rows(random, random.poisson(100, (1000, 100)))
    against_group_by(rows)
    search_modes(rows)
    from_parquet(rows)
