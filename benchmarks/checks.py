"""The check command's replay and time: python -m benchmarks checks"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import polars as pl
from click.testing import CliRunner

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, row, seconds
from polars_outliers.command.app import main as command

OUTAGE, WRONG_UNIT, LOADED_TWICE = INCIDENTS = "2013-11-12", "2013-11-20", "2013-12-12"
NIGHTLY = {"method": "collective", "group_by": "origin", "time": "ts", "every": "1d"}


def write_check(**keys):
    lines = (f"{key} = {json.dumps(value)}" for key, value in keys.items())
    Path("checks.toml").write_text("\n".join(["[[check]]", 'name = "c"', "max_count = 0", *lines]))


def replay(flights, **keys):
    """For each of the last 60 days, how many runs reported something new about it."""
    day, origin = pl.col("ts").dt.date().cast(pl.String), pl.col("origin")
    in_kilometres = pl.when(day == WRONG_UNIT, origin == "JFK").then(pl.col("distance") * 1.609)
    flights = flights.filter(day != OUTAGE).with_columns(
        distance=in_kilometres.otherwise("distance")
    )
    again = flights.filter(day == LOADED_TWICE, origin == "LGA")
    pl.concat([flights, again]).write_parquet("flights.parquet")
    write_check(source="flights.parquet", **NIGHTLY, **keys)
    Path("checks.history.sqlite").unlink(missing_ok=True)
    reports = Counter()
    for night in range(60):
        as_of = str(date(2013, 11, 3) + timedelta(night))
        run = CliRunner().invoke(command, ["check", "checks.toml", "--as-of", as_of, "--json", "-"])
        findings = json.loads(run.stdout)["checks"][0]["findings"]
        reports.update({one["window_start"][:10] for one in findings if one["is_new"]})
    return reports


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
