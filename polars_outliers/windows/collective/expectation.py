"""How large a squared deviation should be for a window of its size, and how surprising one is.

The expectation is a + b * noise, where `noise` is what sampling alone would give. Real windows
differ by more: rows come in baskets (b above 1), and days differ however large they are (a).
"""

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups

FEWEST_WINDOWS = 5  # to compare one with; as for the rows of a group
# The rest are tuned on `benchmarks collective_accuracy`.
_ROUNDS = 5
_PRIOR_WINDOWS = 3.0  # how many windows' worth of the overall fit each pool starts with
_SPREAD_PRIOR_WINDOWS = 30.0
_LEAST_SPREAD, _DOUBT = 0.1, 20
_SAMPLING_CENTRE, _SAMPLING_SPREAD = 0.85, 0.3  # of a chi-squared's cube root, at about 2 degrees
_OUTLYING = 3.5


def fit_expectation(
    squares: Floats, noise: Floats, pools: Groups, usable: Bools, cap: float
) -> tuple[Floats, Floats]:
    """Per window, its pool's a and b. A square counts as at most `cap` times its expectation."""
    overall = np.maximum(np.median(squares[usable] / noise[usable]) if usable.any() else 1.0, 1.0)
    ratio = np.maximum(_shrunk_median(squares / noise, pools, usable, overall, 1.0), 1.0)
    b = (1 + ratio) / 2
    a = (ratio - 0.9) / 2 * _shrunk_median(noise, pools, usable, float(noise.min()), 1e-9)
    for _ in range(_ROUNDS):
        # Each part grows or shrinks by the mean miss among the windows that it explains.
        floor = pools.per_row(a)
        expected = floor + pools.per_row(b) * noise
        miss = np.minimum(squares / expected, cap)
        for part, share in ((a, usable * floor / expected), (b, usable * (1 - floor / expected))):
            part *= (pools.sum(share * miss) + 1) / (pools.sum(share) + 1)
        b = np.maximum(b, 1.0)
    return pools.per_row(a), pools.per_row(b)


def surprise(squares: Floats, noise: Floats, calibration: Floats) -> Floats:
    """Each square in standard deviations above its expectation."""
    a, b, centre, spread = calibration
    return (np.cbrt(squares / (a + b * noise)) - centre) / spread


def calibrate(squares: Floats, noise: Floats, pools: Groups, usable: Bools) -> Floats:
    """Per window: a, b, and the centre and spread of the cube root of square over expectation.

    The cube root of a chi-squared value is close to normal. The fit is repeated without the
    windows that stand out, so that many anomalies do not widen it.
    """
    fitted = usable
    for cap in (2.0, 3.0):
        a, b = fit_expectation(squares, noise, pools, fitted, cap)
        root = np.cbrt(squares / (a + b * noise))
        middle = np.median(root[fitted]) if fitted.any() else 1.0
        centre = _shrunk_median(root, pools, fitted, middle, _PRIOR_WINDOWS)
        size = 1.4826 * np.abs(root - pools.per_row(centre))
        overall = np.median(size[fitted]) if fitted.any() else 0.0
        # A short history says little about its own spread.
        overall += max(_SAMPLING_SPREAD - overall, 0) * _DOUBT / (_DOUBT + fitted.sum())
        spread = _shrunk_median(size, pools, fitted, overall, _SPREAD_PRIOR_WINDOWS)
        # A spread measured on few windows may be far too small.
        spread = np.maximum(spread, _LEAST_SPREAD) * (1 + 3 / (1 + pools.sum(fitted)))
        # Windows that agree better than samples would, as on a timetable, earn no stricter test.
        tidiness = pools.per_row(np.maximum(1 - centre / _SAMPLING_CENTRE, 0))
        scale = np.maximum(pools.per_row(spread), tidiness * _SAMPLING_SPREAD)
        calibration = np.array([a, b, pools.per_row(np.maximum(centre, _SAMPLING_CENTRE)), scale])
        fitted = usable & (surprise(squares, noise, calibration) < _OUTLYING)
    return calibration


def far_larger(sizes: Floats, pools: Groups) -> Bools:
    """Windows so much larger than the rest that they alone would set a, and excuse themselves."""
    logs = np.log(sizes)
    excess = logs - pools.per_row(pools.quantile(pools.sort(logs), 0.5))
    lower_spread = pools.quantile(pools.sort(-excess), 0.84)
    return excess > pools.per_row(np.maximum(2 * lower_spread, np.log(2)))


def quantile_where(values: Floats, pools: Groups, keep: Bools, share: float) -> tuple[Floats, Ints]:
    kept = pools.where(keep)
    return kept.quantile(kept.sort(values[keep]), share), kept.sizes


def _shrunk_median(
    values: Floats, pools: Groups, keep: Bools, prior: float, weight: float
) -> Floats:
    median, sizes = quantile_where(values, pools, keep, 0.5)
    median = median if np.isfinite(median).all() else np.nan_to_num(median)
    return (sizes * median + weight * prior) / (sizes + weight)
