"""Fit a rhythm, a trend, a level and a spread to the latest points that were usual."""

from math import floor
from typing import Any

import numpy as np

from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.jit import routine, step

LONGEST_RHYTHM = 14  # that is tried besides a day, a week and a year of weeks
YEAR_OF_WEEKS = 52
RECENT = 7  # points whose mean deviation is judged too
_GAINS = (0.04, 0.15, 0.45)  # how fast the level follows
_FASTER_GAIN = 0.95  # of the loss, for a faster one to be chosen
_TREND_POINTS = 56
_TAIL_POWER = 1.25
_OWN_SIDE = 0.75  # of the evidence on a tail's length

FIT = np.dtype(
    [
        ("unit", float),  # of the scale
        ("level", float),  # at `last_step`
        ("slope", float),  # per step
        ("gain", float),  # the share of a deviation by which the level follows it
        ("spread", float),  # a robust standard deviation
        ("noise", float),  # the mean of what sampling alone would give
        ("fourths", float, 2),  # below and above: the sum of deviations**4, in spreads
        ("recent_spread", float),  # of the mean of `RECENT` deviations
        ("period", int),
        ("last_step", int),
        ("points", int),  # that it was fitted to; 0 before the first fit
    ]
)
# Rows of the scratch array. Per point: its value, step, noise and whether it was judged.
VALUE, STEP, NOISE, TESTED, _REST, _OFF, _WIDTH = range(7)
_SUM, _COUNT, _LEAST, _GREATEST = range(7, 11)
SCRATCH_ROWS = 11


@routine
def refit(fit: Any, season: Floats, work: Floats, count: int, day: int, is_log: bool) -> None:
    """`day` is the steps in one. `is_log` says that low seasons are relatively noisier."""
    week = 7 * day if 7 * day <= len(season) else day
    _detrend(work, count, max(week, LONGEST_RHYTHM))
    fit.period = _choose_period(work, count, day, week, len(season))
    _fit_season(season, work, count, fit.period)
    fit.noise = 0.0
    for at in range(count):
        fit.noise += work[NOISE, at] / count
    for at in range(count):
        own = season[phase(work[STEP, at], fit.period)]
        work[_REST, at] = work[VALUE, at] - own
        work[_WIDTH, at] = widening(fit, work[NOISE, at], own * is_log)
    for at in range(1, count):
        work[_OFF, at - 1] = abs(work[_REST, at] - work[_REST, at - 1]) / work[_WIDTH, at]
    rough = 0.9 * _clipped_mean(work[_OFF], count - 1, 2.5)
    fit.slope = _slope(work, count, max(_TREND_POINTS, 3 * week), rough)
    best = np.inf
    for gain in _GAINS:
        loss = _replay(fit, work, count, gain, rough)
        if loss < _FASTER_GAIN * best:
            best, fit.gain = loss, gain
    _replay(fit, work, count, fit.gain, rough)
    _fit_spread(fit, work, count, count < 2 * max(week, 7) or count < 2 * fit.period)
    fit.last_step, fit.points = int(work[STEP, count - 1]), count


@step
def phase(position: float, period: int) -> int:
    return int(position - period * floor((position + 0.5) / period))


@step
def widening(fit: Any, noise: float, season: float) -> float:
    """How much more than usual a point varies, for its few rows or its low season."""
    if fit.noise > 0:
        return max(noise / fit.noise, 1.0)
    return np.exp(-0.4 * season) if season < -0.2 else 1.0


@step
def side_spread(fit: Any, side: int) -> float:
    """A long tail shows in the kurtosis well before it does in the spread."""
    fourths = _OWN_SIDE * fit.fourths[side] + (1 - _OWN_SIDE) * fit.fourths[1 - side]
    return fit.spread * max(2 * fourths / (3 * fit.points), 1.0) ** (_TAIL_POWER / 4)


@step
def add_deviation(fit: Any, off: float) -> None:
    fit.fourths[int(off > 0)] += min(abs(off) / fit.spread, 1e6) ** 4


