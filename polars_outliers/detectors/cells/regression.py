"""Robust regression with a few chosen predictors, on the differences within pairs of rows."""

import numpy as np

from polars_outliers.runtime import blocks
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, routine
from polars_outliers.runtime.keyed import quantile

SHORTLIST = 8
WILD = 1.5  # a standard value past this takes no part in a fit, so no line is known there
_MOST_PREDICTORS = 5
_ROUNDS, _MOST_PAIRS, _FEWEST_PAIRS = 6, 1500, 20
_LEAST_GAIN = 0.05  # of the remaining variance, for a predictor to stay
_CHANCE_GAIN = 24.0  # over the pairs: four standard errors, for differences that share their rows
_MOST_MISSING = 0.3


def shortlists(standard: Floats, groups: Groups) -> Ints:
    """(target, group, place): the columns that forward selection takes first; -1 past the last.

    `standard` is (column, row), with NaN for missing and wild values.
    """
    lists = np.full((len(standard), len(groups), SHORTLIST), -1)
    if len(standard) <= SHORTLIST + 1:
        for target, own in enumerate(lists):
            own[:, : len(standard) - 1] = np.delete(np.arange(len(standard)), target)
        return lists
    for group in np.flatnonzero(groups.sizes > _FEWEST_PAIRS).tolist():
        values = standard[:, groups.offsets[group] : groups.offsets[group + 1]]
        present = np.isfinite(values).astype(np.float32)
        means = np.nansum(values, axis=1) / np.maximum(present.sum(axis=1), 1)
        centred = np.nan_to_num(values - means[:, None]).astype(np.float32)
        covariance = (centred @ centred.T) / np.maximum(present @ present.T, 1)
        _select_forward(covariance.astype(np.float64), lists[:, group])
    return lists


@kernel
def _select_forward(covariance: Floats, lists: Ints) -> None:
    """Greedy pivoted Cholesky: each step takes the column that explains most of what is left."""
    size = len(covariance)
    factors, variances, shared = np.empty((SHORTLIST, size)), np.empty(size), np.empty(size)
    for target in range(size):
        for column in range(size):
            variances[column], shared[column] = (
                covariance[column, column],
                covariance[target, column],
            )
        for place in range(SHORTLIST):
            best, gain = -1, 0.0
            for column in range(size):
                usable = column != target and variances[column] > 1e-5 * covariance[column, column]
                if usable and shared[column] ** 2 > gain * variances[column]:
                    best, gain = column, shared[column] ** 2 / variances[column]
            if best < 0:
                break
            lists[target, place], root = best, np.sqrt(variances[best])
            explained = shared[best] / root
            for column in range(size):
                rest = covariance[best, column]
                for earlier in range(place):
                    rest -= factors[earlier, best] * factors[earlier, column]
                factors[place, column] = rest / root
            for column in range(size):
                variances[column] -= factors[place, column] ** 2
                shared[column] -= explained * factors[place, column]


@kernel
def regress(
    y: Floats,
    standard: Floats,
    form: int,
    shortlist: Ints,
    partners: Ints,
    offsets: Ints,
    floors: Floats,
) -> Floats:
    """(group, place): the coefficients of the shortlist, most of them 0.

    Reweighted least squares, with backward elimination in every round.
    """
    coefficients = np.zeros(shortlist.shape)
    block, lines = np.empty((SHORTLIST + 1, _MOST_PAIRS)), np.empty((3, _MOST_PAIRS))
    whole = np.empty((SHORTLIST, _MOST_PAIRS), np.bool_)
    products, sweeps = (
        np.empty((SHORTLIST + 1, SHORTLIST + 1)),
        np.empty((SHORTLIST + 1, SHORTLIST + 1)),
    )
    for group in range(len(floors)):
        count, beta, columns = 0, coefficients[group], shortlist[group]
        for row in range(offsets[group + 1] - 1, offsets[group], -1):
            gap = y[row] - y[partners[row]]
            if partners[row] >= 0 and gap == gap and count < _MOST_PAIRS:
                block[0, count] = gap
                for place in range(SHORTLIST):
                    column = columns[place]
                    gap = (
                        standard[column, form, row] - standard[column, form, partners[row]]
                        if column >= 0
                        else 0.0
                    )
                    whole[place, count], block[1 + place, count] = (
                        gap == gap,
                        gap if gap == gap else 0.0,
                    )
                count += 1
        if count < _FEWEST_PAIRS or columns[0] < 0:
            continue
        for place in range(SHORTLIST):
            missing = 0
            for pair in range(count):
                missing += not whole[place, pair]
            if missing > (1 - (1 - _MOST_MISSING) ** 2) * count:
                blocks.fill(block[1 + place], count, 0.0)
        previous = np.inf
        for turn in range(_ROUNDS):
            scale = _reweigh(block, whole, beta, count, floors[group], turn == 0, lines)
            if turn > 1 and scale > 0.9 * previous:
                break
            for place in range(SHORTLIST + 1):
                blocks.fill(products[place], SHORTLIST + 1, 0.0)
            blocks.add_scatter(products, block, lines[0], count, lines[1])
            noise, previous = count * (floors[group] / 4) ** 2, scale
            if not _eliminate(
                products, sweeps, max(_LEAST_GAIN, _CHANCE_GAIN / count), noise, beta
            ):
                break
    return coefficients


