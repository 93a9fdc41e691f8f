"""The mean, over many small samples, of the distance to a sample's second nearest row.

Some of the samples leave out the strangest rows, so that a cluster of outliers cannot vouch for
itself. That raises a score only so far, since a sparse but large population is left out too.
KNMOD on the pilot sample adds a mild factor for the detail that small samples miss.
"""

from dataclasses import replace

import numpy as np

from polars_outliers.detectors.detect.scan import BULK, Pilot, Samples, scan, weigh
from polars_outliers.detectors.knmod import scoring as knmod
from polars_outliers.detectors.moments import moments
from polars_outliers.detectors.points import (
    Points,
    Scores,
    State,
    along_a_line,
    draw,
    evenly,
    weighted_median,
)
from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.groups import Groups

# All tuned on `benchmarks accuracy`.
PILOT_ROWS, CLEAN_SHARE = 1024, 0.75
PLAIN_SAMPLES, PLAIN_SIZE = 12, 64
CLEAN_SAMPLES, CLEAN_SIZE = 6, 128
MOST_LIFT = 1.5
TREE_K, MOST_ISOLATION, ISOLATION_POWER = 20, 4.0, 0.3
NOISE_WEIGHT = 0.35
_ROWS_TO_WEIGH = 150


def own_scores(points: Points, seed: int) -> Scores:
    groups, random = points.groups, np.random.default_rng(seed)
    sizes = np.minimum(points.group_rows, PILOT_ROWS)
    line = along_a_line(points.values, groups, seed)
    drawn = draw(line, groups, points.copies.astype(float) ** 0.75, sizes, evenly(sizes))
    is_kept = np.zeros(len(line), bool)
    is_kept[drawn] = True
    kept, places = np.flatnonzero(is_kept), (np.cumsum(is_kept) - 1)[drawn]
    pilots, sample = Groups.of_sizes(sizes), points.take(kept)
    weights = _feature_weights(points.values.take(drawn, axis=0), pilots)

    tree = knmod.knmod_scores(replace(sample, values=weigh(sample, weights)), TREE_K, None).state
    state: State = {
        "weights": weights,
        "score": tree["score"],
        "yardstick": tree["yardstick"],
        "plain": places,
        "plain_offsets": pilots.offsets,
        "plain_shares": random.random((PLAIN_SAMPLES, PLAIN_SIZE)),
        "clean": places,
        "clean_offsets": pilots.offsets,
        "clean_shares": np.empty((0, CLEAN_SIZE)),
    }
    first = _scan(state, sample, sample)[0][places]
    central = first <= pilots.per_row(pilots.quantile_of(first, CLEAN_SHARE)) * (1 + 1e-4)
    state["clean"], state["clean_offsets"] = places[central], pilots.where(central).offsets
    state["clean_shares"] = random.random((CLEAN_SAMPLES, CLEAN_SIZE))
    # Keeps a score well above zero where whole samples are copies of the row.
    yardstick = weighted_median(tree["yardstick"], sample.copies, sample.groups)
    usual = pilots.sum(first * central) / np.maximum(pilots.sum(central), 1)
    state["base"] = np.maximum(usual, yardstick)
    return Scores(new_scores(state, sample, points), state, kept=kept)


def new_scores(state: State, kept: Points, new: Points) -> Floats:
    plain, clean, isolation = _scan(state, kept, new)
    base = new.groups.per_row(np.maximum(state["base"], 1e-100))
    distance = 1 + np.sqrt(plain * np.minimum(clean, MOST_LIFT**2 * plain)) / base
    return distance * np.clip(isolation, 1 / MOST_ISOLATION, MOST_ISOLATION) ** ISOLATION_POWER


def _scan(state: State, kept: Points, new: Points) -> Floats:
    plain, clean = (
        Samples(state[name], state[f"{name}_offsets"], state[f"{name}_shares"])
        for name in ("plain", "clean")
    )
    return scan(
        Pilot.of(kept, state["weights"], state["score"], state["yardstick"]), plain, clean, new
    )


def _feature_weights(values: Floats, groups: Groups) -> Floats:
    """A feature with no tail and no bearing on any other is probably noise."""
    weights, large = np.ones((len(groups), values.shape[1])), groups.sizes >= _ROWS_TO_WEIGH
    if not large.any():
        return weights
    values, groups = values[groups.per_row(large)], Groups.of_sizes(groups.sizes[large])
    clipped, rows = np.clip(values, -2 * BULK, 2 * BULK), groups.sizes[:, None]
    fit = moments(clipped, groups, np.ones(len(values)))
    deviation = np.maximum(np.sqrt(np.diagonal(fit["covariance"], axis1=1, axis2=2)), 1e-12)
    correlation = np.abs(fit["covariance"]) / deviation[:, :, None] / deviation[:, None, :]
    related = (
        (correlation * (1 - np.eye(values.shape[1]))).max(axis=2) - 3.5 / np.sqrt(rows)
    ) / 0.25
    low, high = (
        groups.per_row(end.reduceat(values, groups.starts)) for end in (np.minimum, np.maximum)
    )
    many_valued = groups.sum((values != low) & (values != high)) > 0
    squares = np.square((clipped - groups.per_row(fit["mean"])) / groups.per_row(deviation))
    tailed = (groups.sum(squares * squares) / rows - 3.3) / 3 * many_valued
    telling = NOISE_WEIGHT + (1 - NOISE_WEIGHT) * np.clip(np.maximum(related, tailed), 0, 1)
    weights[large] = telling / telling.max(axis=1, keepdims=True)
    return weights
