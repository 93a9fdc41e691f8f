"""Points in, scores out: the categories' own scales around the mixtures."""

import numpy as np

from polars_outliers.detectors.conditional import Conditional, tails
from polars_outliers.detectors.conditional.categories import fit_categories, look_up
from polars_outliers.detectors.conditional.em import Sample, expectation
from polars_outliers.detectors.conditional.fitting import fit_mixtures
from polars_outliers.detectors.conditional.mixture import Mixtures, Rows, Sums
from polars_outliers.detectors.conditional.tails import LINEAR_RANGE
from polars_outliers.detectors.points import Points, Scores, State
from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.groups import Groups


def own_scores(points: Points, options: Conditional) -> Scores:
    state: State = {}
    rows = _standardise(state, points, options, learn=True)[0]
    model = fit_mixtures(rows, points.groups, points.copies, options)
    state |= model.sums._asdict() | {"components": model.components.offsets}
    return Scores(tails.judge(model, rows, points.groups)[0], state)


def new_scores(state: State, new: Points, options: Conditional) -> Scores:
    rows = _standardise(state, new, options)[0]
    return Scores(tails.judge(_mixtures(state), rows, new.groups)[0], state)


def expected_values(state: State, new: Points, options: Conditional) -> Floats:
    rows, level, spread = _standardise(state, new, options)
    means, expected = tails.judge(_mixtures(state), rows, new.groups)[1], new.values.copy()
    linear = LINEAR_RANGE * np.sinh(np.clip(means / LINEAR_RANGE, -200, 200))
    expected[:, : rows.judged] = level + spread * linear
    return expected


def advance(state: State, new: Points, options: Conditional) -> State:
    """Stepwise EM: fade the old sums, and add those of one E-step on the complete new rows."""
    new = new.take(np.flatnonzero(~np.isnan(new.values).any(axis=1)))
    rows, model, active = (
        _standardise(state, new, options)[0],
        _mixtures(state),
        new.groups.sizes > 0,
    )
    no_rounding = np.zeros((len(active), rows.judged))
    sample = Sample(rows, new.groups, new.copies.astype(np.float64), no_rounding)
    remembered = np.minimum(options.memory / model.components.sum(model.sums.context_rows), 1.0)
    fade = model.components.per_row(np.where(active, remembered, 1.0))
    parts = zip(Sums._fields, model.sums, expectation(model, sample, active)[0], strict=True)
    return state | {
        name: np.ascontiguousarray((fade * old.T).T + added) for name, old, added in parts
    }


def _mixtures(state: State) -> Mixtures:
    return Mixtures(Sums(*(state[name] for name in Sums._fields)), Groups(state["components"]))


def _standardise(
    state: State, points: Points, options: Conditional, learn: bool = False
) -> tuple[Rows, Floats, Floats]:
    """Standardise y within each categorical column in turn. Also, y's level and spread."""
    numeric = points.values.shape[1] - points.categorical
    z, codes = points.values[:, :numeric].copy(), points.values[:, numeric:].astype(np.int64)
    y = z[:, : numeric - points.context]
    level, spread, slots = np.zeros_like(y), np.ones_like(y), np.empty(codes.shape, np.int64)
    for place, column in enumerate(codes.T):
        keys, table = f"category keys {place}", f"categories {place}"
        if learn:
            state[keys], state[table] = fit_categories(y, column, points.copies, points.groups)
        slots[:, place], shift, scale = look_up(state[keys], state[table], column, points.groups)
        y[:] = (y - shift) / scale
        level, spread = level + spread * shift, spread * scale
    z = LINEAR_RANGE * np.arcsinh(z / LINEAR_RANGE)
    return Rows(z, slots, y.shape[1], options.variant != "split"), level, spread
