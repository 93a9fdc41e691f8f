"""What the model holds while it walks along one lane."""

from typing import Any, NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import step
from polars_outliers.windows.usual.lanes import PLAIN, Rules
from polars_outliers.windows.usual.refit import LONGEST_RHYTHM, RECENT, YEAR_OF_WEEKS

_REMEMBERED = 160  # points, or five of the longest period
LONGEST_PERIOD = 2016  # a week of five minutes

STATE = np.dtype(
    [
        ("known", int),  # points that may teach, zeros and flagged ones included
        ("learned", int),  # points that do teach
        ("refit_at", int),  # the value of `learned` at which the next refit is due
        # The run of flagged points on one side, if `side` is not 0.
        ("side", int),
        ("run_start", int),
        ("run", int),
        # Changes of level that became the new normal.
        ("shift", float),  # their sum
        ("last_shift", float),  # the latest, if the series may go back on it
        ("shifted_at", int),
        ("since_shift", int),  # points learned
        # The run of zeros, if `gap` is not 0.
        ("gap_start", int),
        ("gap", int),
        ("gap_chance", float),  # of one such zero
        ("recent", float, RECENT - 1),  # deviations, the latest first
        ("is_signed", bool),  # then zero is a value like any other
        ("is_whole", bool),  # every value so far
        ("is_dead", bool),  # zeros were accepted
        ("is_accepting", bool),  # the next point is the new normal
        ("peaked_early", bool),  # this month's end came on its last workday
    ],
    align=True,
)


class Lane(NamedTuple):
    """One series' part of `Lanes`, and of the result."""

    values: Floats
    steps: Ints
    days: Ints
    marks: Ints
    strictness: Floats
    noise: Floats
    steps_a_day: int
    reach: int  # the most points that a refit sees
    patience: int  # flagged points, after which a change is the new normal
    found: Floats  # (field of `Bands`, point)


class History(NamedTuple):
    """The first three are per point."""

    fates: Ints
    offs: Floats  # the deviation from what was expected
    extras: Floats  # the part that no refit should see: shifts, and the day of the month
    past: Ints  # the points that teach
    season: Floats  # per phase of the rhythm
    months: Floats  # (day of the month, months ago): its deviation
    work: Floats  # for refits


@step
def is_logarithmic(state: Any, rules: Rules) -> bool:
    """Then zeros are followed apart, and a low season is relatively noisier."""
    return rules.kind != PLAIN and not state.is_signed


@step
def longest_period(day: int) -> int:
    """`day` is the steps in one."""
    longest = 7 * day if 7 * day <= LONGEST_PERIOD else day if day <= LONGEST_PERIOD else 0
    return max(longest, LONGEST_RHYTHM if day else YEAR_OF_WEEKS)


@step
def reach_of(period: int) -> int:
    return max(_REMEMBERED, 5 * period)
