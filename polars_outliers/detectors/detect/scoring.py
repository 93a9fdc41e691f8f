"""The mean, over many small samples, of the distance to a sample's second nearest row.

Some of the samples leave out the strangest rows, so that a cluster of outliers cannot vouch for
itself. That raises a score only so far, since a sparse but large population is left out too.
KNMOD on the pilot sample adds a mild factor for the detail that small samples miss.
"""

import numpy as np

from polars_outliers.detectors.knmod import scoring as knmod
from polars_outliers.detectors.points import (
    Points,
    Scores,
    State,
    along_a_line,
    draw,
    evenly,
    voted_median,
)
from polars_outliers.runtime.arrays import Floats, Ints, Singles
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search import simd
from polars_outliers.search.simd import LANES

PILOT_ROWS, CLEAN_SHARE = 1024, 0.75
PLAIN_SAMPLES, PLAIN_SIZE = 12, 64
CLEAN_SAMPLES, CLEAN_SIZE = 6, 128
MOST_LIFT = 1.5
TREE_K, ATTACH_K, MOST_ISOLATION, ISOLATION_POWER = 20, 2, 4.0, 0.3
BULK, NOISE_WEIGHT = 3.0, 0.35
_ROWS_TO_WEIGH = 150
_ROWS_PER_TASK = 4096
_LARGEST = 1e17  # whose square, summed over the features, float32 still holds


