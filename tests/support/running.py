"""Run the command in this process, on checks written from Python values."""

import json
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from click.testing import CliRunner

from polars_outliers.command.app import main

START = datetime(2026, 1, 5)
ROWS = {"source": "data.parquet", "method": "knmod", "features": ["amount"], "max_count": 0}
DAYS = ROWS | {"method": "collective", "time": "ts", "every": "1d"}


class Ran(NamedTuple):
    code: int
    output: str
    checks: list

    @property
    def only(self):
        (check,) = self.checks
        return check


def invoke(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert "Traceback" not in result.output, result.output
    return result


def write_checks(*checks):
    lines = []
    for number, keys in enumerate(checks):
        keys = {"name": f"check {number}"} | keys
        lines.append("[[check]]")
        lines += [
            f"{key} = {json.dumps(value)}" for key, value in keys.items() if value is not None
        ]
    Path("checks.toml").write_text("\n".join(lines))


def check(*checks, as_of=None, extra=()):
    write_checks(*checks)
    report = Path("results.json")
    report.unlink(missing_ok=True)
    moment = ["--as-of", day(as_of) if isinstance(as_of, int) else as_of] if as_of else []
    result = invoke("check", "checks.toml", "--json", report, *moment, *extra)
    results = json.loads(report.read_text())["checks"] if report.exists() else []
    return Ran(result.exit_code, result.output, results)


def day(number):
    """Day 0 is a Monday. As of day n, n days have closed."""
    return str(date(2026, 1, 5) + timedelta(number))


def feed(days, per_day=100, shops=("a",), spread=5.0):
    count = days * per_day * len(shops)
    places = np.arange(count) // len(shops)
    return pl.DataFrame(
        {
            "id": np.arange(count),
            "day": places // per_day,
            "ts": np.datetime64(START, "us") + (places * 86_400 // per_day).astype("m8[s]"),
            "shop": list(shops) * (days * per_day),
            "amount": np.random.default_rng(0).uniform(100 - spread, 100 + spread, count).round(2),
        }
    )


def changed(frame, days, amount):
    on_those_days = pl.col("day").is_in(days)
    return frame.with_columns(amount=pl.when(on_those_days).then(amount).otherwise("amount"))


def save(frame):
    frame.write_parquet("data.parquet")
