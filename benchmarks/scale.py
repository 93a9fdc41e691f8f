"""Ten times the size, and approximate search: python -m benchmarks scale"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_outliers as po
from benchmarks.harness import header, in_new_process, row, timed
from benchmarks.inputs import Shape
from benchmarks.monitor_speed import wide_orders
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.approximate import ApproximateIndex

START = "import polars as pl, polars_outliers as po\n"


def four_columns(rows):
    return Shape(rows, 4).table()


def metrics(rows):
    """A thousand days of each."""
    key, day = np.divmod(np.arange(rows), 1000)
    value = 100 + 10 * (day % 7) + np.random.default_rng(0).normal(0, 3, rows)
    return pl.DataFrame({"key": key, "ts": np.datetime64("2024-01-01") + day, "value": value})


CALLS = [
    ("series", metrics, "'value', group_by='key', time='ts'"),
    ("monitor", wide_orders, "time='ts', every='1d'"),
    *((method, four_columns, "") for method in ("knmod", "detect", "cells", "ospca")),
]


def large_tables(folder, sizes=(10**6, 10**7)):
    header("A new process", *(f"{rows:,} rows" for rows in sizes), "Time", "Memory")
    for method, make, arguments in CALLS:
        measured = []
        for rows in sizes:
            if not (path := folder / f"{make.__name__}{rows}.parquet").exists():
                make(rows).write_parquet(path)
            setup = f"{START}table = pl.read_parquet({str(path)!r})\n"
            setup += f"po.{method}(table.head(100_000), {arguments})"
            measured.append(in_new_process(f"po.{method}(table, {arguments})", setup))
        growth = (f"{large / small:.1f}x" for small, large in zip(*measured, strict=True))
        row(f"`{method}`", *(f"{took:.1f} s, {peak:.2f} GB" for took, peak in measured), *growth)

    header("A new process", "Time", "Peak memory")
    path = str(path)
    po.fit(pl.read_parquet(path).head(100_000), "knmod").save(model := str(folder / "m.model"))
    sink = f".sink_parquet({str(folder / 'scored.parquet')!r})"
    elapsed, peak = in_new_process(
        f"po.score(pl.scan_parquet({[path] * 2}), {model!r}){sink}", START
    )
    row(
        f"A `knmod` model of 100,000 rows scores {2 * sizes[-1]:,} into a sink",
        f"{elapsed:.0f} s",
        f"{peak:.2f} GB",
    )


def recall(values):
    index = ApproximateIndex(values, Groups.of_sizes([len(values)]))
    rows = np.arange(0, len(values), len(values) // 1000)
    found = index.neighbours(20).distances[rows]
    index.make_exact(rows)
    return (found <= index.neighbours(20).distances[rows, -1:] * (1 + 1e-12)).mean()


def approximate_search(rows=300_000):
    header(f"`knmod`, {rows:,} x 60", "Exact", "Approximate", "Top 1% in common", "Recall")
    gaussian = pl.DataFrame(np.random.default_rng(0).normal(size=(rows, 60)))
    for name, table in [("Gaussian", gaussian), ("clusters", Shape(rows, 60).table())]:
        found, top = recall(table.to_numpy(order="c")), rows // 100
        runs = [timed(partial(po.knmod, table, search=mode)) for mode in ("exact", "approximate")]
        tops = [set(result["outlier_score"].arg_sort(descending=True)[:top]) for _, result in runs]
        times = (f"{elapsed:.0f} s" for elapsed, _ in runs)
        row(name, *times, f"{len(tops[0] & tops[1]) / top:.1%}", f"{found:.2f}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        large_tables(Path(folder))
    approximate_search()
