"""With u the first principal direction and z = x - mean, the angle is 1 - |cos(u, u')|.

u' is the first direction of C + pull z z^T. Rows are taken in the eigenbasis, where C is diagonal
and u is the first axis.
"""

import numpy as np

from polars_outliers.detectors.moments import work_per_row
from polars_outliers.detectors.points import State
from polars_outliers.runtime import blocks
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.blocks import BLOCK
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, routine
from polars_outliers.runtime.threads import run_pieces, run_ranges

_POWER_STEPS, _ROOT_STEPS = 2000, 100  # only limits: both stop when they converge
_PIECE_ROWS, _GROUPS_PER_TASK = 1024, 1000  # tuned on `benchmarks shapes`


def angles(
    state: State, values: Floats, groups: Groups, solver: str, ratio: float, member: bool
) -> Floats:
    covariance = state["covariance"]
    parts = run_ranges(lambda a, b: np.linalg.eigh(covariance[a:b]), len(groups), _GROUPS_PER_TASK)
    variances, axes = map(np.concatenate, zip(*parts, strict=True))
    variances = np.maximum(variances[:, ::-1], 0)
    axes = np.ascontiguousarray(axes.transpose(0, 2, 1)[:, ::-1])
    pull = np.full(len(groups), ratio / (1 + ratio))
    if solver == "loo":  # a new row is added once instead
        pull = -1 / np.maximum(state["rows"] - 1, 1) if member else 1 / (state["rows"] + 1)
    result = np.zeros(len(values))
    if values.shape[1] == 1:
        return result
    if solver == "online":
        variances[:, 1:] = variances[:, 1:].mean(axis=1, keepdims=True)
    pieces, of_group = groups.pieces(_PIECE_ROWS)
    shared = (pieces.offsets, of_group.ids, values, state["mean"], axes, variances, pull)
    work = 2 * work_per_row(values.shape[1])
    run_pieces(_turn, pieces, work, *shared, solver == "power", result)
    return result


@kernel
def _turn(
    start: int,
    stop: int,
    offsets: Ints,
    owners: Ints,
    values: Floats,
    means: Floats,
    axes: Floats,
    variances: Floats,
    pulls: Floats,
    power: bool,
    result: Floats,
) -> None:
    features = values.shape[1]
    block, rotated = np.empty((features, BLOCK)), np.empty((features, BLOCK))
    cosines, scratch, direction = np.empty(BLOCK), np.empty((5, BLOCK)), np.empty(features)
    for piece in range(start, stop):
        group = owners[piece]
        for first in range(offsets[piece], offsets[piece + 1], BLOCK):
            count = min(BLOCK, offsets[piece + 1] - first)
            blocks.load(values, first, count, means[group], block)
            for axis in range(features):
                blocks.fill(rotated[axis], count, 0.0)
                blocks.add_combination(rotated[axis], axes[group, axis], block, features, count)
            if power:
                for row in range(count):
                    cosines[row] = _by_power_iteration(
                        rotated, row, variances[group], pulls[group], direction
                    )
            else:
                _by_secular_equation(
                    rotated, count, variances[group], pulls[group], scratch, cosines
                )
            for row in range(count):
                cosine = cosines[row]
                result[first + row] = min(max(1 - cosine, 0.0), 1.0) if cosine == cosine else 0.0


@routine
def _by_secular_equation(
    z: Floats, count: int, variances: Floats, pull: float, scratch: Floats, cosines: Floats
) -> None:
    """The top eigenvalue moves by the t that solves 1 = pull * sum(z^2 / (t + gap)).

    The rows iterate together, and one that has converged stays where it is.
    """
    low, high, move, rest, slope = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    blocks.fill(rest, count, 0.0)
    for place in range(len(z)):
        for row in range(count):
            rest[row] += z[place, row] * z[place, row]
    for row in range(count):
        along = pull * z[0, row] * z[0, row]
        low[row] = along if pull > 0 else max(variances[1] - variances[0], along)
        high[row] = pull * rest[row] if pull > 0 else 0.0
        move[row] = high[row] if pull > 0 else low[row] / 2
    for _ in range(_ROOT_STEPS):
        blocks.fill(rest, count, 0.0)
        blocks.fill(slope, count, 0.0)
        for place in range(1, len(z)):
            line, gap = z[place], variances[0] - variances[place]
            for row in range(count):
                ratio = line[row] / (move[row] + gap)
                rest[row] += line[row] * ratio
                slope[row] += ratio * ratio
        moving, line = 0, z[0]
        for row in range(count):
            now, ratio = move[row], line[row] / move[row]
            total, own = line[row] * ratio + rest[row], ratio * ratio
            inverse = 1 / (own + slope[row])
            least = now if total > 1 / pull else low[row]
            most = high[row] if total > 1 / pull else now
            # Newton's step on 1 / total, which is nearly straight; bisection where that strays.
            better = now + total * (pull * total - 1) * inverse
            moves = abs(better - now) > 1e-8 * abs(now)
            better = better if (least <= better) & (better <= most) else (least + most) / 2
            low[row], high[row], cosines[row] = least, most, own * inverse
            move[row] = better if moves else now
            moving += moves
        if not moving:
            break
    for row in range(count):
        cosines[row] = np.sqrt(cosines[row])


@routine
def _by_power_iteration(
    block: Floats, row: int, variances: Floats, pull: float, direction: Floats
) -> float:
    z = block[:, row]
    for place in range(len(z)):
        direction[place] = place == 0
    for _ in range(_POWER_STEPS):
        projection = length = 0.0
        for place in range(len(z)):
            projection += z[place] * direction[place]
        before, scale = (
            direction[0],
            1 / (variances[0] + pull * abs(projection) * (1 + abs(projection))),
        )
        for place in range(len(z)):
            direction[place] = (
                variances[place] * direction[place] + pull * projection * z[place]
            ) * scale
            length += direction[place] * direction[place]
        for place in range(len(z)):
            direction[place] /= np.sqrt(length)
        if not abs(direction[0] - before) > 1e-11:
            break
    return abs(direction[0])