@routine
def _detrend(work: Floats, count: int, width: int) -> None:
    """Less a moving mean, into `_OFF`. The one greatest and least value are drawn in first."""
    least = low = np.inf
    greatest = high = -np.inf
    for at in range(count):
        value = work[VALUE, at]
        low, high = min(low, max(least, value)), max(high, min(greatest, value))
        least, greatest = min(least, value), max(greatest, value)
    total, width = 0.0, min(width, count)
    for at in range(count):
        work[_OFF, at] = min(max(work[VALUE, at], low), high)
        total += work[_OFF, at]
        work[_REST, at] = total
    for at in range(count):
        first = min(max(at - width // 2, 0), count - width)
        before = work[_REST, first - 1] if first else 0.0
        work[_OFF, at] -= (work[_REST, first + width - 1] - before) / width


@routine
def _choose_period(work: Floats, count: int, day: int, week: int, longest: int) -> int:
    """By an information criterion that favours a day and a week."""
    total, chosen, best = 1e-300, 1, np.inf
    for at in range(count):
        total += work[_OFF, at] ** 2
    for place in range(1, LONGEST_RHYTHM + 4):
        of_calendar = place - LONGEST_RHYTHM - 1
        period = place if of_calendar < 0 else (day, week, YEAR_OF_WEEKS)[of_calendar]
        is_needless = period <= LONGEST_RHYTHM or (period == YEAR_OF_WEEKS and day > 0)
        repeated = of_calendar >= 0 and is_needless
        if repeated or period > longest or work[STEP, count - 1] - work[STEP, 0] + 1 < 2 * period:
            continue
        for own in range(period):
            work[_SUM, own] = work[_COUNT, own] = 0.0
        for at in range(count):
            own = phase(work[STEP, at], period)
            work[_SUM, own] += work[_OFF, at]
            work[_COUNT, own] += 1
        left, used = total, 0
        for own in range(period):
            left -= work[_SUM, own] ** 2 / max(work[_COUNT, own], 1.0)
            used += int(work[_COUNT, own] > 0)
        if count >= 1.7 * used:
            price = 0.8 if period in (day, week) else np.log(count) + 6 / used
            cost = count * np.log(max(left, 1e-12 * total) / (count - used)) + price * (used - 1)
            if cost < best:
                chosen, best = period, cost
    return chosen


@routine
def _fit_season(season: Floats, work: Floats, count: int, period: int) -> None:
    """Each phase's mean without its extremes. Of two that disagree, the nearer to none."""
    for own in range(period):
        work[_SUM, own] = work[_COUNT, own] = 0.0
        work[_LEAST, own], work[_GREATEST, own] = np.inf, -np.inf
    for at in range(count * (period > 1)):
        own, value = phase(work[STEP, at], period), work[_OFF, at]
        work[_SUM, own] += value
        work[_COUNT, own] += 1
        work[_LEAST, own] = min(work[_LEAST, own], value)
        work[_GREATEST, own] = max(work[_GREATEST, own], value)
    for own in range(period):
        total, seen = work[_SUM, own], work[_COUNT, own]
        low, high = work[_LEAST, own], work[_GREATEST, own]
        if seen > 2:
            season[own] = (total - low - high) / (seen - 2)
        elif seen == 2 and not 0.5 * max(low * low, high * high) < low * high:
            season[own] = low if abs(low) < abs(high) else high
        else:
            season[own] = total / max(seen, 1.0)


@routine
def _clipped_mean(sizes: Floats, count: int, most: float) -> float:
    """No size counts as more than `most` times the result."""
    mean = np.inf
    for _ in range(5):
        total, cap = 0.0, most * mean
        for at in range(count):
            total += sizes[at] if sizes[at] < cap else cap
        mean, before = total / count, mean
        if mean > 0.9 * before:
            break
    return mean


@routine
def _slope(work: Floats, count: int, points: int, rough: float) -> float:
    """Least squares on medians of three, and drawn to 0 unless it is clear."""
    first = max(count - points, 1)
    size = count - 1 - first
    if size < 6:
        return 0.0
    steps = values = squares = products = own_squares = 0.0
    for at in range(first, count - 1):
        a, b, c = work[_REST, at - 1], work[_REST, at], work[_REST, at + 1]
        value = max(min(a, b), min(max(a, b), c)) - work[_REST, first]
        offset = work[STEP, at] - work[STEP, first]
        steps, values, own_squares = steps + offset, values + value, own_squares + value * value
        squares, products = squares + offset * offset, products + offset * value
    squares, products = squares - steps * steps / size, products - steps * values / size
    if not squares > 0 or products == 0:
        return 0.0
    left = max((own_squares - values * values / size - products**2 / squares) / size, rough**2)
    return products / squares * max(1 - 6 * left * squares / products**2, 0.0)


@routine
def _replay(fit: Any, work: Floats, count: int, gain: float, rough: float) -> float:
    """Follow the level, with each point's deviation from it into `_OFF`. Returns their size."""
    a, b, c = work[_REST, 0], work[_REST, 1], work[_REST, 2]
    level, loss, before = max(min(a, b), min(max(a, b), c)), 0.0, work[STEP, 1]
    for at in range(count):
        level += fit.slope * (work[STEP, at] - before)
        off, before = (work[_REST, at] - level) / work[_WIDTH, at], work[STEP, at]
        clipped = min(max(off, -2.5 * rough), 2.5 * rough)
        level += max(gain, 1 / (at + 3)) * clipped
        loss += abs(clipped)
        work[_OFF, at] = off
    fit.level = level
    return loss


@routine
def _fit_spread(fit: Any, work: Floats, count: int, is_young: bool) -> None:
    """A point that was never judged lengthens no tail, once its phase has come round again."""
    for at in range(count):
        work[_REST, at] = abs(work[_OFF, at])
    repeats = count / fit.period
    optimism = np.sqrt((repeats + 1) / max(repeats - 1, 0.7)) if fit.period > 1 else 1.0
    spread = 1.28 * _clipped_mean(work[_REST], count, 2.8)
    fit.spread, fit.fourths[0], fit.fourths[1] = optimism * spread + 1e-150, 0.0, 0.0
    total = squares = largest = 0.0
    for at in range(count):
        off = work[_OFF, at]
        if is_young or work[TESTED, at]:
            add_deviation(fit, off * optimism)
        work[_REST, at] = min(max(off, -2 * spread), 2 * spread)
        total += work[_REST, at] - (work[_REST, at - RECENT] if at >= RECENT else 0.0)
        squares, largest = squares + total * total / count, max(largest, abs(total))
    independent = fit.spread / np.sqrt(RECENT)
    fit.recent_spread = max(np.sqrt(squares) / RECENT, largest / RECENT / 2.4, independent)
