"""The angle is blind along the first direction, and meaningless where no direction dominates.

So the score joins it with the Mahalanobis distance.
"""

import numpy as np

from polars_outliers.detectors.moments import fill_gaps, moments, regularised, work_per_row
from polars_outliers.detectors.ospca.angles import GROUPS_PER_TASK, angles
from polars_outliers.detectors.points import Points, Scores, State
from polars_outliers.runtime import blocks
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.blocks import BLOCK
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_pieces, run_ranges

ANGLE_WEIGHT = 16.0  # tuned on `benchmarks paper_tests`
_LEAST_VARIANCE = 0.7  # about what a normal feature keeps without its outer 5%
_PIECE_ROWS = 4096  # tuned on `benchmarks shapes`


def own_scores(points: Points, solver: str, ratio: float, clean: float, scale: str) -> Scores:
    """The angle is the paper's, on all rows. The distance is from the cleaned rows."""
    values, groups, weights = points.values, points.groups, points.copies.astype(np.float64)
    everything = moments(values, groups, weights)
    turns = angles(everything, values, groups, solver, ratio, member=True)
    # Robust scaling gave each varying feature a spread of 1, which cleaning must not undo.
    varies = np.diagonal(everything["covariance"], axis1=1, axis2=2) > 0
    least = {"least_variance": _LEAST_VARIANCE * varies * (scale in ("robust", "log"))}
    centres = everything["mean"] * (scale == "none")
    # The strangest rows are left out: first by plain distance, then by score.
    scores, (pieces, of_group) = np.empty(len(values)), groups.pieces(_PIECE_ROWS)
    shared = (pieces.offsets, of_group.ids, values, centres, scores)
    run_pieces(_square_distances, pieces, 10 * values.shape[1], *shared)
    for _ in range(2):
        kept = _among_the_lowest(scores, points, 1 - clean)
        state = moments(values, groups, weights * kept) | least
        scores = _join(state, values, groups, turns)
    return Scores(scores, state, (turns,))


def new_scores(state: State, new: Points, solver: str, ratio: float) -> Scores:
    values = fill_gaps(state, new)
    turns = angles(state, values, new.groups, solver, ratio, member=False)
    return Scores(_join(state, values, new.groups, turns), state, (turns,))


def _among_the_lowest(scores: Floats, points: Points, share: float) -> np.ndarray:
    rows = Groups.of_sizes(points.group_rows)
    each_row = scores if rows.offsets[-1] == len(scores) else np.repeat(scores, points.copies)
    return scores <= points.groups.per_row(rows.quantile_of(each_row, share) * (1 + 1e-6))


def _join(state: State, values: Floats, groups: Groups, turns: Floats) -> Floats:
    covariance, scores = regularised(state), np.empty(len(values))
    varying = (np.diagonal(covariance, axis1=1, axis2=2) > 1e-19).sum(axis=1)
    parts = run_ranges(
        lambda a, b: np.linalg.eigvalsh(covariance[a:b]), len(groups), GROUPS_PER_TASK
    )
    variances = np.concatenate(parts)
    dominance = 1 - variances[:, -min(2, values.shape[1])] / variances[:, -1]
    pieces, of_group = groups.pieces(_PIECE_ROWS)
    shared = (pieces.offsets, of_group.ids, values, state["mean"], covariance, varying)
    work = work_per_row(values.shape[1]) // 2
    run_pieces(_score, pieces, work, *shared, ANGLE_WEIGHT * dominance, turns, scores)
    return scores


@kernel
def _square_distances(
    start: int,
    stop: int,
    offsets: Ints,
    owners: Ints,
    values: Floats,
    centres: Floats,
    sums: Floats,
) -> None:
    for piece in range(start, stop):
        centre = centres[owners[piece]]
        for row in range(np.uint64(offsets[piece]), np.uint64(offsets[piece + 1])):
            total = 0.0
            for feature in range(len(centre)):
                total += (values[row, feature] - centre[feature]) ** 2
            sums[row] = total


@kernel
def _score(
    start: int,
    stop: int,
    offsets: Ints,
    owners: Ints,
    values: Floats,
    means: Floats,
    covariances: Floats,
    varying: Ints,
    angle_weights: Floats,
    turns: Floats,
    scores: Floats,
) -> None:
    features = values.shape[1]
    block, squares = np.empty((features, BLOCK)), np.empty(BLOCK)
    factor = np.empty((features, features))
    for piece in range(start, stop):
        group = owners[piece]
        if piece == start or group != owners[piece - 1]:
            for row in range(features):
                for column in range(row + 1):
                    factor[row, column] = covariances[group, row, column]
            blocks.factorise(factor, features)
        for first in range(offsets[piece], offsets[piece + 1], BLOCK):
            count = min(BLOCK, offsets[piece + 1] - first)
            blocks.load(values, first, count, means[group], block)
            # The 2s put an ordinary row near 1, however few features there are.
            blocks.fill(squares, count, 2.0)
            blocks.whiten(factor, block, 0, features, count, squares)
            for row in range(count):
                turn = angle_weights[group] * turns[np.uint64(first + row)]
                squares[row] = np.sqrt(squares[row] / (varying[group] + 2) + turn * turn)
                scores[np.uint64(first + row)] = squares[row]
