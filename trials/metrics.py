"""Generated metrics with heavy-tailed noise and labelled incidents."""

from datetime import date

import numpy as np
import polars as pl

KINDS = ("spike", "zero", "shift", "no month end")
WARM_DAYS = 70
HURRICANE = date(2012, 10, 29)


def metric(seed, days=730, incidents=8):
    """A daily metric. `incident` numbers the days of each, from 1."""
    random, steps = np.random.default_rng(seed), np.arange(days)
    day = pl.date_range(date(2024, 1, 1), date(2040, 1, 1), eager=True)[:days]
    noise, tail = random.uniform(0.03, 0.1), random.choice([3, 4, 6])
    week = np.exp(random.normal(0, random.choice([0.05, 0.25]), 7))
    usual = 1000 * np.exp(random.uniform(-0.001, 0.002) * steps) * week[steps % 7]
    month_ends = (day == day.dt.month_end()).to_numpy()
    peak = np.where(month_ends, random.uniform(2.5, 4), 1)
    factor, incident = np.exp(noise * random.standard_t(tail, days)), np.zeros(days, int)
    for number, start in enumerate(np.linspace(WARM_DAYS, days - 45, incidents).astype(int), 1):
        kind, start = KINDS[(number + seed) % len(KINDS)], start + random.integers(10)
        span = slice(start, start + 1)
        if kind == "spike":
            factor[span] *= random.uniform(2.5, 6)
        elif kind == "zero":
            factor[span := slice(start, start + random.integers(1, 4))] = 0
        elif kind == "shift":
            factor[start:] *= random.uniform(1.7, 2.5) ** random.choice([-1, 1])
            span = slice(start, start + 10)
        else:
            end = start + month_ends[start:].argmax()
            peak[span := slice(end, end + 1)] = 1
        incident[span] = number
    return pl.DataFrame({"day": day, "value": usual * peak * factor, "incident": incident})


def bike_days(folder):
    hours = pl.read_parquet(folder / "bike_hourly.parquet")
    return hours.group_by(day=pl.col("ts").dt.date()).agg(value=pl.sum("cnt")).sort("day")


def rolling_z_score(table, days=28, cut=3):
    past = pl.col("value").shift()
    z = (pl.col("value") - past.rolling_mean(days)) / past.rolling_std(days)
    return table.select((z.abs() > cut).fill_null(False)).to_series()


def f1(tables, flagger):
    """An incident is caught by any flag in it; each other flagged day is a false alarm."""
    caught = false = planted = 0
    for table in tables:
        flagged = table.filter(flagger(table) & (pl.int_range(pl.len()) >= WARM_DAYS))["incident"]
        caught, false = (
            caught + flagged.filter(flagged > 0).n_unique(),
            false + (flagged == 0).sum(),
        )
        planted += table["incident"].max()
    return 2 * caught / (caught + false + planted)
