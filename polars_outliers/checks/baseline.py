"""Fit a check's baseline without the rows that earlier nights would have flagged.

Fitted all at once, a fault of several nights would pass for a second population. So the rows are
taken in order of time, and each part is judged by what came before it.
"""

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Fitted
from polars_outliers.checks.schedule import Timeline
from polars_outliers.columns.names import by_name
from polars_outliers.errors import TooLittleDataError
from polars_outliers.limits import MIN_GROUP_ROWS
from polars_outliers.methods import bind
from polars_outliers.runtime.arrays import Bools, Ints

# Of the rows: the first part, and how far each reaches past those before it. With no flags, all
# the fits together cost about half as much again as the last.
_FIRST_PART, _GROWTH = 1 / 8, 3
_MANY_FLAGS = 0.02  # of a window's rows: a fault, or a drift that the last fit has not seen
_MOST_PARTS = 24


def fit_forward(bound: Bound, rows: pl.LazyFrame, timeline: Timeline) -> Fitted:
    """For a method that judges rows. One that judges windows leaves out its flagged ones itself."""
    time = timeline.schedule.time
    table = rows.select(map(by_name, dict.fromkeys([*bound.reads, time]))).collect()
    moments = table.select(timeline.clock.microseconds(by_name(time))).to_series().alias("")
    windows = timeline.clock.floor(moments.fill_null(0).to_numpy())
    table = table.select(map(by_name, bound.reads))
    # An accepted change starts the baseline again.
    for start in (*sorted(timeline.accepted, reverse=True), windows.min(initial=0)):
        if (after := windows >= start).any() and (
            fitted := _screened(bound, table.filter(after), windows[after])
        ):
            return fitted
    return bound.fit(table)


def _screened(bound: Bound, table: pl.DataFrame, starts: Ints) -> Fitted | None:
    _, windows, sizes = np.unique(starts, return_inverse=True, return_counts=True)
    ends, kept = np.cumsum(sizes), np.zeros(len(table), bool)
    fitted, done, stride = None, 0, 1
    for parts_left in range(_MOST_PARTS, 0, -1):
        reach = _GROWTH * ends[done - 1] if done else _FIRST_PART * len(table)
        least = done - (done - len(sizes)) // parts_left
        stop = min(max(int(np.searchsorted(ends, reach)) + 1, least), len(sizes))
        part = np.flatnonzero((windows >= done) & (windows < stop))
        flags = _flags(bound, fitted, table, part, kept)
        counts = np.bincount(windows[part], flags, stop)[done:]
        if len(many := np.flatnonzero(counts > 1 + _MANY_FLAGS * sizes[done:stop])):
            # Only a fit up to that window can tell which. Through a fault, the parts grow again.
            stop = min(max(done + (int(many[0]) or stride), least), stop)
        stride = 2 * stride if len(many) and not many[0] else 1
        kept[part[~flags & (windows[part] < stop)]] = True
        fitted, done = _fit(bound, table.filter(kept)), stop
        if done == len(sizes):
            break
    return fitted


def _fit(bound: Bound, table: pl.DataFrame) -> Fitted | None:
    try:
        return bound.fit(table)
    except TooLittleDataError:
        return None


def _flags(
    bound: Bound, fitted: Fitted | None, table: pl.DataFrame, part: Ints, kept: Bools
) -> Bools:
    """A new group has no past to differ from."""
    if not fitted or not len(part):
        return np.zeros(len(part), bool)
    flags = (
        bind(bound.method, bound.schema, fitted)
        .run(table[part])["is_outlier"]
        .to_numpy(writable=True)
    )
    if bound.keys and flags.any():
        groups = table.select(pl.struct(map(by_name, bound.keys)).hash()).to_series().to_numpy()
        known, sizes = np.unique(groups[kept], return_counts=True)
        flags &= np.isin(groups[part], known[sizes >= MIN_GROUP_ROWS])
    return flags