@routine
def _reweigh(
    block: Floats, whole: Bools, beta: Floats, count: int, floor: float, first: bool, lines: Floats
) -> float:
    """Geman-McClure weights into `lines[0]`. Returns the residuals' scale."""
    weights, sizes, residuals = lines[0], lines[1], lines[2]
    for pair in range(count):
        residuals[pair], weights[pair] = block[0, pair], 1.0
    for place in range(SHORTLIST):
        if beta[place]:
            for pair in range(count):
                residuals[pair] -= beta[place] * block[1 + place, pair]
                weights[pair] *= whole[place, pair]
    used = 0
    for pair in range(count):
        sizes[used] = abs(residuals[pair])
        used += weights[pair] > 0
    scale = max(quantile(sizes[:used], 0.75), floor) if used else floor
    for pair in range(count):
        weights[pair] /= (1 + (residuals[pair] / ((8 if first else 2.5) * scale)) ** 2) ** 2
    return scale


@routine
def _eliminate(
    products: Floats, swept: Floats, least_gain: float, noise: float, beta: Floats
) -> int:
    """Sweep every predictor in, and then the least useful out. Returns how many are left."""
    size, active = SHORTLIST + 1, 0
    for row in range(size):
        for column in range(size):
            swept[row, column] = products[max(row, column), min(row, column)]
    for place in range(1, size):
        if swept[place, place] > 1e-9 * products[place, place] > 0:
            _sweep(swept, place, 1.0)
            active |= 1 << place
    while True:
        worst, loss, count = 0, np.inf, 0
        for place in range(1, size):
            if active >> place & 1:
                count += 1
                if swept[0, place] ** 2 / -swept[place, place] < loss:
                    worst, loss = place, swept[0, place] ** 2 / -swept[place, place]
        if not count or (
            count <= _MOST_PREDICTORS and loss > least_gain * (swept[0, 0] + noise + loss)
        ):
            break
        _sweep(swept, worst, -1.0)
        active ^= 1 << worst
    for place in range(1, size):
        beta[place - 1] = swept[0, place] if active >> place & 1 else 0.0
    return count


@routine
def _sweep(matrix: Floats, pivot: int, sign: float) -> None:
    """Goodnight's (1979) sweep operator, or with `sign` -1 its inverse."""
    inverse = 1 / matrix[pivot, pivot]
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            if row != pivot and column != pivot:
                matrix[row, column] -= matrix[row, pivot] * matrix[pivot, column] * inverse
    for place in range(len(matrix)):
        matrix[place, pivot] = matrix[pivot, place] = sign * matrix[pivot, place] * inverse
    matrix[pivot, pivot] = -inverse


@kernel
def predict(
    standard: Floats,
    offsets: Ints,
    forms: Ints,
    predictors: Ints,
    coefficients: Floats,
    intercepts: Floats,
) -> tuple[Floats, Floats]:
    """Each row's mean, and the spread that its missing or wild predictors add.

    `standard` is (column, form, row). A missing predictor counts as its median.
    """
    means, doubts = np.empty(standard.shape[2]), np.zeros(standard.shape[2])
    for group in range(len(forms)):
        rows = range(np.uint64(offsets[group]), np.uint64(offsets[group + 1]))
        for row in rows:
            means[row] = intercepts[group]
        for place in range(SHORTLIST):
            beta = coefficients[group, place]
            if beta:
                values, unusual = standard[predictors[group, place], forms[group]], 0
                for row in rows:
                    means[row] += beta * values[row] if values[row] == values[row] else 0.0
                    unusual += not abs(values[row]) <= WILD
                if not unusual:
                    continue
                for row in rows:
                    if not abs(values[row]) <= WILD:
                        beyond = abs(values[row]) - WILD if values[row] == values[row] else 0.5
                        doubts[row] += abs(beta) * beyond
    return means, doubts
