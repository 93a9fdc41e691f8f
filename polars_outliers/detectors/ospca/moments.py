"""Each group's row count, mean and covariance, and what follows from them."""

from collections.abc import Iterator

import numpy as np

from polars_outliers.detectors.points import Points, State
from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.groups import Groups

# No direction counts as thinner than this share of the features' own variances.
_RIDGE = 1e-3
_THIN = 0.4
_WILD = 3.0
_CHUNK = 16_384


def chunks(groups: Groups) -> Iterator[tuple[int, slice]]:
    """Runs of one group's rows that fit in cache."""
    for group in np.flatnonzero(groups.sizes).tolist():
        begin, end = groups.offsets[group : group + 2].tolist()
        for start in range(begin, end, _CHUNK):
            yield group, slice(start, min(start + _CHUNK, end))


def moments(values: Floats, groups: Groups, weights: Floats) -> State:
    rows, features = groups.sum(weights), values.shape[1]
    mean, covariance = (
        np.zeros((len(groups), features)),
        np.zeros((len(groups), features, features)),
    )
    for group, part in chunks(groups):
        mean[group] += weights[part] @ values[part] / rows[group]
    for group, part in chunks(groups):
        centred = (values[part] - mean[group]) * np.sqrt(weights[part] / rows[group])[:, None]
        covariance[group] += centred.T @ centred
    return {"rows": rows, "mean": mean, "covariance": covariance}


def regularised(state: State) -> Floats:
    covariance = state["covariance"]
    variances = np.diagonal(covariance, axis1=1, axis2=2)
    # A column that is mostly one value has little of its variance left after cleaning.
    floored = np.maximum(variances, state["least_variance"])
    thin = variances < _THIN * floored
    ridge = np.where(thin, floored, _RIDGE * variances) + 1e-20
    return covariance + ridge[:, :, None] * np.eye(covariance.shape[1])


def fill_gaps(state: State, points: Points, gaps: np.ndarray | None = None) -> Floats:
    """Replace missing values with their mean given the rest of the row."""
    gaps = np.isnan(points.values) if gaps is None else gaps
    if not len(rows := np.flatnonzero(gaps.any(axis=1))):
        return points.values
    filled, covariance = points.values.copy(), regularised(state)
    identity = np.eye(gaps.shape[1])
    for part in np.array_split(rows, 1 + len(rows) * identity.size // 2**22):
        ids, has = points.groups.ids[part], ~gaps[part]
        known = np.where(has[:, :, None] & has[:, None, :], covariance[ids], identity)
        offsets = np.where(has, filled[part] - state["mean"][ids], 0.0)
        guess = (
            state["mean"][ids]
            + (covariance[ids] @ np.linalg.solve(known, offsets[..., None]))[..., 0]
        )
        filled[part] = np.where(has, filled[part], guess)
    return filled


def expected_values(state: State, points: Points) -> Floats:
    """The row with its most surprising features replaced by what the others predict."""
    ids, filled = points.groups.ids, fill_gaps(state, points)
    covariance, offsets = regularised(state), filled - state["mean"][ids]
    precision, pull = np.linalg.inv(covariance), np.empty_like(filled)
    for group, part in chunks(points.groups):
        pull[part] = offsets[part] @ precision[group] / np.sqrt(np.diag(precision[group]))
    alone = np.abs(offsets) / np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))[ids]
    blamed = np.isnan(points.values) | (alone > _WILD)
    tame = ~(alone > _WILD).any(axis=1)
    blamed[tame, np.argmax(np.abs(pull[tame]), axis=1)] = True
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
