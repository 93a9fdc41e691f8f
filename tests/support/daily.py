"""A daily metric to plant things in."""

from datetime import date, timedelta

import numpy as np
import polars as pl

FIRST = date(2025, 1, 6)  # a Monday


def on(day):
    return FIRST + timedelta(day)


def daily(days=120, factors=None, seed=0, noise=0.03):
    """About 1,000. `factors` multiplies the days that each key, an index or a range, stands for."""
    values = 1000 * np.exp(np.random.default_rng(seed).normal(0, noise, days))
    for places, factor in (factors or {}).items():
        values[places] *= factor
    return pl.DataFrame({"day": [on(day) for day in range(days)], "value": values})


def flagged(result):
    return result["is_outlier"].arg_true().to_list()
