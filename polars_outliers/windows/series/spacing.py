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
    + [DAY, 2 * DAY, 7 * DAY, 14 * DAY, MONTH, 3 * MONTH, 6 * MONTH, 12 * MONTH]
)
_JITTER = 0.2  # in logarithms: a daily job that runs four hours late is still daily


def step_lengths(moments: Ints, groups: Groups, are_times: bool) -> Ints:
    places = groups.starts[:, None] + np.arange(FEWEST_POINTS)
    opening = np.append(moments, 0)[np.minimum(places, np.maximum(groups.offsets[1:, None] - 1, 0))]
    gaps = np.diff(opening, axis=1)
    least = np.min(gaps, axis=1, where=gaps > 0, initial=2**62)
    if not are_times:
        return least
    misses = np.abs(np.log(least[:, None] / _USUAL_STEPS))
    return np.where(misses.min(axis=1) < _JITTER, _USUAL_STEPS[misses.argmin(axis=1)], least)


def steps_from_first(moments: Ints, groups: Groups, lengths: Ints) -> Ints:
    ids = owners(groups)
    return np.rint((moments - moments[groups.starts][ids]) / lengths[ids]).astype(np.int64)
