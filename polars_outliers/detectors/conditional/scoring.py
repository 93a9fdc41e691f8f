"""Fit a mixture per group, and score a row by how far into its context's tail it lies.

The paper's -log f(y | x) would punish every row of a context with a wide spread.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.conditional import Conditional
from polars_outliers.detectors.conditional.categories import fit_categories, look_up
from polars_outliers.detectors.conditional.mixture import (
    Coefficients,
    Layout,
    Sums,
    coefficients,
    expectation,
    run_em,
    softly,
)
from polars_outliers.detectors.points import Points, Scores, State, along_a_line, draw, evenly
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups

_FITTED_ROWS = 12_000
_MOST_COMPONENTS, _ROWS_PER_PARAMETER = 32, 5
_EM_STEPS, _LINK_STEPS = 25, 5
_LINEAR_RANGE = 4.0  # beyond this, values are taken in logarithms
_TAIL = 8.0  # a row's tail probability under a component falls as (1 + square / _TAIL) ** -4
_TRIMMED, _STRAY_ROWS = 6.0, 2.0
_FEWEST_STEPS = 3
_TERMS_PER_CHUNK = 2**19


class _Rows(NamedTuple):
    z: Floats
    slots: Ints
    level: Floats  # y = level + spread * (z made linear again)
    spread: Floats

    def take(self, places: Ints) -> "_Rows":
        return _Rows(self.z[places], self.slots[places], self.level[places], self.spread[places])


class _Group:
    """One group's part of the state."""

    def __init__(self, state: State, group: int, points: Points, options: Conditional) -> None:
        self.state, self.prefix = state, f"{group} "
        numeric = points.values.shape[1] - points.categorical
        self.layout = Layout(
            numeric - points.context, numeric, points.categorical, options.variant != "split"
        )

    @property
    def sums(self) -> Sums:
        return Sums(*(self.state[self.prefix + name] for name in Sums._fields))

    @sums.setter
    def sums(self, sums: Sums) -> None:
        self.state.update({self.prefix + name: value for name, value in sums._asdict().items()})

    def rows(self, values: Floats, copies: Ints | None = None) -> _Rows:
        """Standardise y within each categorical column in turn; given `copies`, learn how first."""
        layout = self.layout
        z, codes = values[:, : layout.numeric].copy(), values[:, layout.numeric :].astype(np.int64)
        y = z[:, : layout.judged]
        level, spread, slots = np.zeros_like(y), np.ones_like(y), np.empty_like(codes)
        for place, column in enumerate(codes.T):
            name = f"{self.prefix}categories {place}"
            if copies is not None:
                self.state[name] = fit_categories(y, column, copies)
            slots[:, place], shift, scale = look_up(self.state[name], column)
            y[:] = (y - shift) / scale
            level, spread = level + spread * shift, spread * scale
        return _Rows(_LINEAR_RANGE * np.arcsinh(z / _LINEAR_RANGE), slots, level, spread)

    def batches(self, rows: _Rows) -> Iterator[tuple[Ints, Coefficients, Floats, Floats, Bools]]:
        """Rows with the same gaps: their places, model, terms, weights of V, and the y present."""
        present, sums = ~np.isnan(rows.z), self.sums
        patterns, pattern = present[:1], np.zeros(len(present), int)
        if not present.all():
            patterns, pattern = np.unique(present, axis=0, return_inverse=True)
        members = np.split(np.argsort(pattern, kind="stable"), np.cumsum(np.bincount(pattern)))
        for has, places in zip(patterns, members, strict=False):
            model = coefficients(sums, self.layout, has)
            for part in np.array_split(
                places, 1 + len(places) * sums.contexts.shape[1] // _TERMS_PER_CHUNK
            ):
                terms = self.layout.terms(rows.z[part], rows.slots[part])
                weights = model.mapping.T @ softly(model.log_context @ terms)[0]
                yield part, model, terms, weights / weights.sum(axis=0), has[: self.layout.judged]

    def scores(self, rows: _Rows) -> Floats:
        scores = np.empty(len(rows.z))
        for part, model, terms, weights, has in self.batches(rows):
            near = _TAIL / (_TAIL + np.maximum(model.squares @ terms, 0))
            near *= near
            squares = _TAIL * (np.einsum("ij,ij,ij->j", weights, near, near) ** -0.25 - 1)
            # The 2s put an ordinary row near 1, however few features there are.
            score = np.sqrt((np.maximum(squares, 0) + 2) / (has.sum() + 2))
            # Logarithms tame the fit, but must not make a wild value look mild.
            gaps = np.abs(rows.z[part, : len(has)] - _mean_outcomes(model, terms, weights))[:, has]
            gap = np.clip(gaps.max(axis=1, initial=0) / _LINEAR_RANGE, 1e-6, 200)
            scores[part] = score + np.maximum(score - 1, 0) * (np.sqrt(np.sinh(gap) / gap) - 1)
        return scores


def _each_group(
    state: State, points: Points, options: Conditional
) -> Iterator[tuple[_Group, slice]]:
    for group in np.flatnonzero(points.groups.sizes).tolist():
        yield (
            _Group(state, group, points, options),
            slice(*points.groups.offsets[group : group + 2]),
        )


