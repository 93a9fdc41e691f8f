"""`monitor` bound to a schema."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Judgement, Scope, Source
from polars_outliers.columns.names import Schema, by_name, expand
from polars_outliers.columns.results import WINDOW_START, is_result
from polars_outliers.columns.roles import stated_roles
from polars_outliers.columns.types import check_key_types, check_time_type
from polars_outliers.errors import LimitError
from polars_outliers.limits import MAX_FEATURES
from polars_outliers.runtime.calls import calling
from polars_outliers.windows.clock import Clock
from polars_outliers.windows.monitor import Monitor
from polars_outliers.windows.monitor.feed import take_census
from polars_outliers.windows.monitor.findings import measurements

_OWN_NAMES = {"outlier_score": "score", "is_outlier": "flagged", "outlier_reason": "reason"}


class BoundMonitor(Bound):
    unit, scope = "window", Scope.TABLE

    def __init__(self, method: Monitor, schema: Schema, fitted: None) -> None:
        keys, (self._time,) = (
            expand(schema, method.group_by, "group_by"),
            expand(schema, method.time, "time"),
        )
        check_key_types(schema, keys)
        check_time_type(self._time, schema[self._time])
        stated_roles(schema, method.roles)
        named = (
            [name for name in schema if not is_result(name) and schema[name] != pl.Object]
            if method.features is None
            else method.features
        )
        features = [
            name for name in expand(schema, named, "features") if name not in (*keys, self._time)
        ]
        if len(features) > MAX_FEATURES:
            raise LimitError(
                f"{len(features):,} columns are past the limit of {MAX_FEATURES:,}. Name fewer."
            )
        self.clock = Clock(
            self._time,
            schema[self._time],
            method.every or "",
            method.time_zone,
            method.start,
            method.end,
        )
        super().__init__(
            method, schema, fitted, {"features": features, "group_by": keys, "time": [self._time]}
        )

    @property
    def time_type(self) -> pl.DataType:
        return self.clock.dtype

    def run(self, source: Source) -> pl.DataFrame:
        with calling("monitor"):
            if isinstance(source, pl.DataFrame | pl.LazyFrame):
                source = source.select(map(by_name, self.reads))
            feed = take_census(source, self._time, self.clock, self.keys)
            types = {name: self.schema[name] for name in self.columns["features"]}
            found = measurements(source, feed, self.method, types)
        found = found.sort(
            "group",
            "cell",
            "flagged",
            "score",
            "kind",
            "column",
            "metric",
            descending=[False, False, True, True, False, False, False],
            nulls_last=True,
        )
        starts = self.clock.to_times(
            feed.calendar.starts[feed.slots] if feed.calendar else np.empty(0, int)
        )
        found = found.with_columns(
            window_start=starts.gather(found["cell"]),
            since=starts.gather(found.select(pl.when("flagged").then("first")).to_series()),
        )
        own = (name.removesuffix(self.method.suffix) for name in self.added)
        added = found.select(
            pl.col(_OWN_NAMES.get(name, name)).cast(dtype).alias(full)
            for name, (full, dtype) in zip(own, self.added.items(), strict=True)
        )
        return feed.keys[found["group"]].hstack(added) if self.keys else added

    def judge(self, rows: pl.LazyFrame) -> Judgement:
        """A window that was judged and has no finding is there with its volume."""
        method = replace(self.method, output="metrics")
        metrics = BoundMonitor(method, self.schema, None).run(rows)
        return Judgement(metrics, np.array([self.method.threshold or 1.0]))

    def unit_of_row(self) -> dict[str, pl.Expr]:
        return {WINDOW_START: self.clock.window_start(by_name(self._time))}
