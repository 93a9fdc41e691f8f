"""`series` beside a rolling z-score and a rolling median: python -m benchmarks series"""

from datetime import date

import numpy as np
import polars as pl

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, row, seconds
from trials.metrics import HURRICANE, WARM_DAYS, bike_days, f1, metric, rolling_z_score

SEEDS = range(1000, 1200)  # the model was tuned on 0 to 39
WEEK = [1, 1, 1, 1, 1.2, 0.8, 0.6]
STEADY_DAYS, DECAYING_DAYS = 200, 30


def ours(table):
    return po.series(table, "value", time="day")["is_outlier"]


FLAGGERS = {"`series`": ours, "Rolling z-score": rolling_z_score}


def days(count):
    return pl.date_range(date(2024, 1, 1), date(2040, 1, 1), eager=True)[:count]


def decaying(seed, noise):
    steps = np.arange(STEADY_DAYS + DECAYING_DAYS)
    usual = 100 * np.resize(WEEK, len(steps)) * 0.98 ** np.maximum(steps + 1 - STEADY_DAYS, 0)
    factor = np.exp(np.random.default_rng(seed).normal(0, noise, len(steps)))
    return pl.DataFrame({"day": days(len(steps)), "value": usual * factor})


def accuracy():
    def compare(name, measure):
        row(name, *map(measure, FLAGGERS.values()))

    header("", *FLAGGERS)
    tables = [metric(seed) for seed in SEEDS]
    compare("Generated incidents: F1", lambda flagger: f"{f1(tables, flagger):.2f}")
    clean = [metric(seed, incidents=0) for seed in SEEDS]
    compare(
        "The same without incidents: days flagged",
        lambda flagger: f"{np.mean([flagger(table)[WARM_DAYS:].mean() for table in clean]):.2%}",
    )
    for noise in (0.03, 0.1, 0.15, 0.2):
        own = [decaying(seed, noise) for seed in SEEDS]
        compare(
            f"Decay, with {noise:.0%} noise: reported within {DECAYING_DAYS} days",
            lambda flagger, own=own: (
                f"{np.mean([flagger(t)[STEADY_DAYS:].any() for t in own]):.0%}"
            ),
        )
    if has_data():
        bikes = bike_days(DATA)
        compare(
            "Bike rentals: the hurricane",
            lambda flagger: (
                "flagged" if HURRICANE in bikes["day"].filter(flagger(bikes)) else "missed"
            ),
        )
        compare("Bike rentals: days flagged", lambda flagger: f"{flagger(bikes).mean():.1%}")


def speed(count=10_000, points=1000):
    noise = np.exp(np.random.default_rng(0).normal(0, 0.05, (count, points)))
    table = pl.DataFrame(
        {
            "key": np.repeat(np.arange(count), points),
            "day": np.tile(days(points).to_numpy(), count),
            "value": (100 * np.resize(WEEK, points) * noise).ravel(),
        }
    )
    own = seconds(lambda: po.series(table, "value", time="day", group_by="key"), budget=10)
    bare = seconds(lambda: table.select(pl.col("value").rolling_median(28).over("key")))
    header("", "`series`", "`rolling_median(28).over`", "Ratio")
    row(
        f"{count:,} series of {points:,} days",
        f"{own:.2f} s",
        f"{bare:.2f} s",
        f"{own / bare:.1f}x",
    )


def main():
    accuracy()
    speed()
