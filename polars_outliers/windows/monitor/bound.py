"""`monitor` bound to a schema."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Judgement, Scope, Source, added_columns
from polars_outliers.columns.names import Schema, by_name, expand
from polars_outliers.columns.results import WINDOW_START, is_result
from polars_outliers.columns.roles import is_text, stated_roles
from polars_outliers.columns.types import check_key_types, check_time_type
from polars_outliers.errors import LimitError
from polars_outliers.limits import MAX_FEATURES
from polars_outliers.runtime.calls import calling
from polars_outliers.windows.clock import Clock
from polars_outliers.windows.monitor import Monitor
from polars_outliers.windows.monitor.feed import take_census
from polars_outliers.windows.monitor.findings import measurements
from polars_outliers.windows.monitor.judge import Change
from polars_outliers.windows.usual.lanes import FEWEST_POINTS

TOO_EARLY = f"not judged: fewer than {FEWEST_POINTS} earlier windows"
_OWN_NAMES = {"outlier_score": "score", "is_outlier": "flagged", "outlier_reason": "reason"}


class BoundMonitor(Bound):
    unit, scope = "window", Scope.TABLE
    aspects = ("kind", "column", "segment")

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
        return self._measure(source, self.method, self.added)

    def judge(self, rows: pl.LazyFrame, changes: Sequence[Change] = ()) -> Judgement:
        """The findings. A window with none is there with its volume."""
        method = replace(self.method, output="metrics")
        more = {"n_rows": pl.UInt32(), "values": pl.List(pl.String)}
        metrics = self._measure(rows, method, added_columns(method, self.time_type) | more, changes)
        flagged, window = pl.col("is_outlier"), [*map(by_name, self.keys), pl.col(WINDOW_START)]
        is_volume = (pl.col("metric") == "rows") & pl.col("segment").is_null()
        units = metrics.filter(flagged | (is_volume & ~flagged.any().over(window)))
        too_early = pl.when(pl.col("outlier_score").is_null()).then(pl.lit(TOO_EARLY))
        units = units.with_columns(pl.col("outlier_reason").fill_null(too_early))
        return Judgement(units, np.array([self.method.threshold or 1.0]), metrics=metrics)

    def unit_of_row(self) -> dict[str, pl.Expr]:
        return {WINDOW_START: self.clock.window_start(by_name(self._time))}

    def blames(self, findings: pl.DataFrame, own: Callable[[str], pl.Expr]) -> pl.Expr:
        kind, segment, values = pl.col("kind"), pl.col("segment"), pl.col("values")
        segments = findings["segment"].drop_nulls()
        inside = [
            segment == f"{name}=" + own(name).cast(pl.String)
            for name in self.reads
            if segments.str.starts_with(f"{name}=").any()
        ]
        blamed = (segment.is_null() | pl.any_horizontal(False, *inside)) & (kind != "lost_value")
        for found, name in findings.select("kind", "column").unique().rows():
            if found == "nulls":
                column = own(name).fill_nan(None) if self.schema[name].is_float() else own(name)
                holds = column.is_null()
            elif found == "sentinel" and self.schema[name].is_numeric():
                numbers = values.cast(pl.List(pl.Float32), strict=False)
                holds = numbers.list.contains(own(name).cast(pl.Float32))
            elif found == "new_value" or (found == "sentinel" and is_text(self.schema[name])):
                holds = values.list.contains(own(name).cast(pl.String))
            else:
                continue
            blamed &= holds | (kind != found) | pl.col("column").ne_missing(name)
        return blamed

    def _measure(
        self,
        source: Source,
        method: Monitor,
        wanted: dict[str, pl.DataType],
        changes: Sequence[Change] = (),
    ) -> pl.DataFrame:
        with calling("monitor"):
            if isinstance(source, pl.DataFrame | pl.LazyFrame):
                source = source.select(map(by_name, self.reads))
            feed = take_census(source, self._time, self.clock, self.keys)
            types = {name: self.schema[name] for name in self.columns["features"]}
            found = measurements(source, feed, method, types, changes)
        order = [
            "group",
            "cell",
            ~pl.col("flagged"),
            -pl.col("score"),
            "kind",
            "column",
            "metric",
            "segment",
        ]
        found = found.sort(order, nulls_last=True)
        starts = self.clock.to_times(
            feed.calendar.starts[feed.slots] if feed.calendar else np.empty(0, int)
        )
        found = found.with_columns(
            window_start=starts.gather(found["cell"]),
            since=starts.gather(found.select(pl.when("flagged").then("first")).to_series()),
            n_rows=pl.Series(feed.rows).gather(found["cell"]),
        )
        own = (name.removesuffix(method.suffix) for name in wanted)
        added = found.select(
            pl.col(_OWN_NAMES.get(name, name)).cast(dtype).alias(full)
            for name, (full, dtype) in zip(own, wanted.items(), strict=True)
        )
        return feed.keys[found["group"]].hstack(added) if self.keys else added
