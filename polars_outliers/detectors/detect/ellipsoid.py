"""Rows that are strange in many columns at once, although no one cell is wrong.

Two measures must agree: the distance from an ellipsoid around the bulk (Rousseeuw and Van
Driessen's concentration steps, 1999), and the summed surprise of the row's cells. A long tail
raises only the first, and a wrong cell only the second.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.moments import fill_gaps, moments, work_per_row
from polars_outliers.detectors.points import Points, State
from polars_outliers.runtime import blocks
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.blocks import BLOCK
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.keyed import quantiles_by
from polars_outliers.runtime.threads import run_pieces

# All tuned on `benchmarks accuracy`, against the false alarms of `benchmarks flag_rates`.
_FEWEST_ROWS = 150
_BULK, _STEPS, _RIDGE, _WILD = 0.75, 4, 0.01, 30.0
_DISTANCE_WEIGHT, _LEAST_SURPRISE = 0.65, 0.7
_SPARSE_SHARE = 0.8
_FENCE, _FENCE_OF_ONE = 1.62, 2.5  # the second is divided by the dimensions


class Ellipsoid(NamedTuple):
    dimensions: Ints  # the quantities
    places: Ints  # per group: its place in the rest, or -1 if it has no ellipsoid
    mean: Floats
    covariance: Floats
    quartiles: Floats  # (distance or surprise, quartile, place), as logarithms
    fences: Floats


class Rows(NamedTuple):
    cases: Floats  # (distinct row, dimension)
    case_of_row: Ints
    surprises: Floats
    groups: Groups

    def values(self, rows: Ints, dimensions: Ints) -> Floats:
        values = self.cases.take(self.case_of_row[rows], axis=0)
        return values if len(dimensions) == values.shape[1] else values.take(dimensions, axis=1)


def fit_ellipsoid(
    table: Rows, dimensions: Ints, rows: Ints, drawn: Groups, wanted: Bools
) -> Ellipsoid:
    """For the `wanted` groups. `rows` and `drawn` are a random sample."""
    wanted = wanted & (drawn.sizes >= _FEWEST_ROWS) & (len(dimensions) > 1)
    rows, sample = rows[drawn.per_row(wanted)], Groups.of_sizes(drawn.sizes[wanted])
    values = np.clip(np.nan_to_num(table.values(rows, dimensions)), -_WILD, _WILD)
    # The other values of a column that is mostly one value are no distance from the bulk.
    is_sparse = sample.sum(values == 0) > _SPARSE_SHARE * sample.sizes[:, None]
    values[sample.per_row(is_sparse)] = 0.0
    fit, identity = moments(values, sample, np.ones(len(rows))), np.eye(values.shape[1])
    variances = np.diagonal(fit["covariance"], axis1=1, axis2=2)
    varying = np.maximum((variances > 0).sum(axis=1), 1)
    ridge = (_RIDGE * variances.sum(axis=1) / varying + 1e-12)[:, None]
    ridge = np.where(is_sparse, np.inf, ridge).clip(max=1e100)[:, :, None] * identity
    for step in range(_STEPS + 1):
        fit["covariance"] += ridge
        distances = _distances(fit, values, sample)
        if step < _STEPS:
            central = distances <= sample.per_row(sample.quantile_of(distances, _BULK))
            fit = moments(values, sample, central.astype(float))
    quartiles = [
        quantiles_by(_logs(part), sample.ids, len(sample), 0.25, 0.5, 0.75)[0]
        for part in (distances, table.surprises[rows])
    ]
    places, fences = np.where(wanted, np.cumsum(wanted) - 1, -1), _FENCE + _FENCE_OF_ONE / varying
    return Ellipsoid(
        dimensions, places, fit["mean"], fit["covariance"], np.array(quartiles), fences
    )


def strangeness(model: Ellipsoid, table: Rows) -> Floats:
    """Per row, where 1 is the cut."""
    surprises, groups = table.surprises, table.groups
    found = np.zeros(len(surprises))
    rows = np.flatnonzero(groups.per_row(model.places >= 0))
    places = model.places[groups.ids[rows]]
    surprising = _beyond(model.quartiles[1], surprises[rows], places)
    kept = surprising > _LEAST_SURPRISE
    rows, places, surprising = rows[kept], places[kept], surprising[kept]
    if len(rows):
        fit = {"mean": model.mean, "covariance": model.covariance, "least_variance": np.zeros(1)}
        own = Groups.of_sizes(np.bincount(places, minlength=len(model.mean)))
        values = fill_gaps(
            fit, Points(np.clip(table.values(rows, model.dimensions), -_WILD, _WILD), own, rows)
        )
        far = _beyond(model.quartiles[0], _distances(fit, values, own), places)
        evidence = far**_DISTANCE_WEIGHT * surprising ** (1 - _DISTANCE_WEIGHT)
        found[rows] = evidence / model.fences[places]
    return found


def _logs(values: Floats) -> Floats:
    return np.log(values + 1e-9)


def _beyond(quartiles: Floats, values: Floats, places: Ints) -> Floats:
    """How far above the median, in interquartile ranges of the logarithm. 0 if most rows tie."""
    low, median, high = quartiles
    widths = np.where((low > -20) & (high > low + 1e-6), high - low, np.inf)
    return np.maximum(_logs(values) - median[places], 0) / widths[places]


def _distances(fit: State, values: Floats, groups: Groups) -> Floats:
    found, (pieces, of_group) = np.empty(len(values)), groups.pieces(4 * BLOCK)
    factors = np.linalg.cholesky(fit["covariance"])
    factors = np.where(
        np.eye(values.shape[1], dtype=bool), factors, -factors
    )  # as `whiten` takes them
    shared = (pieces.offsets, of_group.ids, values, fit["mean"], factors)
    run_pieces(_mahalanobis, pieces, work_per_row(values.shape[1]) // 4, *shared, found)
    return found


@kernel
def _mahalanobis(
    start: int,
    stop: int,
    offsets: Ints,
    owners: Ints,
    values: Floats,
    means: Floats,
    factors: Floats,
    found: Floats,
) -> None:
    block, squares = np.empty((values.shape[1], BLOCK)), np.empty(BLOCK)
    for piece in range(start, stop):
        for first in range(offsets[piece], offsets[piece + 1], BLOCK):
            count = min(BLOCK, offsets[piece + 1] - first)
            blocks.load(values, first, count, means[owners[piece]], block)
            blocks.fill(squares, count, 0.0)
            blocks.whiten(factors[owners[piece]], block, 0, len(block), count, squares)
            for row in range(count):
                found[first + row] = np.sqrt(squares[row])
