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
_PIECE_ROWS, GROUPS_PER_TASK = 1024, 1000  # tuned on `benchmarks shapes`


def angles(
    state: State, values: Floats, groups: Groups, solver: str, ratio: float, member: bool
) -> Floats:
    covariance = state["covariance"]
    parts = run_ranges(lambda a, b: np.linalg.eigh(covariance[a:b]), len(groups), GROUPS_PER_TASK)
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
    cosines, scratch, direction = np.empty(BLOCK), np.empty((6, BLOCK)), np.empty(features)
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
        if not _step_to_roots(z[0], count, pull, variances[0] - variances[1], scratch, cosines):
            break
    for row in range(count):  # at the pole, the second direction has become the first
        is_overtaken = move[row] < (variances[1] - variances[0]) * (1 - 1e-12)
        cosines[row] = 0.0 if is_overtaken else np.sqrt(cosines[row])


@routine
def _step_to_roots(
    z: Floats, count: int, pull: float, least_gap: float, scratch: Floats, squares: Floats
) -> int:
    """Bunch, Nielsen and Sorensen's (1978) step, which takes all terms but the first as one pole.

    Gives the squared cosines before the step, and returns how many rows moved. It has several
    loops, since one over so many arrays does not vectorise.
    """
    low, high, move, rest, slope = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    better, moving = scratch[5], 0
    for row in range(count):
        reach = rest[row] / slope[row] if slope[row] > 0 else move[row]
        gap, along = reach - move[row], pull * z[row] * z[row]
        half = (along + pull * rest[row] * reach - gap) / 2
        root = np.sqrt(abs(half * half + along * gap))
        better[row] = half + root if half >= 0 else along * gap / (root - half)
    for row in range(count):
        own = z[row] * z[row]
        squares[row] = own / (own + slope[row] * move[row] * move[row])
    for row in range(count):
        is_short = z[row] * z[row] / move[row] + rest[row] > 1 / pull
        now, least, most = move[row], low[row], high[row]
        low[row], high[row] = now if is_short else least, most if is_short else now
    for row in range(count):
        now, step, least, most = move[row], better[row], low[row], high[row]
        to_a_pole = min(abs(now), now + least_gap)
        moves = abs(step - now) > 1e-8 * to_a_pole + 1e-15 * abs(now)
        slack = 1e-9 * min(abs(step), step + least_gap)  # the root can lie on a bound
        step = step if (least - slack <= step) & (step <= most + slack) else (least + most) / 2
        move[row] = step if moves else now
        moving += moves
    return moving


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
