"""Why a point was flagged, or was not judged."""

import math

import numpy as np
import polars as pl

from polars_outliers.columns.numbers import about, exactly
from polars_outliers.runtime.arrays import Bools, Floats
from polars_outliers.windows.dates import Dates
from polars_outliers.windows.usual.lanes import Bands

NO_TIME = "not judged: the time is missing"
_NOT_JUDGED = [
    "not judged: the value is missing",
    "not judged: excluded",
    "not judged: a holiday",
    "not judged: too few earlier points",
]


def reasons(
    name: str, unit: str, values: Floats, dates: Dates, bands: Bands, flags: Bools
) -> pl.Series:
    flagged = zip(*(part[flags].tolist() for part in (values, *bands[1:])), strict=True)
    texts = [None, *_NOT_JUDGED, *(_reason(name, unit, *point) for point in flagged)]
    places, skipped = np.zeros(len(values), np.uint32), np.flatnonzero(np.isnan(bands.scores))
    causes = [np.isnan(values[skipped]), dates.excluded[skipped], dates.holidays[skipped]]
    places[skipped] = np.select(causes, [1, 2, 3], 4)
    places[flags] = np.arange(1 + len(_NOT_JUDGED), len(texts))
    return pl.Series(texts, dtype=pl.String).gather(places)


def _reason(name: str, unit: str, value: float, expected: float, low: float, high: float) -> str:
    if math.isnan(expected):
        return f"{name} {exactly(value)}, expected a finite number"
    word, edge = ("most", high) if value > expected else ("least", low)
    # Digits enough to tell the edge from the value and from what was expected.
    gap = min(abs(value - edge), abs(edge - expected))
    return (
        f"{name} {_shown(value, gap)}{unit}, expected about {about(expected, abs(edge - expected))}"
        f"{unit} and at {word} {about(edge, gap)}{unit}"
    )


def _shown(value: float, gap: float) -> str:
    """A metric is often a sum or a mean, whose last digits say nothing."""
    return about(value, min(gap, 1.0)) if math.isfinite(value) else exactly(value)
