"""Days of payments at generated shops."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from trials.tampering import shop_rows

DAILY = {"group_by": "key", "time": "ts", "every": "1d"}


ROW = pl.int_range(pl.len())


AMOUNT = pl.col("amount")


def day(number):
    return datetime(2026, 1, 5) + timedelta(number)  # day 0 is a Monday


def on(*days, key=0):
    return (pl.col("key") == key) & pl.col("ts").dt.truncate("1d").is_in(list(map(day, days)))


def shops(rows=300, merchants=3, days=56, seed=0):
    random = np.random.default_rng(seed)
    return shop_rows(random, random.poisson(np.resize(rows, days) * np.ones((merchants, 1))))


def change(frame, where, **columns):
    return frame.with_columns(
        pl.when(where).then(value).otherwise(name).alias(name) for name, value in columns.items()
    )


def found(result):
    """{(key, day): reason} of the flagged windows."""
    rows = result.filter("is_outlier").select("key", "window_start", "outlier_reason").rows()
    return {(key, (start - day(0)).days): reason for key, start, reason in rows}
