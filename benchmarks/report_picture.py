"""Draw docs/report.png: python -m benchmarks report_picture. It needs chromium on the PATH."""

import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from trials.feeds import DAY, FIRST_DAY, orders

DAYS, WEEK = 60, [900, 950, 920, 980, 1100, 600, 500]
CHECKS = """
[[check]]
name = "orders"
source = "orders.parquet"
method = "monitor"
time = "ts"
every = "1d"
"""


def scene():
    """Some skus have been null for three days, and on the last one German prices are in cents."""
    day = (DAY - FIRST_DAY).dt.total_days()
    in_cents = (pl.col("country") == "Germany") & (day == DAYS - 1)
    return orders(np.random.default_rng(0).poisson(np.resize(WEEK, DAYS))).with_columns(
        pl.col("ts").dt.truncate("1s"),
        sku=pl.when((day < DAYS - 3) | (pl.col("order_id") % 5 > 0)).then("sku"),
        price=pl.when(in_cents).then((pl.col("price") * 100).round()).otherwise("price"),
    )


def main():
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        scene().write_parquet(Path(folder, "orders.parquet"))
        Path(folder, "checks.toml").write_text(CHECKS)
        check = [sys.executable, "-m", "polars_outliers", "check", "checks.toml", "-o", "out"]
        for days in (DAYS - 1, DAYS):
            as_of = str(FIRST_DAY + timedelta(days))
            subprocess.run([*check, "--as-of", as_of], cwd=folder, check=False)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 592}, offline=True)
        page.goto(Path(folder, "out", "report.html").as_uri())
        page.screenshot(path=Path(__file__).parents[1] / "docs" / "report.png")
