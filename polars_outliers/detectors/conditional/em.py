"""Expectation-maximisation, for every group's mixture at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polars_outliers.detectors.conditional import mixture
from polars_outliers.detectors.conditional.mixture import (
    Mixtures,
    Parameters,
    Rows,
    Scratch,
    Statistics,
)
from polars_outliers.runtime import blocks
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.blocks import BLOCK
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, routine
from polars_outliers.runtime.threads import run_pieces

_PIECE_ROWS = 1536  # tuned on `benchmarks shapes`


class Sample(NamedTuple):
    """Complete rows to learn from, group after group."""

    rows: Rows
    groups: Groups
    weights: Floats
    rounding: Floats  # (group, y): the variance that a whole-number column hides


class _Pieces(NamedTuple):
    begins: Ints
    ends: Ints
    groups: Ints
    components: Ints  # the group's first
    counts: Ints
    # A piece's sums for its component i go to `targets + i * strides`.
    targets: Ints
    strides: Ints


def work_per_row(rows: Rows, components: Groups) -> int:
    typical = int(components.sizes.mean() + 1)
    return typical * (rows.z.shape[1] ** 2 + 3 * typical + 60)


def nearest_seeds(sample: Sample, components: Groups, seeds: Ints, scales: Floats) -> Statistics:
    """The sums if each row belonged to its nearest seed row. `scales` weighs y and the rest."""
    return _over_pieces(_assign, sample, components, components.sizes > 0, seeds, scales)[0]


def e_step(model: Mixtures, sample: Sample, active: Bools) -> tuple[Statistics, Floats]:
    """The expected sufficient statistics, and each group's log-likelihood.

    A row is shared among the pairs (i, j) in proportion to w_i U_i(x) M[i, j] V_j(y | x). The
    M-step, `mixture.m_step`, runs at the start of each piece, so parameters are never stored.
    """
    return _over_pieces(_e_step, sample, model.components, active, model.sums)


def run_em(model: Mixtures, sample: Sample, steps: int, fits: str) -> Statistics:
    """`fits` is "all", "links" alone, or "apart": U and V as two unlinked mixtures.

    The small priors make a step approximate, so one that would lower a group's likelihood ends
    its run.
    """
    sums, components = model
    best, totals = Statistics(*map(np.copy, sums)), sample.groups.sum(sample.weights)
    active, previous = totals > 0, np.full(len(totals), -np.inf)
    for _ in range(steps + 1):
        new, likelihood = e_step(Mixtures(sums, components), sample, active)
        active &= likelihood >= previous
        better = components.per_row(active)
        for kept, part in zip(best, sums, strict=True):
            kept[better] = part[better]
        active &= likelihood >= previous + 1e-3 * totals
        previous = likelihood
        if not active.any():
            break
        if fits == "apart":
            shares = across(new.outcome_rows / components.per_row(totals), components)
            new = new._replace(links=new.context_rows[:, None] * shares)
        sums = sums._replace(links=new.links) if fits == "links" else new
    return best


def across(per_component: Floats, components: Groups) -> Floats:
    """In the shape of `links`: for each component, the values of all those of its group."""
    table = np.zeros((len(components), components.sizes.max()))
    table[components.ids, components.positions] = per_component
    return components.per_row(table)


def _over_pieces(
    function: Callable[..., None], sample: Sample, components: Groups, active: Bools, *shared: Any
) -> tuple[Statistics, Floats]:
    runs, of_group = sample.groups.pieces(_PIECE_ROWS)
    chosen = np.flatnonzero(of_group.per_row(active))
    owners, parts = (
        of_group.ids[chosen],
        Groups.of_sizes(components.per_row(of_group.sizes * active)),
    )
    pieces = _Pieces(
        runs.starts[chosen],
        runs.offsets[chosen + 1],
        owners,
        components.starts[owners],
        components.sizes[owners],
        parts.starts[components.starts[owners]] + of_group.positions[chosen],
        of_group.sizes[owners],
    )
    rows, widest = sample.rows, int(components.sizes.max())
    partial, likelihoods = Statistics.zeros(parts.offsets[-1], rows, widest), np.zeros(len(chosen))

    def task(start: int, stop: int) -> None:
        space, given = mixture.workspace(rows, widest), (rows, sample.weights, sample.rounding)
        function(start, stop, pieces, *given, *shared, *space, partial, likelihoods)

    run_pieces(task, Groups.of_sizes(runs.sizes[chosen]), 2 * work_per_row(rows, components))
    owned = of_group.subset(chosen)
    return Statistics(*map(parts.sum, partial)), owned.sum(likelihoods)


@kernel
def _e_step(
    start: int,
    stop: int,
    pieces: _Pieces,
    rows: Rows,
    weights: Floats,
    rounding: Floats,
    sums: Statistics,
    model: Parameters,
    work: Scratch,
    new: Statistics,
    likelihoods: Floats,
) -> None:
    links = np.empty(len(work.context))
    for piece in range(start, stop):
        count, hidden = pieces.counts[piece], rounding[pieces.groups[piece]]
        mixture.m_step(model, sums, pieces.components[piece], count, rows, pieces.begins[piece])
        for place in range(count):  # the expected log-density of a value known only as rounded
            for column in range(rows.judged):
                at = model.counts[0] + column
                deviation = model.factors[1, place, at, at]
                model.log_norms[1, place] -= hidden[column] / 2 / deviation**2
        for begin in range(pieces.begins[piece], pieces.ends[piece], BLOCK):
            size = min(BLOCK, pieces.ends[piece] - begin)
            mixture.load(rows, begin, size, work.block)
            mixture.context_densities(model, count, rows, begin, size, work)
            mixture.outcome_densities(model, count, size, work)
            likelihoods[piece] += _responsibilities(model, count, size, weights[begin:], work)
            for place in range(count):
                target = pieces.targets[piece] + place * pieces.strides[piece]
                blocks.fill(links, count, 0.0)
                blocks.add_products(links, work.context[place], work.outcome, count, size)
                for other in range(count):
                    new.links[target, other] += model.mapping[place, other] * links[other]
                shares = work.in_context[place], work.in_outcome[place]
                _add(new, target, rows, begin, size, hidden, shares[0], shares[1], work)


@routine
def _responsibilities(
    model: Parameters, count: int, size: int, weights: Floats, work: Scratch
) -> float:
    """Each row's posterior over the U and over the V, times its weight. Also the log-likelihood.

    The pair (i, j) has `work.context[i] * M[i, j] * work.outcome[j]`.
    """
    context, outcome, likelihood, total = work.context, work.outcome, work.white[0], 0.0
    mixture.combine(model.mapping, outcome, count, size, work.in_context)
    blocks.fill(likelihood, size, 0.0)
    for place in range(count):
        for row in range(size):
            likelihood[row] += context[place, row] * work.in_context[place, row]
    for row in range(size):
        total += weights[row] * (np.log(likelihood[row]) + work.tops[row] + work.spare[row])
        likelihood[row] = weights[row] / likelihood[row]
    for place in range(count):
        for row in range(size):
            context[place, row] *= likelihood[row]
    mixture.combine(model.inverse_mapping, context, count, size, work.in_outcome)
    for place in range(count):
        for row in range(size):
            work.in_context[place, row] *= context[place, row]
            work.in_outcome[place, row] *= outcome[place, row]
    return total


@kernel
def _assign(
    start: int,
    stop: int,
    pieces: _Pieces,
    rows: Rows,
    weights: Floats,
    rounding: Floats,
    seeds: Ints,
    scales: Floats,
    _: Parameters,
    work: Scratch,
    new: Statistics,
    __: Floats,
) -> None:
    least, nearest, line = np.empty(BLOCK), np.zeros(BLOCK, np.int64), work.tops
    for piece in range(start, stop):
        for begin in range(pieces.begins[piece], pieces.ends[piece], BLOCK):
            size = min(BLOCK, pieces.ends[piece] - begin)
            mixture.load(rows, begin, size, work.block)
            blocks.fill(least, size, np.inf)
            for place in range(pieces.counts[piece]):
                seed = seeds[pieces.components[piece] + place]
                blocks.fill(line, size, 0.0)
                for column in range(rows.z.shape[1]):
                    scale, value = scales[int(column >= rows.judged)], rows.z[seed, column]
                    for row in range(size):
                        line[row] += (scale * (work.block[1 + column, row] - value)) ** 2
                for column in range(rows.slots.shape[1]):
                    for row in range(size):
                        differs = rows.slots[begin + row, column] != rows.slots[seed, column]
                        line[row] += 2 * scales[1] ** 2 * differs
                for row in range(size):
                    if line[row] < least[row] - 1e-7:  # rounding must not settle a tie
                        least[row], nearest[row] = line[row], place
            for place in range(pieces.counts[piece]):
                for row in range(size):
                    line[row] = weights[begin + row] * (nearest[row] == place)
                target = pieces.targets[piece] + place * pieces.strides[piece]
                _add(
                    new, target, rows, begin, size, rounding[pieces.groups[piece]], line, line, work
                )


@routine
def _add(
    new: Statistics,
    target: int,
    rows: Rows,
    begin: int,
    size: int,
    hidden: Floats,
    in_context: Floats,
    in_outcome: Floats,
    work: Scratch,
) -> None:
    blocks.add_scatter(new.contexts[target], work.block, in_context, size, work.spare)
    outcomes = new.outcomes[target]
    before = outcomes[0, 0]
    blocks.add_scatter(outcomes, work.block, in_outcome, size, work.spare)
    for column in range(rows.judged):
        outcomes[1 + column, 1 + column] += hidden[column] * (outcomes[0, 0] - before)
    for column in range(rows.slots.shape[1]):
        for row in range(size):
            slot = np.uint64(rows.slots[np.uint64(begin + row), column])
            new.slots[target, column, slot] += in_context[row]
