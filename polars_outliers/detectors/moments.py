"""Each group's row count, mean and covariance, and what follows from them."""

import numpy as np

from polars_outliers.detectors.points import Points, State
from polars_outliers.runtime import blocks
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.blocks import BLOCK
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, routine
from polars_outliers.runtime.threads import run_pieces

# No direction counts as thinner than this share of the features' own variances.
_RIDGE = 1e-3
_THIN = 0.4  # of its variance before cleaning; tuned on `benchmarks flag_rates`
_WILD = 3.0  # standard deviations
_PIECE_ROWS = 2048  # tuned on `benchmarks shapes`


def work_per_row(features: int) -> int:
    return features * features + 30 * features + 60


def moments(values: Floats, groups: Groups, weights: Floats) -> State:
    features = values.shape[1]
    pieces, of_group = groups.pieces(max(_PIECE_ROWS, 8 * features))
    rows, means = np.zeros(len(pieces)), np.zeros((len(pieces), features))
    scatters = np.zeros((len(pieces), features, features))
    shared = (pieces.offsets, values, weights, rows, means, scatters)
    run_pieces(_measure, pieces, work_per_row(features) // 2, *shared)
    total = of_group.sum(rows)
    shares = rows / of_group.per_row(np.maximum(total, 1e-300))
    mean = of_group.sum(shares[:, None] * means)
    apart = means - of_group.per_row(mean)
    scatters += (rows[:, None] * apart)[:, :, None] * apart[:, None, :]
    covariance = of_group.sum(scatters) / np.maximum(total, 1e-300)[:, None, None]
    return {"rows": total, "mean": mean, "covariance": covariance}


@kernel
def _measure(
    start: int,
    stop: int,
    offsets: Ints,
    values: Floats,
    weights: Floats,
    rows: Floats,
    means: Floats,
    scatters: Floats,
) -> None:
    features = values.shape[1]
    block, spare = np.empty((features, BLOCK)), np.empty(BLOCK)
    origin, own = np.empty(features), np.empty(features)
    blocks.fill(origin, features, 0.0)
    for piece in range(start, stop):
        mean, scatter = means[piece], scatters[piece]
        for first in range(offsets[piece], offsets[piece + 1], BLOCK):
            count = min(BLOCK, offsets[piece + 1] - first)
            blocks.load(values, first, count, origin, block)
            added = _centre(block, weights[first:], count, own)
            blocks.add_scatter(scatter, block, weights[first:], count, spare)
            # Chan, Golub and LeVeque's (1979) update, so that the rows are read only once.
            share = added / max(rows[piece] + added, 1e-300)
            for row in range(features):
                apart = rows[piece] * share * (own[row] - mean[row])
                for column in range(row + 1):
                    scatter[row, column] += apart * (own[column] - mean[column])
            for row in range(features):
                mean[row] += share * (own[row] - mean[row])
            rows[piece] += added
        for row in range(features):
            for column in range(row):
                scatter[column, row] = scatter[row, column]


@routine
def _centre(block: Floats, weights: Floats, count: int, mean: Floats) -> float:
    """Take the weighted mean out of the block, into `mean`. Returns the whole weight."""
    total = 0.0
    for row in range(count):
        total += weights[row]
    blocks.fill(mean, len(mean), 0.0)
    blocks.add_products(mean, weights, block, len(mean), count)
    for feature in range(len(mean)):
        centre = mean[feature] / max(total, 1e-300)
        mean[feature] = centre
        for row in range(count):
            block[feature, row] -= centre
    return total


def regularised(state: State) -> Floats:
    covariance = state["covariance"]
    variances = np.diagonal(covariance, axis1=1, axis2=2)
    # A column that is mostly one value has little of its variance left after cleaning.
    floored = np.maximum(variances, state["least_variance"])
    thin = variances < _THIN * floored
    ridge = np.where(thin, floored, _RIDGE * variances) + 1e-20
    return covariance + ridge[:, :, None] * np.eye(covariance.shape[1])


def fill_gaps(state: State, points: Points, gaps: Bools | None = None) -> Floats:
    """Replace missing values with their mean given the rest of the row."""
    gaps = np.isnan(points.values) if gaps is None else gaps
    if not gaps.any():
        return points.values
    filled, (pieces, of_group) = points.values.copy(), points.groups.pieces(_PIECE_ROWS // 8)
    present = np.flatnonzero(points.groups.sizes)
    precision = np.linalg.inv(regularised(state)[present])
    owners = np.searchsorted(present, of_group.ids)
    shared = (pieces.offsets, owners, state["mean"][present], precision, gaps, filled)
    run_pieces(_fill, pieces, 4 * work_per_row(gaps.shape[1]), *shared)
    return filled


@kernel
def _fill(
    start: int,
    stop: int,
    offsets: Ints,
    owners: Ints,
    means: Floats,
    precisions: Floats,
    gaps: Bools,
    values: Floats,
) -> None:
    """Solve P[gaps, gaps] x = -P[gaps, rest] z[rest], which is small when the gaps are few."""
    features = values.shape[1]
    system, solution = np.empty((features, features)), np.empty(features)
    places, known = np.empty(features, np.int64), np.empty(features)
    for piece in range(start, stop):
        mean, precision = means[owners[piece]], precisions[owners[piece]]
        for row in range(offsets[piece], offsets[piece + 1]):
            size = 0
            for feature in range(features):
                places[size] = feature
                size += gaps[row, feature]
                known[feature] = 0.0 if gaps[row, feature] else values[row, feature] - mean[feature]
            for gap in range(size):
                for other in range(gap + 1):
                    system[gap, other] = precision[places[gap], places[other]]
            blocks.factorise(system, size)
            for gap in range(size):
                total = 0.0
                for feature in range(features):
                    total -= precision[places[gap], feature] * known[feature]
                for other in range(gap):
                    total += system[gap, other] * solution[other]
                solution[gap] = total / system[gap, gap]
            for gap in range(size - 1, -1, -1):
                for other in range(gap + 1, size):
                    solution[gap] += system[other, gap] * solution[other]
                solution[gap] /= system[gap, gap]
                values[row, places[gap]] = mean[places[gap]] + solution[gap]


def expected_values(state: State, points: Points) -> Floats:
    """The row with its most surprising features replaced by what the others predict."""
    ids, covariance = points.groups.ids, regularised(state)
    offsets = fill_gaps(state, points) - state["mean"][ids]
    alone = np.abs(offsets) / np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))[ids]
    blamed = np.isnan(points.values) | (alone > _WILD)
    tame = np.flatnonzero(~(alone > _WILD).any(axis=1))
    for rows in np.array_split(tame, 1 + len(tame) * covariance[0].size // 2**22):
        present, owners = np.unique(ids[rows], return_inverse=True)
        precision = np.linalg.inv(covariance[present])[owners]
        pull = (precision @ offsets[rows, :, None])[..., 0]
        pull /= np.sqrt(np.diagonal(precision, axis1=1, axis2=2))
        blamed[rows, np.argmax(np.abs(pull), axis=1)] = True
    return fill_gaps(state, points, blamed)


def advance(state: State, new: Points, memory: int) -> State:
    batch = moments(fill_gaps(state, new), new.groups, new.copies.astype(np.float64))
    past = np.minimum(state["rows"], memory)
    share = (batch["rows"] / (past + batch["rows"]))[:, None]
    shift = batch["mean"] - state["mean"]
    between = (share * (1 - share) * shift)[:, :, None] * shift[:, None, :]
    within = state["covariance"] + share[:, :, None] * (batch["covariance"] - state["covariance"])
    return state | {
        "rows": past + batch["rows"],
        "mean": state["mean"] + share * shift,
        "covariance": within + between,
    }
