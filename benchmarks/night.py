"""A night's check on a year of daily files: python -m benchmarks night

NIGHT_ROWS sets their rows in all.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import header, row, seconds
from trials.replay import write_check

FIRST, DAYS = date(2025, 1, 1), 365
NEEDED = 98  # days: a check remembers 84 to 112
COUNTRIES = pl.Series(["GB", "DE", "FR", "US", "ES", "IT", "NL", "PL"])


def write_year(rows):
    random, count = np.random.default_rng(0), rows // DAYS
    for number in range(DAYS):
        day = FIRST + timedelta(number)
        moments = np.sort(random.integers(0, 86_400 * 10**6, count)).astype("m8[us]")
        pl.DataFrame(
            {
                "id": np.arange(count) + number * count,
                "ts": np.datetime64(day, "us") + moments,
                "country": COUNTRIES.gather(random.integers(0, len(COUNTRIES), count)),
                "amount": random.lognormal(3, 1, count).round(2),
                "items": random.poisson(2, count) + 1,
            }
        ).write_parquet(Path("sales", f"day={day}", "0.parquet"), mkdir=True)


def main():
    rows, end = int(os.environ.get("NIGHT_ROWS", 100_000_000)), FIRST + timedelta(DAYS)
    check = ["-m", "polars_outliers", "check", "checks.toml", "--as-of", str(end), "-o", "out"]
    read = (
        "import datetime, polars as pl\n"
        f"pl.scan_parquet('sales').filter(pl.col('day') >= {end - timedelta(NEEDED)!r}).collect()"
    )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_year(rows)
        write_check(source="sales", method="monitor", time="ts", every="1d")
        run = partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
        run([sys.executable, *check])  # compiles, and starts the history
        ours, plain = (
            seconds(partial(run, [sys.executable, *call]), 15) for call in (check, ["-c", read])
        )
    header("From process start", "A night's `monitor` check", f"Reading {NEEDED} days", "Ratio")
    row(f"{rows:,} rows in {DAYS} files", f"{ours:.2f} s", f"{plain:.2f} s", f"{ours / plain:.2f}x")
