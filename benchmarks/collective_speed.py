"""Collective detection's time, memory and search modes: python -m benchmarks collective_speed"""

import tempfile
from functools import partial

import numpy as np
import polars as pl

import polars_outliers as po
from benchmarks.harness import header, in_new_process, row, seconds, timed
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.best_bin import BestBinIndex, fastest_index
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


class TreeAlone(Index):
    def _groups_that_defeat_the_tree(self, *_):
        return []


def search_modes(rows, bins):
    """Building each index, and for "auto" its trials, are part of the time."""
    options = Collective("amount", **DAILY, bins=bins)
    grid = Grid(rows, make_plan(rows.schema, options))
    counts = count_rows(grid, per_group=False).single[0].counts[: grid.window_count]
    points, k = np.sqrt(counts / counts.sum(axis=1, keepdims=True)), options.k
    shared, visits = (points, Groups.of_sizes([len(points)])), 1 + options.max_backtracks
    modes = {
        "The exact tree alone": partial(TreeAlone, *shared),
        '`search="exact"`': partial(Index, *shared),
        '`search="approximate"`': partial(BestBinIndex, *shared, visits),
        '`search="auto"`': partial(fastest_index, *shared, k, visits),
    }

    def search(make):
        index = make()
        return index, index.neighbours(k).distances

    few = points[:5000], Groups.of_sizes([5000])
    for index in (Index(*few), BestBinIndex(*few, 2)):  # compiles
        index.neighbours(k)
    header(f"{len(points):,} windows, {bins} bins", "Search", "Over the tree", "Recall", "Leaves")
    tree = furthest = None
    for name, make in modes.items():
        elapsed, (index, distances) = timed(partial(search, make))
        distances = index.in_input_order(distances)
        if tree is None:
            tree, furthest = elapsed, distances[:, -1:] * (1 + 1e-12)
        recall, leaves = (distances <= furthest).mean(), getattr(index, "bins", "")
        row(name, f"{elapsed:.2f} s", f"{tree / elapsed:.1f}x", f"{recall:.3f}", leaves)


def accuracy_of_modes(rows):
    header('`against="all"`, 100,000 windows', "F1")
    for mode in ("exact", "approximate"):
        f1 = measure(Scene("", rows, "1d"), "price spike", 0.02, against="all", search=mode).f1
        row(f'`search="{mode}"`', f"{f1:.3f}")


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
    accuracy_of_modes(rows)
    from_parquet(rows)
    search_modes(rows, 12)
    search_modes(shop_rows(random, random.poisson(100, (3000, 100))), 24)
