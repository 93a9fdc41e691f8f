"""Real and generated tables with anomalies planted in some of their windows."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

import polars_outliers as po

KINDS = ("burst", "price spike", "rescale", "doubling")
FEWEST_ROWS = 100


class Scene(NamedTuple):
    """A table with the columns `key`, `ts` and `amount`."""

    name: str
    rows: pl.DataFrame
    every: str


def shop_rows(random, sizes, start=datetime(2026, 1, 5)):
    """Payments for `sizes[merchant, day]`. Prices and the busy hour vary from day to day."""
    cell = np.repeat(np.arange(sizes.size), sizes.ravel())
    key, day = np.divmod(cell, sizes.shape[1])
    level = random.normal(2.5, 0.5, len(sizes))[key] + random.normal(0, 0.03, sizes.size)[cell]
    hour = random.normal(13.5 + random.normal(0, 0.15, sizes.size)[cell], 3) % 24
    return pl.DataFrame(
        {
            "key": key,
            "ts": np.datetime64(start, "us") + ((day * 24 + hour) * 3.6e9).astype("m8[us]"),
            "amount": random.lognormal(level, 0.7).round(2),
        }
    )


def busy_shop(days=365, seed=0, noise=0.08, trade=1):
    random = np.random.default_rng(seed)
    rhythm = np.resize([0.85, 0.9, 0.95, 1.0, 1.2, 1.4, 0.7], days)
    expected = 1700 * rhythm * 1.001 ** np.arange(days) * random.lognormal(0, noise, days) * trade
    return Scene("generated busy shop", shop_rows(random, random.poisson(expected)[None]), "1d")


def real_scenes(folder):
    baskets = pl.read_parquet(folder / "completejourney.parquet")
    yield Scene("store-weeks", baskets.select("ts", "amount", key="store"), "1w")
    yield Scene("department-days", baskets.select("ts", "amount", key="department"), "1d")
    flights = pl.read_parquet(folder / "nycflights13.parquet")
    yield Scene("airport-days", flights.select("ts", amount="distance", key="origin"), "1d")


def plant(scene, kind, share, seed=0):
    """The tampered table, and its tampered windows as (key, window_start)."""
    random = np.random.default_rng(seed)
    rows = scene.rows.with_columns(window_start=pl.col("ts").dt.truncate(scene.every))
    window = ["key", "window_start"]
    large = rows.group_by(window).len().filter(pl.col("len") >= FEWEST_ROWS).sort(window)
    chosen = large[random.choice(len(large), round(share * len(large)), replace=False)]
    chosen = chosen.with_columns(hour=random.uniform(8, 21, len(chosen)))
    rows = rows.join(chosen, window, how="left", maintain_order="left")
    hit, amount = pl.col("hour").is_not_null(), pl.col("amount")
    if kind == "rescale":
        rows = rows.with_columns(amount * (1 + hit))
    elif kind == "price spike":
        spiked = hit & pl.Series(random.random(len(rows)) < 0.4)
        price = amount.quantile(0.6, "nearest").over("key")
        rows = rows.with_columns(amount=pl.when(spiked).then(price).otherwise(amount))
    else:
        extra = rows.filter(hit)
        if kind == "doubling":  # a second load is seldom an exact copy
            extra = extra.filter(random.random(len(extra)) >= 0.01)
        if kind == "burst":
            seconds = (pl.col("hour") + pl.Series(random.normal(0, 0.5, len(extra)))) * 3600
            moment = pl.col("ts").dt.truncate("1d") + pl.duration(seconds=seconds.cast(pl.Int64))
            extra = extra.with_columns(ts=moment.cast(rows.schema["ts"]))
        rows = pl.concat([rows, extra])
    return rows.select(scene.rows.columns), set(chosen.select(window).rows())


def f1(found, planted):
    return 2 * len(found & planted) / max(len(found) + len(planted), 1)


def flagged_windows(rows, value, every, **options):
    result = po.collective(rows, value, group_by="key", time="ts", every=every, **options)
    return set(result.filter("is_outlier").select("key", "window_start").rows())


class Outcome(NamedTuple):
    """Leaving out the windows that the untouched table flags, but for `f1_with_real_events`."""

    f1: float
    false_alarms: int
    misses: int
    f1_with_real_events: float


def measure(scene, kind, share, **options):
    value = "ts" if kind == "burst" else "amount"
    real_events = flagged_windows(scene.rows, value, scene.every, **options)
    rows, planted = plant(scene, kind, share)
    found = flagged_windows(rows, value, scene.every, **options)
    new, wanted = found - real_events, planted - real_events
    return Outcome(f1(new, wanted), len(new - wanted), len(wanted - new), f1(found, planted))


def doubled_trade(share, seed, days=365):
    """The flagged days, and those with twice the customers, where days vary by 15%."""
    is_doubled = np.random.default_rng([seed, 1]).random(days) < share
    shop = busy_shop(days, seed, noise=0.15, trade=1 + is_doubled)
    flags = po.collective(shop.rows, "amount", time="ts", every="1d")["is_outlier"]
    return set(flags.arg_true()), set(np.flatnonzero(is_doubled).tolist())
