"""Many series side by side, and how to judge them."""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups

# What a point is for. `ACCEPTED` is on the first point from which a change is the new normal.
JUDGED, TEACHES, ACCEPTED, LAST_WORKDAY = 1, 2, 4, 8
MONTH_END = 31
# Counts and amounts are followed in logarithms, and their zeros apart.
COUNT, AMOUNT, PLAIN = range(3)
FEWEST_POINTS = 6  # before any is judged
LEAST_OF_COUNTS = 0.1  # a count that runs like clockwork may still be a tenth off
_CHANCE = 5e-4
PATIENCE = 7  # windows, and at least two days, after which a change is the new normal


class Times(NamedTuple):
    """Per point."""

    steps: Ints  # since 1970, on the wall clock
    days: Ints  # of the month, if the points are days; otherwise 0. Its last is `MONTH_END`.
    marks: Ints

    def take(self, places: Ints) -> "Times":
        return Times(*(part[places] for part in self))


class Lanes(NamedTuple):
    """Each series in order of time. A NaN is skipped."""

    groups: Groups
    values: Floats
    times: Times
    steps_a_day: Ints  # per lane; 0 unless a day is a whole number of steps
    strictness: Floats  # per point, or one for all: the band's width in standard deviations
    noise: Floats = np.empty(0)  # per point: what sampling alone would give


class Rules(NamedTuple):
    kind: int
    least: float = 0.0  # the narrowest band; for counts and amounts, in logarithms
    is_fault: bool = False  # then a clear change never becomes the new normal by itself
    drifts: bool = False  # whether a week of small deviations counts too
    longest_upper_tail: float = np.inf  # in spreads, so that a missed fault hides no greater one
    threshold: float = 1.0  # the band that is reported, in widths of the usual one
    min_change: float = 0.0
    side: int = 0  # the only one that is judged, if not 0


class Bands(NamedTuple):
    """Per point; NaN where it is not judged."""

    scores: Floats  # 1 at the default band's edge; negative below the expected value
    expected: Floats
    low: Floats
    high: Floats


def strictness_for(tests: Floats | float) -> Floats:
    """The band that about keeps the chance of a false alarm, among so many series, at one value."""
    return np.sqrt(2 * np.log(np.asarray(tests) / _CHANCE)) - 0.5
