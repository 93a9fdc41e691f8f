"""Sixty nights of checks on flights, with three incidents."""

import json
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from click.testing import CliRunner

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
