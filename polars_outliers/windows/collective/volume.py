"""How strange each window's row count is, allowing for trend and for weekday or hour."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.collective.expectation import FEWEST_WINDOWS, fit_expectation
from polars_outliers.windows.collective.silence import count_gaps, gap_numbers

_PHASE_SAMPLES = 3
_LEVEL_WINDOWS = 14  # on each side, at least
_OUTLYING = 3.0
_SPORADIC_GAPS, _SPORADIC_SHARE = 3, 0.1
_UNKNOWN_RHYTHM = 0.2  # the relative spread allowed until each weekday or hour has been seen enough
_LEAST_SPREAD = 0.02


class Series(NamedTuple):
    """Each group's consecutive windows, empty ones included."""

    groups: Groups
    rows: Ints
    phases: Ints
    cycle: int  # windows until the phases repeat; 0 if the windows have no order
    partial: Bools  # may have fewer rows than usual for no fault
    closed: Bools
    length: Floats  # relative to a usual window


class Volume(NamedTuple):
    surprise: Floats
    expected: Floats  # NaN where the group has too few windows to tell
    variance: Floats  # of the logarithm of the count


def volume_surprise(series: Series) -> Volume:
    groups, rows = series.groups, series.rows
    whole = (rows > 0) & ~series.partial
    known = groups.per_row(groups.sum(whole) >= FEWEST_WINDOWS)
    if not known.any():
        return Volume(np.zeros(len(rows)), *np.full((2, len(rows)), np.nan))
    usable = whole & known
    table = pl.DataFrame(
        {"group": groups.ids, "place": groups.positions, "phase": series.phases, "rows": rows}
    )
    for cap in (3.0, 6.0):
        expected, samples = _expected_rows(table, usable, series)
        expected = np.where(known & (expected > 0), expected, 1.0)
        squares = np.log(np.maximum(rows, 1) / expected) ** 2
        # Its own window pulls a short history's expectation toward itself.
        exact = usable & (squares <= 1e-20)
        like_clockwork = groups.per_row(2 * groups.sum(exact) > groups.sum(usable))
        fitted = usable & (~exact | like_clockwork)
        noise = 1 / expected + _LEAST_SPREAD**2
        a, b = fit_expectation(squares, noise, groups, fitted, cap)
        variance = a + b * noise
        variance *= 1 + 2 / np.maximum(samples, 1) + groups.per_row(8 / (1 + groups.sum(fitted)))
        if series.cycle > 1:
            variance += (samples < _PHASE_SAMPLES) * _UNKNOWN_RHYTHM**2
        usable = whole & known & (squares < _OUTLYING**2 * variance)

    high, low = deviations(rows, expected, variance, series.length)
    closed = series.closed
    low = _over_whole_gaps(np.where(series.partial | closed, 0.0, low), rows == 0, closed, groups)
    surprise = np.maximum(high, np.sqrt(low))
    expected = np.where(closed & (rows == 0), 0.0, expected)
    return Volume(np.where(known, surprise, 0.0), np.where(known, expected, np.nan), variance)


def deviations(
    rows: Ints, expected: Floats, variance: Floats, length: Floats
) -> tuple[Floats, Floats]:
    """Standard deviations above the expected count, and the Poisson deviance below it.

    A window of unusual length may hold the usual count, that in proportion, or anything between.
    """
    high = np.log(np.maximum(rows, 1) / (expected * np.maximum(length, 1))) / np.sqrt(variance)
    share = np.minimum(rows / (expected * np.minimum(length, 1)), 1)
    return high, np.maximum(
        2 * (1 - share + share * np.log(np.maximum(share, 1e-300))) / variance, 0
    )


def _expected_rows(table: pl.DataFrame, usable: Bools, series: Series) -> tuple[Floats, Floats]:
    """Trend times rhythm times a moving level, each a median of logarithms; and phase samples."""
    logs = pl.when(pl.Series(usable)).then(pl.col("rows").log())
    table = table.with_columns(log=logs)
    log, in_phase = pl.col("log"), ("group", "phase")
    samples = table.select(log.count().over(in_phase)).to_series()
    if not series.cycle:
        usual = table.select(log.median().over("group").exp()).to_series()
        return usual.to_numpy(), samples.to_numpy()
    lag = series.cycle * -(-7 // series.cycle)
    growth = pl.when(pl.col("place") >= lag).then((log - log.shift(lag)) / lag)
    # Growth is not extended past the last window that had rows.
    place = pl.min_horizontal(
        "place", pl.col("place").filter(pl.col("rows") > 0).max().over("group")
    )
    table = table.with_columns(growth=growth).with_columns(
        trend=pl.col("growth").median().over("group").fill_null(0) * place
    )
    level = log - pl.col("trend")
    rhythm = pl.when(samples >= 2).then(level.median().over(in_phase))
    table = table.with_columns(
        base=rhythm.otherwise(level.median().over("group")) + pl.col("trend")
    )
    rest = table.select(log - pl.col("base")).to_series().to_numpy()
    reach = max(_LEVEL_WINDOWS, 2 * series.cycle)
    return np.exp(
        table["base"].to_numpy() + _moving_median(rest, series.groups, reach)
    ), samples.to_numpy()


def _moving_median(values: Floats, groups: Groups, reach: int) -> Floats:
    """Over the nearest values of the group that are not NaN; a gap takes the one before it."""
    present = ~np.isnan(values)
    kept = groups.where(present)
    median = pl.col("value").rolling_median(2 * reach + 1, center=True, min_samples=1)
    table = pl.DataFrame({"value": values[present], "group": kept.ids})
    medians = np.append(table.select(median.over("group")).to_series(), np.nan)
    before = np.maximum(np.cumsum(present) - 1, groups.per_row(kept.starts))
    return medians[before]


def _over_whole_gaps(evidence: Floats, empty: Bools, closed: Bools, groups: Groups) -> Floats:
    """Each window of a gap gets the whole gap's evidence, which is slight where gaps are common."""
    gap, missed = gap_numbers(~empty, groups), empty & ~closed
    gaps, filled = count_gaps(missed, ~empty, groups), groups.sum(~empty)
    sporadic = (gaps >= _SPORADIC_GAPS) & (gaps > _SPORADIC_SHARE * filled)
    empty_share = np.maximum(groups.sum(missed), 1) / np.maximum(groups.sum(missed) + filled, 1)
    most = groups.per_row(np.where(sporadic, -np.log(empty_share), np.inf))
    total = np.bincount(gap, np.where(missed, np.minimum(evidence, most), 0.0))[gap]
    return np.where(missed & (evidence > 0), total, evidence)


def repeats(counts: Ints) -> tuple[Floats, Ints]:
    """The surprise of every bin's count having one factor, as when a load ran twice; the factor."""
    factor = np.gcd.reduce(counts, axis=1)
    filled = np.count_nonzero(counts, axis=1)
    # Each filled bin is a coin toss, but in a small window one repeated basket is no accident.
    tosses = np.minimum(filled, counts.sum(axis=1) / np.maximum(factor, 1) / 3)
    return np.sqrt(2 * np.log(2) * tosses) * ((factor > 1) & (filled > 1)), factor