def own_scores(points: Points, seed: int) -> Scores:
    groups, random = points.groups, np.random.default_rng(seed)
    sizes = np.minimum(points.group_rows, PILOT_ROWS)
    line = along_a_line(points.values, groups, seed)
    pilot = draw(line, groups, points.copies.astype(float) ** 0.75, sizes, evenly(sizes))
    pilots, values = Groups.of_sizes(sizes), points.values[pilot]
    weights = np.ones((len(groups), values.shape[1]))
    for group in np.flatnonzero(sizes >= _ROWS_TO_WEIGH).tolist():
        weights[group] = _feature_weights(values[pilots.offsets[group] : pilots.offsets[group + 1]])

    def samples(order: Ints, available: Ints, count: int, size: int) -> tuple[Ints, Ints]:
        """Places in the pilot, from the first `available` of each group in `order`."""
        each = np.clip(available // 2, np.minimum(available, 3), size)
        drawn = Groups.of_sizes(each * count)
        # One draw from each stretch of the order, with the same offsets in every group.
        sample, stretch = np.divmod(drawn.positions, drawn.per_row(each))
        shares = (stretch + random.random((count, size))[sample, stretch]) / drawn.per_row(each)
        return order[
            drawn.per_row(pilots.starts) + (shares * drawn.per_row(available)).astype(int)
        ], each

    plain, plain_sizes = samples(np.arange(len(pilot)), sizes, PLAIN_SAMPLES, PLAIN_SIZE)
    first = _mean_distances(values, pilots, weights, values[plain], plain_sizes, PLAIN_SAMPLES)
    available = np.ceil(CLEAN_SHARE * sizes).astype(int)
    central = first <= pilots.per_row(pilots.quantile(pilots.sort(first), CLEAN_SHARE)) * (1 + 1e-4)
    order = pilots.argsort(np.where(central, 0, len(pilot)) + np.arange(len(pilot)))
    clean, clean_sizes = samples(
        order, np.minimum(available, pilots.sum(central).astype(int)), CLEAN_SAMPLES, CLEAN_SIZE
    )

    kept, place = np.unique(pilot, return_inverse=True)
    state: State = {
        "weights": weights,
        "plain": place[plain],
        "plain_sizes": plain_sizes,
        "clean": place[clean],
        "clean_sizes": clean_sizes,
    }
    sample = points.take(kept)
    state |= knmod.knmod_scores(sample, TREE_K, None).state
    # Keeps a score well above zero where whole samples are copies of the row.
    yardstick = voted_median(state["yardstick"], sample.copies, sample.groups)
    usual = pilots.sum(first * central) / np.maximum(pilots.sum(central), 1)
    state["base"] = np.maximum(usual, yardstick)
    return Scores(new_scores(state, sample, points), state, kept=kept)


def new_scores(state: State, kept: Points, new: Points) -> Floats:
    plain, clean = (
        _mean_distances(
            new.values,
            new.groups,
            state["weights"],
            kept.values[state[name]],
            state[f"{name}_sizes"],
            count,
        )
        for name, count in (("plain", PLAIN_SAMPLES), ("clean", CLEAN_SAMPLES))
    )
    base = new.groups.per_row(state["base"])
    distance = 1 + np.sqrt(plain * np.minimum(clean, MOST_LIFT**2 * plain)) / np.maximum(
        base, 1e-100
    )
    isolation = np.clip(
        knmod.new_scores(state, kept, new, ATTACH_K), 1 / MOST_ISOLATION, MOST_ISOLATION
    )
    return distance * isolation**ISOLATION_POWER


def _feature_weights(sample: Floats) -> Floats:
    """A feature with no tail and no bearing on any other is probably noise."""
    centred = np.clip(sample, -2 * BULK, 2 * BULK)
    centred -= centred.mean(axis=0)
    standard = centred / np.maximum(centred.std(axis=0), 1e-12)
    correlation = np.abs(standard.T @ standard) / len(sample)
    np.fill_diagonal(correlation, 0)
    related = (correlation.max(axis=1) - 3.5 / np.sqrt(len(sample))) / 0.25
    two_valued = ((sample == sample.min(axis=0)) | (sample == sample.max(axis=0))).all(axis=0)
    tailed = (np.square(standard * standard).mean(axis=0) - 3.3) / 3 * ~two_valued
    telling = np.clip(np.maximum(related, tailed), 0, 1)
    weights = NOISE_WEIGHT + (1 - NOISE_WEIGHT) * telling
    return weights / weights.max()


def _mean_distances(
    values: Floats, groups: Groups, weights: Floats, drawn: Floats, sizes: Ints, count: int
) -> Floats:
    samples, result = Groups.of_sizes(sizes * count), np.empty(len(values))
    weighed = drawn - (1 - samples.per_row(weights)) * np.clip(drawn, -BULK, BULK)
    shared = (values, groups.ids, weights, np.clip(weighed, -_LARGEST, _LARGEST).astype(np.float32))
    run_ranges(_scan, len(values), _ROWS_PER_TASK, *shared, samples.offsets, count, result)
    return result


@kernel
def _scan(
    start: int,
    stop: int,
    values: Floats,
    ids: Ints,
    weights: Floats,
    drawn: Singles,
    offsets: Ints,
    count: int,
    result: Floats,
) -> None:
    features = values.shape[1]
    block, found = np.zeros((features, LANES), np.float32), np.empty(LANES, np.float32)
    while start < stop:
        group, rows = ids[start], 0
        while rows < LANES and start + rows < stop and ids[start + rows] == group:
            for feature in range(features):
                value = min(max(values[start + rows, feature], -_LARGEST), _LARGEST)
                # Only the bulk of a feature is played down, so a wild value in it still stands out.
                block[feature, rows] = value - (1 - weights[group, feature]) * min(
                    max(value, -BULK), BULK
                )
            result[start + rows] = 0.0
            rows += 1
        size = (offsets[group + 1] - offsets[group]) // count
        for first in range(offsets[group], offsets[group + 1], size):
            nearest = second = simd.splat(np.inf)
            for point in range(np.uint64(first), np.uint64(first + size)):
                squares = simd.splat(0.0)
                for feature in range(features):
                    squares = simd.add_square_to_value(
                        squares, block, feature * LANES, drawn[point, feature]
                    )
                second = simd.smaller(second, simd.larger(nearest, squares))
                nearest = simd.smaller(nearest, squares)
            simd.store(found, second if size > 1 else nearest)
            for row in range(rows):
                result[start + row] += np.sqrt(found[row]) / count
        start += rows
