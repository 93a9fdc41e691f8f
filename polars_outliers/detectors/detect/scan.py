"""Measure 64 rows at a time against the pilot once, and read every sample from those distances."""

from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.points import Points
from polars_outliers.runtime.arrays import Floats, Ints, Singles
from polars_outliers.runtime.jit import kernel, routine, step
from polars_outliers.runtime.threads import run_pieces
from polars_outliers.search import simd
from polars_outliers.search.simd import LANES

BULK = 3.0  # in standard deviations: 99.7% of a normal feature
_LARGEST = 1e17  # whose square, summed over the features, float32 still holds
_PIECE_ROWS = 8 * LANES  # tuned on `benchmarks shapes`


class Pilot(NamedTuple):
    values: Singles  # weighed
    offsets: Ints
    weights: Floats  # (group, feature)
    # A row that joins KNMOD's tree at a point scores max(distance / yardstick, the point's score).
    squared_scores: Singles
    inverse_squared_yardsticks: Singles

    @classmethod
    def of(cls, kept: Points, weights: Floats, scores: Floats, yardsticks: Floats) -> "Pilot":
        squares = (np.clip(part, 1 / _LARGEST, _LARGEST) ** 2 for part in (scores, 1 / yardsticks))
        singles = [part.astype(np.float32) for part in (weigh(kept, weights), *squares)]
        return cls(singles[0], kept.groups.offsets, weights, *singles[1:])


class Samples(NamedTuple):
    """A sample takes one point from each stretch of its group's `points`."""

    points: Ints
    offsets: Ints
    shares: Floats  # (sample, stretch): how far into the stretch


def weigh(points: Points, weights: Floats) -> Floats:
    weighed = np.empty_like(points.values)
    _weigh_all(points.values, points.groups.ids, weights, weighed)
    return weighed


def scan(pilot: Pilot, plain: Samples, clean: Samples, new: Points) -> Floats:
    """Per row: its mean second-nearest distance in each kind of sample, and its KNMOD score."""
    result, (pieces, of_group) = np.zeros((3, len(new.values))), new.groups.pieces(_PIECE_ROWS)
    most = int(np.diff(pilot.offsets).max())
    shared = (pieces.offsets, of_group.ids, new.values, pilot, plain, clean, most, result)
    run_pieces(_scan, pieces, 200 + most * new.values.shape[1] // 8, *shared)
    return result


@step
def _weighed(value: float, weight: float) -> float:
    """Only the bulk of a feature is played down, so a wild value in it still stands out."""
    return min(max(value, -_LARGEST), _LARGEST) - (1 - weight) * min(max(value, -BULK), BULK)


@kernel
def _weigh_all(values: Floats, groups: Ints, weights: Floats, weighed: Floats) -> None:
    for row in range(len(values)):
        for feature in range(values.shape[1]):
            weighed[row, feature] = _weighed(values[row, feature], weights[groups[row], feature])


@kernel
def _scan(
    start: int,
    stop: int,
    offsets: Ints,
    owners: Ints,
    values: Floats,
    pilot: Pilot,
    plain: Samples,
    clean: Samples,
    most: int,
    result: Floats,
) -> None:
    features = values.shape[1]
    block, found = np.zeros((features, LANES), np.float32), np.empty(LANES, np.float32)
    squares = np.empty((most, LANES), np.float32)
    plain_draws, clean_draws = (
        np.empty(plain.shares.shape, np.int64),
        np.empty(clean.shares.shape, np.int64),
    )
    for piece in range(start, stop):
        group = owners[piece]
        first, count = pilot.offsets[group], pilot.offsets[group + 1] - pilot.offsets[group]
        plain_size = _draw(plain, group, first, plain_draws)
        clean_size = _draw(clean, group, first, clean_draws)
        for begin in range(offsets[piece], offsets[piece + 1], LANES):
            size = min(LANES, offsets[piece + 1] - begin)
            for row in range(size):
                for feature in range(features):
                    value = values[np.uint64(begin + row), feature]
                    block[feature, row] = _weighed(value, pilot.weights[group, feature])
            for place in range(np.uint64(count)):
                point, total = np.uint64(first) + place, simd.splat(0.0)
                for feature in range(features):
                    value = pilot.values[point, feature]
                    total = simd.add_square_to_value(total, block, feature * LANES, value)
                simd.store(squares[place], total)
            least = simd.splat(np.inf)
            for place in range(np.uint64(count)):
                point = np.uint64(first) + place
                joined = simd.times(
                    simd.load(squares[place]), pilot.inverse_squared_yardsticks[point]
                )
                joined = simd.larger(joined, simd.splat(pilot.squared_scores[point]))
                least = simd.smaller(least, joined)
            simd.store(found, least)
            for row in range(size):
                result[2, begin + row] = np.sqrt(found[row])
            _add_second_nearest(squares, plain_draws, plain_size, found, size, result[0, begin:])
            _add_second_nearest(squares, clean_draws, clean_size, found, size, result[1, begin:])


@routine
def _draw(samples: Samples, group: int, first_point: int, draws: Ints) -> int:
    begin = samples.offsets[group]
    available = samples.offsets[group + 1] - begin
    size = min(max(available // 2, min(available, 3)), draws.shape[1])
    for sample in range(len(draws)):
        for stretch in range(size):
            place = int((stretch + samples.shares[sample, stretch]) / size * available)
            draws[sample, stretch] = samples.points[begin + min(place, available - 1)] - first_point
    return size


@routine
def _add_second_nearest(
    squares: Singles, draws: Ints, size: int, found: Singles, rows: int, means: Floats
) -> None:
    for sample in range(len(draws)):
        nearest = second = simd.splat(np.inf)
        for stretch in range(size):
            lanes = simd.load(squares[np.uint64(draws[sample, stretch])])
            second = simd.smaller(second, simd.larger(nearest, lanes))
            nearest = simd.smaller(nearest, lanes)
        simd.store(found, second if size > 1 else nearest)
        for row in range(rows):
            means[row] += np.sqrt(found[row]) * (1 / len(draws))
