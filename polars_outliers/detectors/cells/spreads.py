"""How far a quantity may lie from its prediction: a spread for each row, and a fitted tail."""

from typing import Any

import numpy as np

from polars_outliers.detectors.cells.marginals import REGULAR_SHARE, is_off_grid, remoteness
from polars_outliers.detectors.cells.quantities import OWN_ROWS, OWN_SPREAD, WIDENING, Prediction
from polars_outliers.detectors.cells.repairs import gap_of, repair
from polars_outliers.detectors.fences import TailPrior, fences
from polars_outliers.runtime.arrays import Floats, Ints, Records, Singles
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, routine, step
from polars_outliers.runtime.keyed import quantile

LEVELS, _ROWS_PER_LEVEL = 8, 200
_PRIOR_ROWS = 10.0
_LEAST_OF_TYPICAL = 0.6  # for the spread under one value of a key
_LEAST_OF_OVERALL = 0.03  # for a level whose rows all fit exactly
_TAIL_SHARE = 0.05  # on each side
_AT_THE_TAIL = 1.3  # the surprise of that share
_LEAST_SIDE = 0.8  # of the spread, for the shorter side of a skewed residual
# Pareto exponents, as 1 / alpha. A normal tail has about 0.2 from its 95th percentile on.
_LIGHTEST, _USUAL, _HEAVIEST = 0.2, 0.4, 0.8
_FITTED_SHARE, _TRUSTED = 0.01, 5.0  # of the rows; and in 95th percentiles
_LEAST_EFFECT = 0.02  # of the usual range
# Surprises, all under the cut: neither a small difference nor more decimals alone is an error.
_MOST_COINCIDENCE, _MOST_OFF_GRID, _MOST_IF_SMALL = 1.5, 3.0, 3.0

SPREAD = np.dtype(
    [
        ("edges", float, LEVELS - 1),  # of the prediction
        ("by_level", float, LEVELS),  # the 90th percentile of the residuals' size
        ("sides", float, 2),  # below and above: the 95th percentile on that side, in spreads
        ("exponents", float, 2),
        ("judges_zeros", bool),
        ("is_keyed", bool),
    ],
    align=True,
)


def fit_spread(
    marginals: Records, forms: Ints, values: Floats, prediction: Prediction, groups: Groups
) -> Records:
    """One for each group of a sample, but for its tails."""
    spreads = np.zeros(len(groups), SPREAD)
    _fit(groups.offsets, marginals, forms, spreads, values, *prediction[:3])
    return spreads


@kernel
def _fit(
    offsets: Ints,
    marginals: Records,
    forms: Ints,
    spreads: Records,
    values: Floats,
    means: Floats,
    doubts: Floats,
    keyed: Singles,
) -> None:
    gaps, sizes, spare = np.empty(len(values)), np.empty(len(values)), np.empty(len(values))
    counted, levels = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    for group in range(len(spreads)):
        own, form, spread = marginals[group], forms[group], spreads[group]
        rows, count, zeros = range(offsets[group], offsets[group + 1]), 0, 0
        for row in rows:
            gaps[row] = gap_of(own, form, values[row], means[row], 1.0)
            is_zero = own.has_zeros and values[row] == 0
            counted[count], spare[count], zeros = row, means[row], zeros + is_zero
            sizes[count] = abs(gaps[row]) / (keyed[WIDENING, row] if keyed.shape[1] else 1.0)
            count += not is_zero and doubts[row] == 0 and gaps[row] == gaps[row]
        _fit_edges(spread.edges, spare[:count])
        for place in range(count):
            levels[place] = _level(spread, means[counted[place]])
        _fit_levels(spread.by_level, sizes[:count], levels, 2 * zeros > len(rows), spare)

        for place in range(count):
            row = counted[place]
            spare[place] = gaps[row] / _row_spread(
                spread, own.step[form], means, doubts, keyed, row
            )
        for side in range(2):
            reach = quantile(spare[:count], abs(side - _TAIL_SHARE)) if count >= 100 else np.nan
            reach = min(max((2 * side - 1) * reach, _LEAST_SIDE), 2.0) if count >= 100 else 1.0
            spread.sides[side] = reach
        # Zeros are judged if the prediction holds for them too; the more there are, the better.
        far_zeros, reach = 0, 2 - 1.5 * zeros / max(len(rows), 1)
        for row in rows:
            if own.has_zeros and values[row] == 0:
                scale = _row_spread(spread, own.step[form], means, doubts, keyed, row)
                far_zeros += abs(gaps[row]) > reach * scale * spread.sides[int(gaps[row] > 0)]
        spread.judges_zeros = far_zeros <= 0.02 * zeros


