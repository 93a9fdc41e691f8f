"""The file that `init` writes, night after night: python -m benchmarks nightly"""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir
from datetime import timedelta

from click.testing import CliRunner

from benchmarks.harness import DATA, has_data, header, row, timed
from polars_outliers.command.app import main as command
from trials.feeds import DAY, real_feeds

NIGHTS = 200


def replay(feed, last):
    feed.rows.write_parquet("feed.parquet")
    CliRunner().invoke(command, ["init", "feed.parquet"])
    mornings = [str(last - timedelta(night)) for night in reversed(range(NIGHTS))]
    codes = [
        CliRunner().invoke(command, ["check", "checks.toml", "--as-of", one]).exit_code
        for one in mornings
    ]
    backtest = [
        "backtest",
        "checks.toml",
        "--as-of",
        mornings[-1],
        "--nights",
        str(NIGHTS),
        "--json",
        "-",
    ]
    took, done = timed(
        lambda: subprocess.run(
            [sys.executable, "-m", "polars_outliers", *backtest], capture_output=True
        )
    )
    nights = json.loads(done.stdout)["checks"][0]["nights"]
    same = sum(
        (night["status"] == "failed") == (code == 1)
        for night, code in zip(nights, codes, strict=True)
    )
    return f"{100 * sum(map(bool, codes)) / NIGHTS:.1f}", codes.count(3), same, f"{took:.1f} s"


def main():
    if not has_data():
        return
    header(
        "Feed, last 200 nights",
        "Non-zero in 100",
        "Not evaluated",
        "`backtest` agrees on",
        "Its time",
    )
    for feed in real_feeds(DATA):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            row(feed.name, *replay(feed, feed.rows.select(DAY.max()).item() + timedelta(1)))
