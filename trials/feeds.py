"""Feeds to watch: real ones, harder ones made from those, and generated clean ones."""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

DAY = pl.col("ts").dt.date()
FIRST_DAY = date(2026, 1, 5)


class Feed(NamedTuple):
    """A table whose time is `ts`, and the columns in which incidents are planted."""

    name: str
    rows: pl.DataFrame
    amount: str
    category: str
    segment: str


def real_feeds(folder):
    baskets = pl.read_parquet(folder / "completejourney.parquet")
    flights = pl.read_parquet(folder / "nycflights13.parquet").cast({"distance": pl.Int64})
    third = baskets.filter(pl.col("household") % 3 == 0)
    yield Feed("groceries", third, "amount", "department", "PRODUCE")
    yield Feed("flights", flights, "distance", "carrier", "AA")


def held_out_feeds(folder):
    """No constant was tuned on these."""
    baskets = pl.read_parquet(folder / "completejourney.parquet")
    others = baskets.filter(pl.col("household") % 3 != 0)
    yield Feed("other households", others, "amount", "department", "DRUG GM")
    flights = pl.read_parquet(folder / "nycflights13.parquet")
    yield Feed("LaGuardia", flights.filter(origin="LGA"), "air_time", "carrier", "DL")


def harder(feed, seed=0):
    """The feed with one difficulty at a time, and then with them all."""
    random = np.random.default_rng(seed)

    def thin(rows):
        days = rows.select(DAY.rank("dense") - 1).to_series().to_numpy()
        wanted = 300 * random.lognormal(-0.08, 0.4, days.max() + 1)
        return rows.filter(random.random(len(rows)) < (wanted / np.bincount(days))[days])

    def bursty(rows):
        days = rows.select(DAY.rank("dense")).to_series().to_numpy()
        keys = (days * 17 + random.zipf(1.4, len(rows)) * 31) * 7919 % 5000
        return rows.with_columns(campaign=pl.Series(keys).cast(pl.String).str.zfill(4))

    def repeats(rows):
        return pl.concat([rows, rows.filter(random.random(len(rows)) < 0.1)]).sort("ts")

    def refunds(rows):
        signs = np.where(random.random(len(rows)) < 0.08, -1, 1)
        return rows.with_columns(pl.col(feed.amount) * signs)

    changes = {
        "300 rows a day": thin,
        "dates": lambda rows: rows.with_columns(DAY),
        "a bursty key": bursty,
        "repeats": repeats,
        "refunds": refunds,
    }
    everything = feed.rows
    for name, change in changes.items():
        everything = change(everything)
        yield feed._replace(name=f"{feed.name}, {name}", rows=change(feed.rows))
    yield feed._replace(name=f"{feed.name}, all five", rows=everything)


def orders(sizes, seed=0):
    """A shop's orders, with `sizes` rows on each day."""
    random = np.random.default_rng(seed)
    days = np.repeat(np.arange(len(sizes)), sizes)
    count = len(days)
    hours = random.normal(14, 3.5, count) % 24
    countries = pl.Series(["UK", "Germany", "France", "Spain", "Norway"])
    return pl.DataFrame(
        {
            "order_id": np.arange(count) + 90_000,
            "ts": np.datetime64(FIRST_DAY, "us") + ((days * 24 + hours) * 3.6e9).astype("m8[us]"),
            "country": countries.gather(random.choice(5, count, p=[0.55, 0.2, 0.15, 0.08, 0.02])),
            "sku": "S" + pl.Series(1000 + random.zipf(1.3, count) % 3000).cast(pl.String),
            "price": random.lognormal(2.5, 0.8, count).round(2),
            "quantity": 1 + random.poisson(1.5, count),
            "discount": np.where(random.random(count) < 0.7, np.nan, random.integers(1, 30, count)),
        },
        nan_to_null=True,
    ).sort("ts")


def clean_feeds(days=250, seed=0):
    """Each with a name and its options."""
    random = np.random.default_rng(seed)
    day = np.arange(days)
    tomorrow = np.datetime64(FIRST_DAY) + (day + 1).astype("m8[D]")
    ends_month = tomorrow.astype("M8[M]") == tomorrow
    shapes = {
        "steady": 500 + 0 * day,
        "growth": 200 * 1.008**day,
        "weekly": 600 * np.resize([1, 1.1, 1, 1.2, 1.6, 0.5, 0.2], days),
        "weekdays only": 600 * np.resize([1, 1, 1, 1, 1, 0, 0], days),
        "month ends": 400 * (1 + 2 * ends_month),
        "every second day": 500 * (1 - day % 2),
        "3 rows a day": 3 + 0 * day,
        "30 rows a day": 30 + 0 * day,
    }
    for name, expected in shapes.items():
        yield name, orders(random.poisson(expected * random.lognormal(0, 0.08, days)), seed), {}
    rows = orders(random.poisson(300, days), seed)
    makers = [
        lambda size: random.normal(50, 10, size),
        lambda size: random.pareto(2, size).round(2),
        lambda size: random.poisson(2, size),
        lambda size: random.choice(list("abcdef"), size),
        lambda size: np.where(random.random(size) < 0.1, np.nan, random.normal(0, 1, size)),
    ]
    more = {f"x{place}": makers[place % len(makers)](len(rows)) for place in range(93)}
    yield "100 columns", rows.hstack(pl.DataFrame(more, nan_to_null=True)), {}
    rows, weights = (
        orders(random.poisson(20_000, days * 2 // 3), seed),
        random.lognormal(0, 1, 1000),
    )
    shops = random.choice(1000, len(rows), p=weights / weights.sum())
    yield "1,000 groups", rows.with_columns(shop=shops), {"group_by": "shop"}
