"""The check command's replay and time: python -m benchmarks checks"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, row, seconds
from trials.replay import INCIDENTS, replay, write_check

FIRST, DAYS = date(2025, 1, 1), 365
NEEDED = 154  # days, on this night: a check remembers 140 to 168
COUNTRIES = pl.Series(["GB", "DE", "FR", "US", "ES", "IT", "NL", "PL"])


def timings(rows, form, method):
    getattr(po.make_transactions(rows), f"write_{form}")(source := f"payments.{form}")
    options = {"group_by": "merchant"} | (
        {"time": "ts", "every": "1d"} if method == "collective" else {}
    )
    write_check(source=source, method=method, features=["amount", "items"], **options)
    read = f"pl.read_{form}({source!r}{', try_parse_dates=True' * (form == 'csv')})"
    script = (
        "import polars as pl, polars_outliers as po\n"
        f"po.{method}({read}, ['amount', 'items'], **{options})"
    )
    check = ["-m", "polars_outliers", "check", "checks.toml", "--as-of", "2026-03-02", "-o", "out"]
    return [
        seconds(partial(subprocess.run, [sys.executable, *call], stdout=subprocess.DEVNULL), 6)
        for call in (check, ["-c", script])
    ]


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


def night(rows=100_000_000):
    """On a year of daily files."""
    end = FIRST + timedelta(DAYS)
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


def main():
    flights = pl.read_parquet(DATA / "nycflights13.parquet") if has_data() else None
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if flights is not None:
            header("`value`", "Against", "Times that each incident was new", "Other days")
            for value, against in [
                (["distance"], {"baseline": "8w"}),
                (["distance"], {"recent": "1d"}),
                (["distance", "dep_delay"], {"baseline": "8w"}),
            ]:
                reports = replay(flights, value=value, **against)
                times = ", ".join(str(reports.pop(day, 0)) for day in INCIDENTS)
                others = f": {', '.join(day[5:] for day in sorted(reports))}" * (len(reports) < 9)
                row(
                    ", ".join(value),
                    against.get("baseline", "all closed days"),
                    times,
                    f"{len(reports)}{others}",
                )
        header("Check, from process start", "Time", "Reading and the library call", "Ratio")
        for rows in (10_000, 5_000_000):
            for form in ("parquet", "csv"):
                for method in ("knmod", "collective"):
                    ours, plain = timings(rows, form, method)
                    row(
                        f"`{method}`, {rows:,} rows, {form}",
                        f"{ours:.2f} s",
                        f"{plain:.2f} s",
                        f"{ours / plain:.2f}x",
                    )
    night()
