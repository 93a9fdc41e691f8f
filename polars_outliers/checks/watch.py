"""Run `monitor` for a check's periods, on as little of the past as each of them needs."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_outliers.bound import Judgement
from polars_outliers.checks.schedule import Period, Timeline
from polars_outliers.columns.names import Schema, by_name
from polars_outliers.columns.results import SINCE, WINDOW_START
from polars_outliers.methods import bind
from polars_outliers.options import Method
from polars_outliers.windows.monitor.bound import BoundMonitor
from polars_outliers.windows.monitor.judge import Change

_EARLY = 0.2  # of the remembered time
_LOOKS_BACK = 4


class Watch:
    """Later rows change no verdict, so periods whose past starts together share one call."""

    def __init__(
        self,
        method: Method,
        schema: Schema,
        rows: pl.LazyFrame,
        timeline: Timeline,
        periods: list[Period],
        changes: Sequence[Change] = (),
    ) -> None:
        self._method, self._schema, self._rows = method, schema, rows
        self._timeline, self._changes = timeline, changes
        self._ends = {
            timeline.remembered(one).start: one.end
            for one in sorted(periods, key=lambda one: one.end or 0)
        }
        self._calls: dict[Period, Judgement] = {}

    def judge(self, period: Period, episodes: Sequence[tuple[int, int]] = ()) -> Judgement:
        """`episodes` are the first and last windows of lasting findings, which must not teach."""
        timeline = self._timeline
        start = timeline.remembered(period).start
        end = self._ends[start]
        for first, last in sorted(episodes, reverse=True):
            if start is not None and first < _early(start, period) and last >= start:
                start = min(start, timeline.remembered(Period(first, end)).start or start)
        for _ in range(_LOOKS_BACK):
            found = self._call(Period(start, end))
            if start is None or not self._began_early(found.units, start, period):
                break
            start = timeline.remembered(Period(start, end)).start
        assert found.metrics is not None
        is_past = pl.col(WINDOW_START).dt.epoch("us") < period.end
        return replace(found, metrics=found.metrics.filter(is_past))

    def _began_early(self, units: pl.DataFrame, start: int, period: Period) -> bool:
        """Then the first windows may have been the strange ones, as in a fault that has ended."""
        standing = units.filter("is_outlier", self._timeline.wanted(WINDOW_START, period))
        if not (standing[SINCE].dt.epoch("us") < _early(start, period)).any():
            return False
        return (
            not self._rows.filter(self._timeline.within(Period(None, start)))
            .head(1)
            .collect()
            .is_empty()
        )

    def _call(self, span: Period) -> Judgement:
        if span not in self._calls:
            bound = bind(self._timeline.for_period(self._method, span), self._schema)
            assert isinstance(bound, BoundMonitor)
            has_no_time = by_name(self._timeline.schedule.time).is_null()
            rows = self._rows.filter(self._timeline.within(span) | has_no_time)
            self._calls = dict(list(self._calls.items())[-_LOOKS_BACK:])  # a backtest makes many
            self._calls[span] = bound.judge(rows, self._changes)
        return self._calls[span]


def _early(start: int, period: Period) -> float:
    return start + _EARLY * ((period.start or start) - start)