@routine
def _fit_edges(edges: Floats, means: Floats) -> None:
    parts = (
        LEVELS
        if len(means) >= LEVELS * _ROWS_PER_LEVEL
        else 1 + (len(means) >= 2 * _ROWS_PER_LEVEL)
    )
    some = means[: LEVELS * _ROWS_PER_LEVEL // 4]  # rough edges will do
    for place in range(len(edges)):
        edges[place] = quantile(some, (place + 1) / parts) if place + 1 < parts else np.inf


@routine
def _fit_levels(by_level: Floats, sizes: Floats, levels: Ints, sparse: bool, spare: Floats) -> None:
    count = len(sizes)
    for level in range(LEVELS):
        rows = 0
        for place in range(count):
            spare[rows] = sizes[place]
            rows += levels[place] == level
        by_level[level] = quantile(spare[:rows], 0.9) if rows >= 20 else np.nan
    overall = 1.15 * quantile(sizes, 0.85) if count >= 5 else np.inf
    # In a sparse column, one value in fifty is a rare event in the table, but not an error.
    least = quantile(sizes, 0.98) / 3 if sparse and count >= 5 else 0.0
    for level in range(LEVELS):
        own = by_level[level] if by_level[level] == by_level[level] else overall
        # A spread from few rows may be too small.
        by_level[level] = max(own, least, overall * _LEAST_OF_OVERALL) * (1 + 8 / max(count, 1))


@step
def _level(spread: Any, mean: float) -> int:
    level = 0
    for edge in range(LEVELS - 1):
        level += mean > spread.edges[edge]
    return level


@step
def _row_spread(
    spread: Any, floor: float, means: Floats, doubts: Floats, keyed: Singles, row: Any
) -> float:
    typical, widening = spread.by_level[np.uint64(_level(spread, means[row]))], 1.0
    if keyed.shape[1]:
        typical *= max(_PRIOR_ROWS / (keyed[OWN_ROWS, row] + _PRIOR_ROWS), _LEAST_OF_TYPICAL)
        typical, widening = max(keyed[OWN_SPREAD, row], typical), keyed[WIDENING, row]
    return max(typical, floor) * widening + doubts[row]


@kernel
def residuals(
    offsets: Ints,
    marginals: Records,
    forms: Ints,
    spreads: Records,
    values: Floats,
    standard: Floats,
    means: Floats,
    doubts: Floats,
    keyed: Singles,
) -> tuple[Floats, Floats]:
    """Each row's spread; and its residual over its side's 95th percentile, or NaN if not judged.

    `standard` is (form, row).
    """
    scales, z = np.empty(len(values)), np.empty(len(values))
    for group in range(len(spreads)):
        spread, floor, own = (
            spreads[group],
            marginals[group].step[forms[group]],
            standard[forms[group]],
        )
        below, above, judges_zeros = spread.sides[0], spread.sides[1], spread.judges_zeros
        for row in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            scales[row], gap = (
                _row_spread(spread, floor, means, doubts, keyed, row),
                own[row] - means[row],
            )
            gap /= scales[row] * (above if gap > 0 else below)
            z[row] = gap if judges_zeros or values[row] != 0 else np.nan
    return scales, z


def fit_tails(
    groups: Groups, marginals: Records, forms: Ints, spreads: Records, cut: float, *rows: Floats
) -> None:
    """On all the rows, given as their values, means, spreads and residuals."""
    prior = TailPrior(_FITTED_SHARE, 10.0**-cut, _USUAL, _PRIOR_ROWS, _LIGHTEST, 2 * _HEAVIEST)
    beyond, counts = _tails(groups.offsets, marginals, forms, spreads, *rows)
    for side in range(2):
        tails, trusted = Groups.of_sizes(counts[side]), counts[2 + side]
        ascending = tails.sort(beyond[side, : tails.offsets[-1]])
        fence = fences(ascending, tails.offsets, trusted, counts[4] - counts[side], prior)
        exponents = np.where(
            trusted > 0, np.log10(np.maximum(fence, 1)) / (cut - _AT_THE_TAIL), _USUAL
        )
        spreads["exponents"][:, side] = np.clip(exponents, _LIGHTEST, _HEAVIEST)


@kernel
def _tails(
    offsets: Ints,
    marginals: Records,
    forms: Ints,
    spreads: Records,
    values: Floats,
    means: Floats,
    scales: Floats,
    z: Floats,
) -> tuple[Floats, Ints]:
    """Each side's residuals over 1. Per group: how many, how many are trusted, and all judged."""
    beyond, counts = np.empty((2, len(z))), np.zeros((5, len(spreads)), np.int64)
    far, ends = np.empty(len(z) + 1, np.uint32), np.zeros(2, np.int64)
    for group in range(len(spreads)):
        own, form, count, judged = marginals[group], forms[group], np.uint64(0), 0
        for row in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            far[count], judged = row, judged + (z[row] == z[row])
            count += np.uint64(abs(z[row]) > 1)
        counts[4, group] = judged
        for row in far[:count]:
            side = int(z[row] > 0)
            size = abs(gap_of(own, form, values[row], means[row], 1.0)) / scales[row]
            # Slips and wrong signs are errors, and must not lengthen the tail that judges them.
            if size > 3 and repair(own, form, values[row], means[row], scales[row])[1] < 0.25:
                continue
            size /= spreads[group].sides[side]
            if size > 1:
                beyond[side, ends[side]] = size
                ends[side] += 1
                counts[side, group] += 1
                counts[2 + side, group] += size < _TRUSTED
    return beyond, counts


@kernel
def surprises(
    offsets: Ints,
    marginals: Records,
    forms: Ints,
    spreads: Records,
    cut: float,
    values: Floats,
    means: Floats,
    scales: Floats,
    z: Floats,
) -> Floats:
    """-log10 of the chance that a clean value lies as far out, and is as neatly repaired."""
    found = np.empty(len(z))
    for group in range(len(spreads)):
        own, form, spread = marginals[group], forms[group], spreads[group]
        off_grid = min(-np.log10(own.off_grid), _MOST_OFF_GRID) * (own.off_grid < REGULAR_SHARE)
        for row in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            value, size = values[row], abs(z[row])
            surprise = _AT_THE_TAIL * (size if size < 1 else 1.0 if size >= 1 else 0.0)
            if size > 1.3:  # the rest stay far under any cut
                surprise = _in_the_tail(own, form, spread, value, means[row], scales[row])
            if off_grid and is_off_grid(own, value):
                surprise += off_grid
            alone = remoteness(own, value) if abs(value - own.centre) > 2 * own.span else 0.0
            if alone > 1 and size < 3 and spread.is_keyed:  # it is usual for its key
                alone = 0.0
            if alone > 1:
                surprise = max(surprise, cut + 3 * np.log10(min(alone, 1e100)))
            found[row] = surprise
    return found


@routine
def _in_the_tail(
    own: Any, form: int, spread: Any, value: float, mean: float, scale: float
) -> float:
    gap = gap_of(own, form, value, mean, 1.0)
    z = max(abs(gap) / (scale * spread.sides[int(gap > 0)]), 1.0)
    surprise = _AT_THE_TAIL + np.log10(z) / spread.exponents[int(gap > 0)]
    if z > 1.5:
        surprise += min(-np.log10(repair(own, form, value, mean, scale)[1]), _MOST_COINCIDENCE)
    return min(surprise, _MOST_IF_SMALL) if abs(gap) < _LEAST_EFFECT else surprise