def fit(points: Points, options: Conditional) -> State:
    state: State = {}
    for group, part in _each_group(state, points, options):
        rows, weights = (
            group.rows(points.values[part], points.copies[part]),
            points.copies[part].astype(float),
        )
        whole = Groups.of_sizes([len(weights)])
        chosen = line = along_a_line(rows.z, whole, options.seed)
        if len(line) > _FITTED_ROWS:
            sizes = np.array([_FITTED_ROWS])
            chosen = draw(line, whole, weights, sizes, evenly(sizes))
            weights = np.ones(len(line))
        _fit_group(group, rows.take(chosen), weights[chosen], options)
    return state


def _fit_group(group: _Group, rows: _Rows, weights: Floats, options: Conditional) -> None:
    layout = group.layout
    terms = layout.terms(rows.z, rows.slots)
    # Outliers must not claim a component: wild rows are left out, and small components dropped.
    y = rows.z[:, : layout.judged]
    limit = np.maximum(_TRIMMED, 1.2 * np.quantile(np.abs(y), 0.9, axis=0, method="lower"))
    weights = weights * (np.abs(y) <= limit).all(axis=1) + 1e-9
    # A count stands for a range of values, or each one would get a razor-thin component.
    for place, column in enumerate(y.T):
        steps = np.diff(np.unique(column[np.abs(column) <= limit[place]]))
        if len(steps) >= _FEWEST_STEPS:
            terms[layout.square_term(place)] += np.median(steps) ** 2 / 2
    parameters = (layout.numeric + 1) * (layout.numeric + 2) / 2
    affordable = min(np.sqrt(len(y)) / 3, len(y) / (_ROWS_PER_PARAMETER * parameters))
    count = min(options.components or int(np.clip(affordable, 1, _MOST_COMPONENTS)), len(y))

    random = np.random.default_rng(options.seed)
    seeds = ((np.arange(count) + random.random(count)) / count * len(y)).astype(int)

    def start(space: Floats) -> Floats:
        nearest = np.argmin(
            np.square(space[seeds]).sum(axis=1)[:, None] - 2 * space[seeds] @ space.T, axis=0
        )
        return ((nearest == np.arange(count)[:, None]) * weights) @ terms.T

    contexts = np.column_stack((rows.z[:, layout.judged :], terms[int(parameters) :].T))
    if options.variant == "split":
        sums, fits = Sums(start(contexts), start(y), np.ones((count, count))), "apart"
    else:
        first = start(np.column_stack((0.5 * y, contexts)))
        spill = 0.0 if options.variant == "full" else 0.1 / count
        sums, fits = Sums(first, first, (np.eye(count) + spill) * first[:, :1]), "all"
    sums = run_em(sums, layout, terms, weights, _EM_STEPS, fits)[0]

    large = sums.outcomes[:, 0] >= min(
        max(2 * layout.numeric + 10, weights.sum() / count / 4), sums.outcomes[:, 0].max()
    )
    links = (sums.links + 0.02 * sums.contexts[:, :1] / count) * large
    group.sums = sums = sums._replace(links=links)
    weights = weights * (group.scores(rows) < _TRIMMED / 1.5) + 1e-9
    sums = expectation(sums, layout, terms, weights)[0]
    fits = "all" if options.variant == "direct" else "links"
    sums = run_em(sums, layout, terms, weights, _LINK_STEPS, fits)[0]
    # Nor may a stray row or two make a link of their own.
    group.sums = sums._replace(links=np.maximum(sums.links - _STRAY_ROWS, 1e-6 * sums.links))


def new_scores(state: State, new: Points, options: Conditional) -> Scores:
    scores = np.empty(len(new.values))
    for group, part in _each_group(state, new, options):
        scores[part] = group.scores(group.rows(new.values[part]))
    return Scores(scores, state)


def expected_values(state: State, new: Points, options: Conditional) -> Floats:
    expected = new.values.copy()
    for group, part in _each_group(state, new, options):
        rows, judged = group.rows(new.values[part]), group.layout.judged
        means = np.empty_like(rows.level)
        for places, model, terms, weights, _ in group.batches(rows):
            means[places] = _mean_outcomes(model, terms, weights)
        expected[part, :judged] = rows.level + rows.spread * _LINEAR_RANGE * np.sinh(
            np.clip(means / _LINEAR_RANGE, -200, 200)
        )
    return expected


def _mean_outcomes(model: Coefficients, terms: Floats, weights: Floats) -> Floats:
    return np.einsum("jn,jyn->ny", weights, model.means @ terms[: model.means.shape[2]])


def advance(state: State, new: Points, options: Conditional) -> State:
    """Stepwise EM: fade the old sums, and add those of one E-step on the complete new rows."""
    state = dict(state)
    for group, part in _each_group(state, new, options):
        rows, old = group.rows(new.values[part]), group.sums
        whole = ~np.isnan(rows.z).any(axis=1)
        if whole.any():
            terms = group.layout.terms(rows.z[whole], rows.slots[whole])
            added = expectation(old, group.layout, terms, new.copies[part][whole].astype(float))[0]
            fade = min(1.0, options.memory / old.contexts[:, 0].sum())
            group.sums = Sums(
                *(fade * before + extra for before, extra in zip(old, added, strict=True))
            )
    return state
