"""The paper's model: f(y | x) = sum_i p(U_i | x) sum_j M[i, j] V_j(y | x).

U_i is Gaussian in the numeric context and multinomial in the categories. V_j is Gaussian in y about
a linear function of x. A row is z = (y, x) and its category slots. A model is kept as its
sufficient statistics, weighted sums of (1, z)(1, z)^T and of slots, which stepwise EM fades.

The routines here work on one group's components and one block of its rows.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime import blocks
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.blocks import BLOCK
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import routine, step

SLOTS = 16  # per categorical column: its commonest values, and one for the rest
_PRIOR_ROWS = 2.0  # tuned on `benchmarks paper_tests`
_PRIOR_VARIANCE = 0.05  # of a scaled column; tuned on `benchmarks paper_tests`
_LEAST_VARIANCE_X, _LEAST_VARIANCE_Y = 1e-2, 1e-4  # tuned on `benchmarks paper_tests`
_LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


class Rows(NamedTuple):
    z: Floats  # NaN where missing
    slots: Ints
    judged: int  # how many of z's columns are y
    regress: bool  # whether V depends on x


class Statistics(NamedTuple):
    """Sufficient statistics per component, group after group. Squares fill the lower triangle."""

    contexts: Floats  # (component, 1 + z, 1 + z)
    slots: Floats  # (component, categorical column, slot)
    outcomes: Floats
    links: Floats  # rows that went from U_i to the group's V_j

    @classmethod
    def zeros(cls, count: int, rows: Rows, widest: int) -> "Statistics":
        size = rows.z.shape[1] + 1
        contexts, outcomes = np.zeros((2, count, size, size))
        slots = np.zeros((count, rows.slots.shape[1], SLOTS))
        return cls(contexts, slots, outcomes, np.zeros((count, widest)))

    @property
    def context_rows(self) -> Floats:
        return self.contexts[:, 0, 0]

    @property
    def outcome_rows(self) -> Floats:
        return self.outcomes[:, 0, 0]


class Mixtures(NamedTuple):
    sums: Statistics
    components: Groups


class Parameters(NamedTuple):
    """One group's model, for rows that have some of z. The rest is integrated out."""

    order: Ints  # z's columns: the x present, the y present, the y missing
    counts: Ints  # where each of those three ends
    means: Floats  # (U or V, component, ordered column)
    factors: Floats
    log_norms: Floats  # U's includes its weight
    log_slots: Floats
    mapping: Floats  # M
    inverse_mapping: Floats  # its transpose


class Scratch(NamedTuple):
    block: Floats  # (1 + z, row)
    white: Floats
    spare: Floats
    tops: Floats
    context: Floats  # (component, row), like the rest
    outcome: Floats
    in_context: Floats
    in_outcome: Floats


def workspace(rows: Rows, widest: int) -> tuple[Parameters, Scratch]:
    numeric = rows.z.shape[1]
    gaussians = Parameters(
        np.empty(numeric, np.int64),
        np.empty(3, np.int64),
        np.empty((2, widest, numeric)),
        np.empty((2, widest, numeric, numeric)),
        np.empty((2, widest)),
        np.empty((widest, rows.slots.shape[1], SLOTS)),
        *np.empty((2, widest, widest)),
    )
    columns, lines = np.ones((2, numeric + 1, BLOCK)), np.empty((2, BLOCK))
    return gaussians, Scratch(*columns, *lines, *np.empty((4, widest, BLOCK)))


@routine
def m_step(
    model: Parameters, sums: Statistics, first: int, count: int, rows: Rows, row: int
) -> None:
    """Weights, means, covariances and M from the statistics of components `first` onward.

    They are marginal over the columns that `row` lacks. Each has a small prior.
    """
    order, size = model.order, 0
    for part in range(3):
        for column in range(len(order)):
            is_y, missing = column < rows.judged, np.isnan(rows.z[row, column])
            if is_y == (part > 0) and missing == (part == 2):
                order[size] = column
                size += 1
        model.counts[part] = size
    given, present, total = model.counts[0], model.counts[1], 0.0
    for place in range(count):
        total += sums.contexts[first + place, 0, 0] + 1e-300
    for place in range(count):
        component = first + place
        for kind in range(2):
            raw = sums.outcomes[component] if kind else sums.contexts[component]
            factor, log_norm = model.factors[kind, place], 0.0
            _gaussian(raw, order, size if kind else given, rows, model.means[kind, place], factor)
            for column in range(given if kind else 0, present if kind else given):
                log_norm -= np.log(factor[column, column]) + _LOG_ROOT_TWO_PI
            model.log_norms[kind, place] = log_norm
        weight, links = sums.contexts[component, 0, 0] + 1e-300, 0.0
        model.log_norms[0, place] += np.log(weight / total)
        for column in range(rows.slots.shape[1]):
            unseen = np.log(0.05 / (weight + 0.05 * SLOTS))
            for slot in range(SLOTS):
                seen = sums.slots[component, column, slot]
                model.log_slots[place, column, slot] = unseen + (np.log1p(20 * seen) if seen else 0)
        for other in range(count):
            links += sums.links[component, other] + 1e-300
        for other in range(count):
            share = (sums.links[component, other] + 1e-300) / links
            model.mapping[place, other] = model.inverse_mapping[other, place] = max(share, 1e-100)


