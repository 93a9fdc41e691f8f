"""Ten times the size, and approximate search: python -m benchmarks scale"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_outliers as po
from benchmarks.harness import header, in_new_process, row, timed
from benchmarks.inputs import Shape, peer_seconds
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.approximate import ApproximateIndex

START = "import polars as pl, polars_outliers as po\n"


def large_tables(folder):
    header("A new process", "Time of the call", "Peak memory")
    for rows in (10**6, 10**7):
        Shape(rows, 4).table().write_parquet(path := str(folder / "large.parquet"))
        for method in ("knmod", "detect", "ospca"):
            setup = f"{START}table = pl.read_parquet({path!r})\npo.{method}(table.head(50_000))"
            elapsed, peak = in_new_process(f"po.{method}(table)", setup)
            row(f"`{method}`, {rows:,} x 4", f"{elapsed:.1f} s", f"{peak:.2f} GB")
    po.fit(pl.read_parquet(path).head(100_000), "knmod").save(model := str(folder / "m.model"))
    sink = f".sink_parquet({str(folder / 'scored.parquet')!r})"
    elapsed, peak = in_new_process(
        f"po.score(pl.scan_parquet({[path] * 10}), {model!r}){sink}", START
    )
    row(
        "A `knmod` model of 100,000 rows scores 100M into a sink",
        f"{elapsed:.0f} s",
        f"{peak:.2f} GB",
    )


def recall(values):
    index = ApproximateIndex(values, Groups.of_sizes([len(values)]))
    rows = np.arange(0, len(values), len(values) // 1000)
    found = index.neighbours(20).distances[rows]
    index.make_exact(rows)
    return (found <= index.neighbours(20).distances[rows, -1:] * (1 + 1e-12)).mean()


def approximate_search():
    header("300,000 x 60", "Exact", "Approximate", "Over LOF", "Top 1% in common", "Recall")
    gaussian = pl.DataFrame(np.random.default_rng(0).normal(size=(300_000, 60)))
    lof = peer_seconds("LOF", gaussian, gaussian.columns)  # brute force: the same on any data
    for name, table, methods in [
        ("Gaussian", gaussian, (po.knmod, po.lof)),
        ("clusters", Shape(300_000, 60).table(), (po.knmod,)),
    ]:
        found = recall(table.to_numpy(order="c"))
        for method in methods:
            runs = [timed(partial(method, table, search=mode)) for mode in ("exact", "approximate")]
            tops = [
                set(result["outlier_score"].arg_sort(descending=True)[:3000]) for _, result in runs
            ]
            times = (f"{elapsed:.0f} s" for elapsed, _ in runs)
            shared = len(tops[0] & tops[1]) / 3000
            row(
                f"`{method.__name__}`, {name}",
                *times,
                f"{lof / runs[1][0]:.0f}x",
                f"{shared:.1%}",
                f"{found:.2f}",
            )
    row("scikit-learn's LOF, Gaussian", f"{lof:.0f} s", "", "", "", "")


def main():
    with tempfile.TemporaryDirectory() as folder:
        large_tables(Path(folder))
    approximate_search()
