"""Score a row by how far into its context's tail it lies.

The paper's -log f(y | x) would punish every row of a context with a wide spread.
"""

import numpy as np

from polars_outliers.detectors.conditional import mixture
from polars_outliers.detectors.conditional.em import work_per_row
from polars_outliers.detectors.conditional.mixture import (
    Mixtures,
    Parameters,
    Rows,
    Scratch,
    Statistics,
)
from polars_outliers.runtime import blocks
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.blocks import BLOCK
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_pieces
from polars_outliers.search.distinct import collapse

LINEAR_RANGE = 4.0  # beyond this, values are taken in logarithms
_TAIL = 8.0  # a row's tail probability under a component falls as (1 + square / _TAIL) ** -4
_PIECE_ROWS = 2048  # tuned on `benchmarks shapes`


def judge(model: Mixtures, rows: Rows, groups: Groups) -> tuple[Floats, Floats]:
    """Each row's score, and its expected y."""
    gaps, order = np.isnan(rows.z), None
    alike, owners = groups, np.arange(len(groups))
    if gaps.any():  # rows with the same gaps share one preparation of the model
        patterns = collapse(gaps.astype(np.float64), groups)
        order = np.argsort(patterns.point_of_row)
        rows = rows._replace(z=rows.z[order], slots=rows.slots[order])
        alike, owners = Groups.of_sizes(patterns.copies), patterns.groups.ids
    pieces, of_pattern = alike.pieces(_PIECE_ROWS)
    scores, means = np.empty(len(gaps)), np.zeros((len(gaps), rows.judged))
    shared = (
        pieces.offsets,
        of_pattern.per_row(owners),
        model.components.offsets,
        model.sums,
        rows,
    )

    def task(start: int, stop: int) -> None:
        space = mixture.workspace(rows, model.sums.links.shape[1])
        _judge(start, stop, *shared, *space, scores, means)

    run_pieces(task, pieces, work_per_row(rows, model.components))
    if order is not None:
        scores[order], means[order] = scores.copy(), means.copy()
    return scores, means


@kernel
def _judge(
    start: int,
    stop: int,
    offsets: Ints,
    owners: Ints,
    components: Ints,
    sums: Statistics,
    rows: Rows,
    model: Parameters,
    work: Scratch,
    scores: Floats,
    means: Floats,
) -> None:
    weights, line = work.in_outcome, work.spare
    totals, tails = np.empty(BLOCK), np.empty(BLOCK)
    expected = np.empty((rows.judged, BLOCK))
    for piece in range(start, stop):
        first = components[owners[piece]]
        count = components[owners[piece] + 1] - first
        mixture.m_step(model, sums, first, count, rows, offsets[piece])
        given, present = model.counts[0], model.counts[1] - model.counts[0]
        for begin in range(offsets[piece], offsets[piece + 1], BLOCK):
            size = min(BLOCK, offsets[piece + 1] - begin)
            mixture.load(rows, begin, size, work.block)
            mixture.context_densities(model, count, rows, begin, size, work)
            mixture.combine(model.inverse_mapping, work.context, count, size, weights)
            blocks.fill(totals, size, 0.0)
            blocks.fill(tails, size, 0.0)
            for column in range(rows.judged):
                blocks.fill(expected[column], size, 0.0)
            for place in range(count):
                mixture.mahalanobis(model, 1, place, size, work, line)
                for row in range(size):
                    near = (_TAIL / (_TAIL + line[row])) ** 2
                    totals[row] += weights[place, row]
                    tails[row] += weights[place, row] * near * near
                for column in range(rows.judged):
                    blocks.fill(line, size, -model.means[1, place, given + column])
                    slopes = model.factors[1, place, given + column]
                    blocks.add_combination(line, slopes, work.white, given, size)
                    for row in range(size):
                        expected[column, row] -= weights[place, row] * line[row]
            for row in range(size):
                gap = 1e-6
                for column in range(rows.judged):
                    own, mean = model.order[given + column], expected[column, row] / totals[row]
                    means[begin + row, own] = mean
                    if column < present:
                        gap = max(gap, abs(work.block[1 + own, row] - mean) / LINEAR_RANGE)
                square = _TAIL * (np.sqrt(np.sqrt(totals[row] / tails[row])) - 1)
                # The 2s put an ordinary row near 1, however few features there are.
                score = np.sqrt((max(square, 0.0) + 2) / (present + 2))
                if score > 1:  # logarithms tame the fit, but must not make a wild value look mild
                    gap = min(gap, 200.0)
                    score += (score - 1) * (np.sqrt(np.sinh(gap) / gap) - 1)
                scores[begin + row] = score