@routine
def _gaussian(
    raw: Floats, order: Ints, size: int, rows: Rows, mean: Floats, factor: Floats
) -> None:
    weight = raw[0, 0] + 1e-12
    for place in range(size):
        column = order[place]
        mean[place] = raw[1 + column, 0] / weight
        for other in range(place + 1):
            low, high = min(column, order[other]), max(column, order[other])
            scatter = raw[1 + high, 1 + low] - weight * mean[place] * mean[other]
            linked = rows.regress or (low < rows.judged) == (high < rows.judged)
            factor[place, other] = scatter / (weight + _PRIOR_ROWS) if linked else 0.0
        factor[place, place] += _PRIOR_ROWS * _PRIOR_VARIANCE / (weight + _PRIOR_ROWS)
        factor[place, place] += _LEAST_VARIANCE_Y if column < rows.judged else _LEAST_VARIANCE_X
    blocks.factorise(factor, size)


@step
def load(rows: Rows, begin: int, size: int, block: Floats) -> None:
    for column in range(rows.z.shape[1]):
        for row in range(size):
            block[1 + column, row] = rows.z[np.uint64(begin + row), column]


@routine
def mahalanobis(
    model: Parameters, kind: int, place: int, size: int, work: Scratch, out: Floats
) -> None:
    """The squared Mahalanobis distance of x under a U, or of y given x under a V."""
    given, factor, white = model.counts[0], model.factors[kind, place], work.white
    for column in range(model.counts[kind]):
        line, mean = work.block[1 + model.order[column]], model.means[kind, place, column]
        for row in range(size):
            white[column, row] = line[row] - mean
    blocks.fill(out, size, 0.0)
    blocks.whiten(factor, white, 0, given, size, out)
    if kind:
        blocks.fill(out, size, 0.0)
        blocks.whiten(factor, white, given, model.counts[1], size, out)


@routine
def context_densities(
    model: Parameters, count: int, rows: Rows, begin: int, size: int, work: Scratch
) -> None:
    """`work.context` becomes w_i U_i(x), over exp(`work.tops`)."""
    for place in range(count):
        line, log_norm = work.context[place], model.log_norms[0, place]
        mahalanobis(model, 0, place, size, work, line)
        for row in range(size):
            line[row] = log_norm - 0.5 * line[row]
        for column in range(rows.slots.shape[1]):
            for row in range(size):
                slot = np.uint64(rows.slots[np.uint64(begin + row), column])
                line[row] += model.log_slots[place, column, slot]
    _exponentiate(work.context, count, size, work.tops)


@routine
def outcome_densities(model: Parameters, count: int, size: int, work: Scratch) -> None:
    """`work.outcome` becomes V_j(y | x), over exp(`work.spare`)."""
    for place in range(count):
        line, log_norm = work.outcome[place], model.log_norms[1, place]
        mahalanobis(model, 1, place, size, work, line)
        for row in range(size):
            line[row] = log_norm - 0.5 * line[row]
    _exponentiate(work.outcome, count, size, work.spare)


@routine
def _exponentiate(logs: Floats, count: int, size: int, tops: Floats) -> None:
    """exp(logs) over each row's largest, which goes to `tops`.

    Unlike np.exp, a Taylor series vectorises.
    """
    blocks.fill(tops, size, -np.inf)
    for place in range(count):
        line = logs[place]
        for row in range(size):
            value, top = line[row], tops[row]
            tops[row] = value if value > top else top
    for place in range(count):
        line = logs[place]
        for row in range(size):
            gap = line[row] - tops[row]
            small = (gap if gap > -150.0 else -150.0) / 256
            # Written out, since a loop within this one would keep it from vectorising.
            value = 1 / 120 + small * (1 / 720 + small * (1 / 5040 + small * (1 / 40_320)))
            value = 1 + small * (
                1 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24 + small * value)))
            )
            line[row] = (((value**4) ** 4) ** 4) ** 4


@routine
def combine(matrix: Floats, lines: Floats, count: int, size: int, out: Floats) -> None:
    for place in range(count):
        blocks.fill(out[place], size, 0.0)
        blocks.add_combination(out[place], matrix[place], lines, count, size)
