"""`monitor` beside a plain summary of each day: python -m benchmarks monitor_speed"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from benchmarks.harness import header, in_new_process, row, seconds
from trials.feeds import DAY, orders
from trials.incidents import monitor


def wide_orders(rows, days=365, seed=0, first_day=0):
    """Ten columns."""
    random = np.random.default_rng(seed)
    table = orders(random.poisson(rows / days, days), seed)
    return table.with_columns(
        pl.col("ts") + pl.duration(days=first_day),
        pl.col("order_id") + seed * 10**9,
        customer_id=random.integers(0, 500_000, len(table)),
        channel=pl.Series(["web", "shop", "phone"]).gather(random.integers(0, 3, len(table))),
        weight=random.gamma(2, 3, len(table)),
    )


def summary(rows):
    own = cs.exclude("ts")
    return (
        rows.lazy()
        .group_by(DAY)
        .agg(
            (cs.numeric() & own).mean().name.suffix(" mean"),
            cs.string().n_unique().name.suffix(" distinct"),
            own.null_count().name.suffix(" nulls"),
        )
        .collect()
    )


def main():
    header("Rows over 365 days", "`monitor`", "`group_by(day)`", "Ratio")
    for count in (100_000, 1_000_000, 10_000_000):
        rows = wide_orders(count)
        monitor(rows)
        ours, plain = seconds(partial(monitor, rows), 8), seconds(partial(summary, rows))
        row(f"{count:,}", f"{ours:.2f} s", f"{plain:.2f} s", f"{ours / plain:.1f}x")
    del rows
    with tempfile.TemporaryDirectory() as folder:
        for part in range(10):
            month = wide_orders(10_000_000, 36, part, 36 * part)
            month.write_parquet(Path(folder, f"{part}.parquet"))
        call = f"po.monitor(pl.scan_parquet({folder!r}), time='ts', every='1d').collect()"
        took, peak = in_new_process(call, "import polars as pl, polars_outliers as po")
    header("Parquet rows", "Time", "Peak memory")
    row("100,000,000", f"{took:.0f} s", f"{peak:.2f} GB")
