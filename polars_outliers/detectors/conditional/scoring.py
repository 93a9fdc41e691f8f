"""Points in, scores out: the categories' own scales around the mixtures."""

import numpy as np

from polars_outliers.detectors.conditional import tails
from polars_outliers.detectors.conditional.categories import fit_categories, look_up
from polars_outliers.detectors.conditional.em import Sample, e_step
from polars_outliers.detectors.conditional.fitting import fit_mixtures
from polars_outliers.detectors.conditional.mixture import Mixtures, Rows, Statistics
from polars_outliers.detectors.conditional.tails import LINEAR_RANGE
from polars_outliers.detectors.points import Points, Scores, State
from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.groups import Groups


def own_scores(points: Points, variant: str, components: int | None, seed: int) -> Scores:
    state: State = {}
    rows = _standardise(state, points, variant, learn=True)[0]
    model = fit_mixtures(rows, points.groups, points.copies, variant, components, seed)
    state |= model.sums._asdict() | {"components": model.components.offsets}
    return Scores(tails.judge(model, rows, points.groups)[0], state)


def new_scores(state: State, new: Points, variant: str) -> Scores:
    rows = _standardise(state, new, variant)[0]
    return Scores(tails.judge(_mixtures(state), rows, new.groups)[0], state)


def expected_values(state: State, new: Points, variant: str) -> Floats:
    rows, level, spread = _standardise(state, new, variant)
    means, expected = tails.judge(_mixtures(state), rows, new.groups)[1], new.values.copy()
    linear = LINEAR_RANGE * np.sinh(np.clip(means / LINEAR_RANGE, -200, 200))
    expected[:, new.layout.judged] = level + spread * linear
    return expected


def advance(state: State, new: Points, variant: str, memory: int) -> State:
    """Stepwise EM: fade the old sums, and add those of one E-step on the complete new rows."""
    new = new.take(np.flatnonzero(~np.isnan(new.values).any(axis=1)))
    rows, model, active = (
        _standardise(state, new, variant)[0],
        _mixtures(state),
        new.groups.sizes > 0,
    )
    no_rounding = np.zeros((len(active), rows.judged))
    sample = Sample(rows, new.groups, new.copies.astype(np.float64), no_rounding)
    remembered = np.minimum(memory / model.components.sum(model.sums.context_rows), 1.0)
    fade = model.components.per_row(np.where(active, remembered, 1.0))
    parts = zip(Statistics._fields, model.sums, e_step(model, sample, active)[0], strict=True)
    return state | {
        name: np.ascontiguousarray((fade * old.T).T + added) for name, old, added in parts
    }


def _mixtures(state: State) -> Mixtures:
    return Mixtures(
        Statistics(*(state[name] for name in Statistics._fields)), Groups(state["components"])
    )


def _standardise(
    state: State, points: Points, variant: str, learn: bool = False
) -> tuple[Rows, Floats, Floats]:
    """Standardise y within each categorical column in turn. Also, y's level and spread."""
    layout = points.layout
    z = points.values.take(np.append(layout.judged, layout.context), axis=1)
    y, codes = z[:, : len(layout.judged)], points.values[:, layout.codes].astype(np.int64)
    level, spread, slots = np.zeros_like(y), np.ones_like(y), np.empty(codes.shape, np.int64)
    for place, column in enumerate(codes.T):
        keys, table = f"category keys {place}", f"categories {place}"
        if learn:
            state[keys], state[table] = fit_categories(y, column, points.copies, points.groups)
        slots[:, place], shift, scale = look_up(state[keys], state[table], column, points.groups)
        y[:] = (y - shift) / scale
        level, spread = level + spread * shift, spread * scale
    z = LINEAR_RANGE * np.arcsinh(z / LINEAR_RANGE)
    return Rows(z, slots, y.shape[1], variant != "split"), level, spread
