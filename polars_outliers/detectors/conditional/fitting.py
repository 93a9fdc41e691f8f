"""Fit each group's mixture so that outliers claim no part of it."""

import numpy as np

from polars_outliers.detectors.conditional import tails
from polars_outliers.detectors.conditional.em import Sample, across, e_step, nearest_seeds, run_em
from polars_outliers.detectors.conditional.mixture import Mixtures, Rows, Statistics
from polars_outliers.detectors.points import along_a_line, draw, evenly
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups

_FITTED_ROWS = 12_000  # tuned on `benchmarks shapes`
_MOST_COMPONENTS, _ROWS_PER_PARAMETER = 32, 5  # tuned on `benchmarks paper_tests`
_EM_STEPS, _LINK_STEPS = 25, 5  # tuned on `benchmarks paper_tests`
# In standard deviations and rows; tuned on `benchmarks paper_tests`.
_TRIMMED, _STRAY_ROWS = 6.0, 2.0
_FEWEST_STEPS = 3  # between distinct values, to tell a resolution from


def fit_mixtures(
    rows: Rows, groups: Groups, copies: Ints, variant: str, stated: int | None, seed: int
) -> Mixtures:
    sample = _sample(rows, groups, copies, seed)
    sizes, numeric = sample.groups.sizes, rows.z.shape[1]
    parameters = (numeric + 1) * (numeric + 2) / 2
    affordable = np.minimum(np.sqrt(sizes) / 3, sizes / (_ROWS_PER_PARAMETER * parameters))
    wanted = stated or np.clip(affordable, 1, _MOST_COMPONENTS).astype(np.int64)
    components = Groups.of_sizes(np.minimum(wanted, sizes))
    counts, totals = (
        components.per_row(c) for c in (components.sizes, sample.groups.sum(sample.weights))
    )

    start = Mixtures(_first_sums(sample, components, variant, seed), components)
    sums = run_em(start, sample, _EM_STEPS, "apart" if variant == "split" else "all")

    # Small components are dropped, and then the rows that the rest cannot explain.
    largest = components.per_row(components.quantile_of(sums.outcome_rows, 1.0))
    enough = np.minimum(np.maximum(2 * numeric + 10, totals / counts / 4), largest)
    links = sums.links + (0.02 * sums.context_rows / counts)[:, None]
    sums = sums._replace(links=links * across(sums.outcome_rows >= enough, components))
    scores = tails.judge(Mixtures(sums, components), sample.rows, sample.groups)[0]
    sample = sample._replace(weights=sample.weights * (scores < _TRIMMED / 1.5) + 1e-9)
    sums = e_step(Mixtures(sums, components), sample, sizes > 0)[0]
    fits = "all" if variant == "direct" else "links"
    sums = run_em(Mixtures(sums, components), sample, _LINK_STEPS, fits)
    # Nor may a stray row or two make a link of their own.
    links = np.maximum(sums.links - _STRAY_ROWS, 1e-6 * sums.links)
    return Mixtures(sums._replace(links=links), components)


def _sample(rows: Rows, groups: Groups, copies: Ints, seed: int) -> Sample:
    """Rows along a line. Of a large group, a sample; wild rows get next to no weight."""
    line, large = along_a_line(rows.z, groups, seed), groups.sizes > _FITTED_ROWS
    chosen, weights = line, copies[line].astype(np.float64)
    if large.any():
        draws, every = _FITTED_ROWS * large, line[groups.per_row(~large)]
        drawn = draw(line, groups, copies.astype(np.float64), draws, evenly(draws))
        groups = Groups.of_sizes(np.minimum(groups.sizes, _FITTED_ROWS))
        is_drawn, chosen = groups.per_row(large), np.empty(groups.offsets[-1], np.int64)
        chosen[is_drawn], chosen[~is_drawn] = drawn, every
        weights = np.where(is_drawn, 1.0, copies[chosen])
    rows = rows._replace(z=rows.z.take(chosen, axis=0), slots=rows.slots.take(chosen, axis=0))
    rounding = np.zeros((len(groups), rows.judged))
    for place, y in enumerate(rows.z.T[: rows.judged]):
        limits = np.maximum(_TRIMMED, 1.2 * groups.quantile_of(np.abs(y), 0.9))
        tame = np.abs(y) <= groups.per_row(limits)
        weights *= tame
        rounding[:, place] = _usual_step(y[tame], groups.where(tame)) ** 2 / 2
    return Sample(rows, groups, weights + 1e-9, rounding)


def _usual_step(values: Floats, groups: Groups) -> Floats:
    """A count stands for a range of values, or each one would get a razor-thin component."""
    steps = np.diff(groups.sort(values), prepend=0.0)
    steps[groups.starts[groups.sizes > 0]] = 0.0
    between = groups.where(steps > 0)
    return np.where(between.sizes >= _FEWEST_STEPS, between.quantile_of(steps[steps > 0], 0.5), 0.0)


def _first_sums(sample: Sample, components: Groups, variant: str, seed: int) -> Statistics:
    widest, counts = components.sizes.max(), components.per_row(components.sizes)
    offsets = np.random.default_rng(seed).random(widest)[components.positions]
    places = (components.positions + offsets) / counts * components.per_row(sample.groups.sizes)
    seeds = components.per_row(sample.groups.starts) + places.astype(np.int64)
    if variant == "split":
        by_x, by_y = (nearest_seeds(sample, components, seeds, s) for s in np.eye(2)[::-1].copy())
        return by_x._replace(outcomes=by_y.outcomes, links=np.ones_like(by_x.links))
    sums = nearest_seeds(sample, components, seeds, np.array([0.5, 1.0]))
    own = np.arange(widest) == components.positions[:, None]
    spill = (0.0 if variant == "full" else 0.1) / counts[:, None]
    return sums._replace(links=(own + spill) * sums.context_rows[:, None])
