"""A group's points in 16 bits, whose dot products bound their Euclidean distances from below.

That takes a quarter of the instructions that float32 differences do. The bound is loose by a share
of the points' squared distances from the centre, so it suits points that have no far, tight crowd.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints, Position, Singles
from polars_outliers.runtime.jit import routine, step
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search import simd
from polars_outliers.search.kdtree import Forest, aligned_blocks, leaf_widths
from polars_outliers.search.leaves import Batch
from polars_outliers.search.metric import Metric
from polars_outliers.search.simd import LANES, PRODUCT_ROWS, Lanes

_LENGTH = 32_000  # of a rounded point: its coordinates fit int16, and its products int32
_SQUARES = (1e-20, 1e30)  # of a point's length: beyond these, float32 would not hold its terms
_CENTRE_SAMPLE = 100  # any point in the bulk will do
# A leaf whose squared width is under 200 times the bound's looseness shortlists several times what
# it should. With this share of such leaves, float32 is faster.
_LOOSEST, _MOST_LOOSE_LEAVES = 1 / 200, 0.05
_VALUES_PER_TASK = 100_000  # under a millisecond of work, and in the cache


class Rounded(NamedTuple):
    """Each 64 points are a leaf. Each int32 is two coordinates."""

    rows: Ints  # (point, pair)
    blocks: Ints  # (leaf, pair, lane)
    scales: Singles  # (leaf, lane): the length of one step, times the root of 2
    norms: Singles  # (leaf, lane): the squared length, less all that rounding can add


def _looseness(features: int) -> float:
    """The most that rounding moves a squared distance, over the sum of both squared lengths."""
    return float(1.05 * np.sqrt(features) / _LENGTH)  # each coordinate moves half a step at most


def centre_of(points: Floats) -> Floats:
    sample = points[:: 1 + len(points) // _CENTRE_SAMPLE]
    return np.asarray(np.sort(sample, axis=0)[len(sample) // 2])


def rounds_well(forest: Forest, group: int) -> bool:
    leaves = slice(*forest.group_leaves[group : group + 2])
    points = forest.points[slice(*forest.leaf_rows[[leaves.start, leaves.stop]])]
    squares = np.sum((points[::LANES] - centre_of(points)) ** 2, axis=1)
    loose = _looseness(points.shape[1]) * squares > _LOOSEST * leaf_widths(forest)[leaves] ** 2
    return forest.metric == Metric.EUCLIDEAN and bool(loose.mean() < _MOST_LOOSE_LEAVES)


def round_points(points: Floats, centre: Floats) -> Rounded:
    leaves, features = -(-len(points) // LANES), points.shape[1]
    pairs = -(-features // 2)
    coordinates = np.zeros((leaves * LANES, 2 * pairs), np.int16)
    rows, blocks = coordinates.view(np.int32), aligned_blocks(leaves, pairs).view(np.int32)
    scales, norms = np.zeros((2, leaves * LANES), np.float32)
    norms[len(points) :] = np.inf

    def fill(first: int, last: int) -> None:
        own = slice(first * LANES, min(last * LANES, len(points)))
        offsets = points[own] - centre
        squares = np.einsum("ij,ij->i", offsets, offsets)
        fits = (squares > _SQUARES[0]) & (squares < _SQUARES[1])
        steps = np.sqrt(np.where(fits, squares, np.inf)) / _LENGTH
        offsets *= 1 / steps[:, None]
        coordinates[own, :features] = np.rint(offsets, out=offsets)
        scales[own] = np.where(fits, np.sqrt(2) * steps, 0)
        norms[own] = np.where(fits, squares * (1 - _looseness(features)), -np.inf)  # near to all
        blocks[first:last] = rows.reshape(leaves, LANES, pairs)[first:last].transpose(0, 2, 1)

    run_ranges(fill, leaves, 1 + _VALUES_PER_TASK // (LANES * features))
    return Rounded(rows, blocks, scales.reshape(leaves, LANES), norms.reshape(leaves, LANES))


@routine
def batch_products(rounded: Rounded, leaf: int, asking: Rounded, count: int, batch: Batch) -> None:
    """Of a leaf's points with the batch's first `count` of `asking`, for `least_squares`."""
    for place in range(count, count + -count % PRODUCT_ROWS):
        batch.queries[place] = batch.queries[0]
    block, pairs = rounded.blocks[leaf], rounded.rows.shape[1]
    for first in range(0, count, PRODUCT_ROWS):
        simd.store_products(batch.squares[first], block, asking.rows, batch.queries[first:], pairs)


@step
def least_squares(
    rounded: Rounded, leaf: Position, asking: Rounded, batch: Batch, place: Position
) -> Lanes:
    """No more than the squared distances from one of the batch to the leaf's points."""
    query = np.uint64(batch.queries[place])
    own, lane = query // np.uint64(LANES), query % np.uint64(LANES)
    scale, norm = asking.scales[own, lane], asking.norms[own, lane]
    return simd.from_products(
        batch.squares[place], rounded.scales[leaf], rounded.norms[leaf], scale, norm
    )
