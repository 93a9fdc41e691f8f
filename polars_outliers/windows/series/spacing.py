"""The step of each series, from its first points alone, so that later ones cannot change it."""

import numpy as np

from polars_outliers.runtime.arrays import Ints
from polars_outliers.runtime.groups import Groups, owners
from polars_outliers.windows.clock import DAY, HOUR, MONTH
from polars_outliers.windows.usual.lanes import FEWEST_POINTS

_SECOND, _MINUTE = HOUR // 3600, HOUR // 60
_USUAL_STEPS = np.array(
    [unit * count for unit in (_SECOND, _MINUTE) for count in (1, 5, 10, 15, 30)]
    + [HOUR * count for count in (1, 2, 3, 4, 6, 8, 12)]
    + [DAY * count for count in (1, 2, 7, 14)]
    + [MONTH * count for count in (1, 2, 3, 4, 6, 12)]
)
_JITTER = 0.2  # in logarithms: a daily job that runs four hours late is still daily
_SPARSEST = 3  # steps between the nearest points: Mondays and Thursdays are on a daily grid


def step_lengths(moments: Ints, groups: Groups, are_times: bool) -> Ints:
    """The grid that the first points are on, or else the usual step that is about their least."""
    places = np.minimum(
        groups.starts[:, None] + np.arange(FEWEST_POINTS), groups.offsets[1:, None] - 1
    )
    gaps = np.diff(moments[places], axis=1)
    least = np.min(gaps, axis=1, where=gaps > 0, initial=2**62)
    grid = np.gcd.reduce(gaps, axis=1)
    on_grid = grid >= least / _SPARSEST
    if are_times:
        misses = np.abs(np.log(least[:, None] / _USUAL_STEPS))
        least = np.where(misses.min(axis=1) < _JITTER, _USUAL_STEPS[misses.argmin(axis=1)], least)
    return np.where(on_grid, grid, least)


def steps_from_first(moments: Ints, groups: Groups, lengths: Ints) -> Ints:
    ids = owners(groups)
    return np.rint((moments - moments[groups.starts][ids]) / lengths[ids]).astype(np.int64)
