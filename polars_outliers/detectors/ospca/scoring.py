"""With u the first principal direction and z = x - mean, the angle is 1 - |cos(u, u')|.

u' is the first direction of C + pull z z^T. The angle is blind along u, and meaningless where no
direction dominates, so the score joins it with the Mahalanobis distance.
"""

import numpy as np

from polars_outliers.detectors.ospca import Ospca
from polars_outliers.detectors.ospca.moments import chunks, fill_gaps, moments, regularised
from polars_outliers.detectors.points import Points, Scores, State, along_a_line, draw, evenly
from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.runtime.threads import run_tasks

ANGLE_WEIGHT = 16.0
_LEAST_VARIANCE = 0.7
_FITTED_ROWS = 50_000
_POWER_STEPS, _ROOT_STEPS = 2000, 100


def own_scores(points: Points, options: Ospca) -> Scores:
    """The angle is the paper's, on all rows. The distance is from the cleaned rows."""
    everything = moments(points.values, points.groups, points.copies.astype(np.float64))
    state = _cleaned(points, options)
    angles = _angles(everything, points.values, points.groups, options, member=True)
    return Scores(_join(state, points.values, points.groups, angles), state, (angles,))


def new_scores(state: State, new: Points, options: Ospca) -> Scores:
    values = fill_gaps(state, new)
    angles = _angles(state, values, new.groups, options, member=False)
    return Scores(_join(state, values, new.groups, angles), state, (angles,))


def _cleaned(points: Points, options: Ospca) -> State:
    """The moments without the strangest rows: first by plain distance, then by score."""
    values, groups, weights = points.values, points.groups, points.copies.astype(np.float64)
    if groups.sizes.max() > _FITTED_ROWS:
        sizes, line = (
            np.minimum(points.group_rows, _FITTED_ROWS),
            along_a_line(values, groups, options.seed),
        )
        values, groups = (
            values[draw(line, groups, weights, sizes, evenly(sizes))],
            Groups.of_sizes(sizes),
        )
        weights = groups.per_row(points.group_rows / sizes)
    # Robust scaling gave each varying feature a spread of 1, which cleaning must not undo.
    varies = np.diagonal(moments(values, groups, weights)["covariance"], axis1=1, axis2=2) > 0
    least = _LEAST_VARIANCE * varies * (options.scale == "robust")
    rough = (
        moments(values, groups, weights)["mean"]
        if options.scale == "none"
        else np.zeros_like(least)
    )
    scores = np.square(values - groups.per_row(rough)).sum(axis=1)
    for last in (False, True):
        order = groups.argsort(scores)
        before = np.cumsum(weights[order]) - groups.per_row(
            np.cumsum(groups.sum(weights)) - groups.sum(weights)
        )
        allowed = (before <= groups.per_row(groups.sum(weights)) * (1 - options.clean) + 1e-6) | (
            groups.positions == 0
        )
        cut = np.zeros(len(groups))
        np.maximum.at(cut, groups.ids[allowed], scores[order][allowed])
        kept = scores <= groups.per_row(cut) * (1 + 1e-6)
        state = moments(values, groups, weights * kept) | {"least_variance": least}
        if not last:
            scores = _join(
                state, values, groups, _angles(state, values, groups, options, member=True)
            )
    return state


def _join(state: State, values: Floats, groups: Groups, angles: Floats) -> Floats:
    covariance, squares = regularised(state), np.empty(len(values))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).transpose(0, 2, 1)
    for group, part in chunks(groups):
        white = (values[part] - state["mean"][group]) @ whitening[group]
        squares[part] = np.einsum("ij,ij->i", white, white)
    varying = groups.per_row((np.diagonal(covariance, axis1=1, axis2=2) > 1e-19).sum(axis=1))
    # The 2s put an ordinary row near 1, however few features there are.
    distance = np.sqrt((squares + 2) / (varying + 2))
    variances = np.linalg.eigvalsh(covariance)
    dominance = 1 - variances[:, -min(2, values.shape[1])] / variances[:, -1]
    return np.hypot(distance, ANGLE_WEIGHT * groups.per_row(dominance) * angles)


def _angles(state: State, values: Floats, groups: Groups, options: Ospca, member: bool) -> Floats:
    variances, axes = np.linalg.eigh(state["covariance"])
    variances, axes = np.maximum(variances[:, ::-1], 0), np.ascontiguousarray(axes[:, :, ::-1])
    pull = np.full(len(groups), options.ratio / (1 + options.ratio))
    if options.solver == "loo":  # a new row is added once instead
        pull = -1 / np.maximum(state["rows"] - 1, 1) if member else 1 / (state["rows"] + 1)
    if options.solver == "online" and values.shape[1] > 1:
        variances[:, 1:] = variances[:, 1:].mean(axis=1, keepdims=True)
    angles, tasks = np.empty(len(values)), []
    for group, part in chunks(groups):
        rotated = (values[part] - state["mean"][group]) @ axes[group]
        tasks.append(
            (rotated, variances[group], pull[group], options.solver == "power", angles[part])
        )
    run_tasks(_turn, tasks)
    return angles


@kernel
def _turn(rotated: Floats, variances: Floats, pull: float, power: bool, angles: Floats) -> None:
    """Rows are in the eigenbasis, where C is diagonal and u is the first axis."""
    scratch, gaps = np.empty(len(variances)), variances[0] - variances
    for row in range(len(rotated)):
        if power:
            cosine = _by_power_iteration(rotated[row], variances, pull, scratch)
        else:
            cosine = _by_secular_equation(rotated[row], gaps, pull)
        angles[row] = min(max(1 - cosine, 0.0), 1.0) if cosine == cosine else 0.0


@step
def _by_secular_equation(z: Floats, gaps: Floats, pull: float) -> float:
    """The top eigenvalue moves by the t that solves 1 = pull * sum(z^2 / (t + gap))."""
    if len(z) == 1:
        return 1.0
    along, length = z[0] * z[0], 0.0
    for value in z:
        length += value * value
    low, high = (pull * along, pull * length) if pull > 0 else (max(-gaps[1], pull * along), 0.0)
    move = high if pull > 0 else low / 2
    for _ in range(_ROOT_STEPS):
        rest = slope = 0.0
        for place in range(1, len(z)):
            ratio = z[place] / (move + gaps[place])
            rest += z[place] * ratio
            slope += ratio * ratio
        total, own = along / move + rest, along / (move * move)
        if total > 1 / pull:
            low = move
        else:
            high = move
        # Newton's step on 1 / total, which is nearly straight; bisection where that strays.
        better = move + total * (pull * total - 1) / (own + slope)
        if not abs(better - move) > 1e-8 * abs(move):
            break
        move = better if low <= better <= high else (low + high) / 2
    return np.sqrt(own / (own + slope))


@step
def _by_power_iteration(z: Floats, variances: Floats, pull: float, direction: Floats) -> float:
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
