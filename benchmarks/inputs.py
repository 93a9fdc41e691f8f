"""Tables of many shapes, and each method's peer."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pyod.models.pca import PCA
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor

import polars_outliers as po
from benchmarks.harness import seconds

ROW_METHODS = ("knmod", "lof", "knn", "inflo", "cof", "detect", "ospca", "conditional")
ON_ROWS = (*ROW_METHODS, "cells")
TIME_METHODS = ("collective", "series", "monitor")
DAYS = 120
COMPONENTS = 16
PEERS = {
    "LOF": lambda x, jobs: LocalOutlierFactor(20, n_jobs=jobs).fit(x),
    "IsolationForest": lambda x, jobs: IsolationForest(n_jobs=jobs).fit(x).score_samples(x),
    "PCA": lambda x, _: PCA().fit(x),
    "GaussianMixture": lambda x, _: (
        GaussianMixture(COMPONENTS, random_state=0).fit(x).score_samples(x)
    ),
}
PEER_OF = dict.fromkeys(ROW_METHODS, "LOF") | {
    "detect": "IsolationForest",
    "cells": "IsolationForest",
    "ospca": "PCA",
    "conditional": "GaussianMixture",
}


class Shape(NamedTuple):
    rows: int
    features: int
    twist: str = ""
    groups: int = 1

    def __str__(self):
        groups = f", {self.groups:,} groups" * (self.groups > 1)
        return f"{self.rows:,} x {self.features}{groups}{', ' * bool(self.twist)}{self.twist}"

    @property
    def names(self):
        return [f"x{place}" for place in range(self.features)]

    def table(self):
        """Five correlated, skewed clusters, and a `key` if there are groups."""
        random = np.random.default_rng(self.features)
        values = random.normal(size=(self.rows, self.features))
        values += 0.5 * values @ random.normal(size=(self.features,) * 2) / self.features**0.5
        values += random.normal(0, 2, (5, self.features))[random.integers(0, 5, self.rows)]
        values[:, ::3] = np.exp(values[:, ::3] / 3)
        if self.twist == "heavy duplicates":
            values = values.round(1)[random.zipf(1.3, self.rows) % self.rows]
        if self.twist == "30% missing":
            values[random.random(values.shape) < 0.3] = np.nan
        table = pl.DataFrame(np.asfortranarray(values), self.names, orient="row").fill_nan(None)
        if self.twist == "sorted":
            table = table.sort("x0")
        if self.twist == "40 text columns":
            words = pl.format("a note of some length, number {}", pl.int_range(pl.len()))
            table = table.with_columns(words.shuffle(n).alias(f"text{n}") for n in range(40))
        if self.groups > 1:
            keys = random.random(self.rows) ** (4 if self.twist == "skewed" else 1)
            table = table.with_columns(key=(keys * self.groups).astype(int))
        return table

    def timed_table(self):
        """With a time `ts` over `DAYS` days, and an hour `step` that counts each group's rows."""
        start, seconds = pl.datetime(2026, 1, 5), pl.int_range(pl.len()) * DAYS * 86_400 // pl.len()
        hours = pl.int_range(pl.len()).over("key") if self.groups > 1 else pl.int_range(pl.len())
        return self.table().with_columns(
            ts=start + pl.duration(seconds=seconds), step=start + pl.duration(hours=hours)
        )

    def call(self, method):
        """The features and options for a method, or None if it cannot take this shape."""
        options = {"group_by": "key"} if self.groups > 1 else {}
        if method == "series":
            return self.names[:1], options | {"time": "step"}
        if method in TIME_METHODS:
            features = self.names if method == "monitor" else self.names[:1]
            return features, options | {"time": "ts", "every": "1d"}
        if method != "conditional":
            return self.names, options
        # The peer's components, unless there are groups: then they follow each group's size.
        options = options or {"components": COMPONENTS}
        return (
            (self.names[:1], options | {"given": self.names[1:]})
            if 1 < self.features <= 100
            else None
        )

    def bound(self, method, table, **changes):
        features, options = self.call(method)
        return partial(getattr(po, method), table, features, **options | changes)


def peer_seconds(name, table, columns):
    """On an array that is ready, but for its gaps. On few rows, one thread may be the faster."""
    values = table.select(columns).to_numpy(order="c")
    fill = SimpleImputer().fit_transform if np.isnan(values).any() else np.asarray
    threads = (-1, 1) if len(values) <= 10_000 and name in ("LOF", "IsolationForest") else (-1,)
    return min(seconds(lambda n=n: PEERS[name](fill(values), n), budget=0.5) for n in threads)


def rolling_median(table):
    """The peer of `series`: each point's distance from the median of the 28 before it."""
    miss = pl.col("x0") - pl.col("x0").rolling_median(28).shift()
    return table.with_columns(miss=miss.over("key") if "key" in table.columns else miss)


def warm_up():
    """A call that is timed only once must find its kernels compiled and loaded."""
    shape = Shape(30_000, 4, "30% missing", 3)
    table = shape.timed_table()
    for method in ON_ROWS + TIME_METHODS:
        shape.bound(method, table)()
