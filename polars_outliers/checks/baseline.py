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

_PARTS = (1 / 8, 1 / 3, 1)  # of the rows. All the fits together cost about half as much again.
_DRIFT, _ROUNDS = 0.005, 3  # so many of a part's rows are worth another fit, so many times


def fit_forward(bound: Bound, rows: pl.LazyFrame, timeline: Timeline) -> Fitted:
    """For a method that judges rows. One that judges windows leaves out its flagged ones itself."""
    time = timeline.schedule.time
    table = rows.select(map(by_name, dict.fromkeys([*bound.reads, time]))).collect()
    moments = table.select(timeline.clock.microseconds(by_name(time))).to_series().alias("")
    windows = timeline.clock.floor(moments.fill_null(0).to_numpy())
    table, accepted = table.select(map(by_name, bound.reads)), np.isin(windows, timeline.accepted)
    kept, fitted = np.zeros(len(table), bool), None
    shares = np.quantile(windows, _PARTS, method="lower") if len(table) else windows
    # An accepted window is followed by rows like it, which only a fit with it lets pass.
    ends = np.union1d(shares, windows[accepted])
    for start, end in zip([-np.inf, *ends], ends, strict=False):
        part = np.flatnonzero((windows > start) & (windows <= end))
        flagged = part[_flags(bound, fitted, table, part, kept) & ~accepted[part]]
        kept[part], kept[flagged] = True, False
        for _ in range(_ROUNDS):
            fitted = _fit(bound, table.filter(kept))
            # Night by night, a slow drift would have been followed.
            is_still = _flags(bound, fitted, table, flagged, kept)
            kept[flagged[~is_still]], flagged = True, flagged[is_still]
            if (~is_still).sum() <= _DRIFT * len(part):
                break
    return fitted or bound.fit(table)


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
