"""One KD-tree per group, split on largest variance, in flat arrays.

The node over leaves `first:last` splits at leaf `(first + last) // 2`, so no child links are
stored and every leaf but a group's last is full.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints, Singles
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search.metric import Metric
from polars_outliers.search.simd import LANES

MAX_DEPTH = 40  # enough for 2**46 points
MIXED = -2  # a label that no point has
_VARIANCE_SAMPLE = 128  # tuned on `benchmarks neighbours`
_DIRECTION_SAMPLE, _DIRECTION_TURNS = 2048, 6  # tuned on `benchmarks scale`
_LEAVES_PER_TASK = 256  # about a millisecond of work
# Rounding two float32 offsets moves a distance by at most this share of their length.
OFFSET_ROUNDING = 2.0**-22


class Forest(NamedTuple):
    points: Floats  # in leaf order
    order: Ints  # the input row of each point
    group_leaves: Ints  # group g owns leaves group_leaves[g]:group_leaves[g + 1]
    leaf_rows: Ints  # leaf l holds points leaf_rows[l]:leaf_rows[l + 1]
    split_feature: Ints  # indexed by the leaf at which a node splits
    split_value: Floats
    low: Floats  # bounding boxes, indexed by `node_id`
    high: Floats
    origin: Floats  # per leaf, since float32 cannot tell neighbours apart far from its origin
    blocks: Singles  # (leaf, feature, lane) offsets from the leaf's origin
    slack: Floats  # per leaf, the most that float32 offsets can add to a distance
    metric: int  # a Metric's value: numba is slow to type a tuple that holds an enum


def build_forest(
    points: Floats, groups: Groups, metric: Metric = Metric.EUCLIDEAN, oblique: bool = False
) -> Forest:
    """Oblique splits follow the principal direction, which gives rounder leaves in worse boxes."""
    rows, leaves = groups.pieces(LANES)
    leaf_count, features = int(leaves.offsets[-1]), points.shape[1]
    forest = Forest(
        points=np.empty_like(points),
        order=np.arange(len(points)),
        group_leaves=leaves.offsets,
        leaf_rows=rows.offsets,
        split_feature=np.zeros(leaf_count, np.int64),
        split_value=np.zeros(leaf_count),
        low=np.empty((2 * leaf_count, features)),
        high=np.empty((2 * leaf_count, features)),
        origin=np.empty((leaf_count, features)),
        blocks=aligned_blocks(leaf_count, features),
        slack=np.empty(leaf_count),
        metric=metric.value,
    )
    keys = np.empty(len(points))
    levels = _levels(leaves.offsets)
    for first, last in levels:
        nodes_per_task = -(-_LEAVES_PER_TASK * len(first) // int((last - first).sum()))
        run_ranges(
            _split_nodes, len(first), nodes_per_task, first, last, points, keys, forest, oblique
        )
    run_ranges(_fill_leaves, leaf_count, _LEAVES_PER_TASK, points, forest)
    for first, last in reversed(levels):
        _merge_boxes(first, last, forest.low, forest.high)
    return forest


def sole_labels(forest: Forest, labels: Ints) -> Ints:
    """Per node, the label that all its points have, or MIXED."""
    low, high = np.zeros((2, len(forest.low), 1))
    low[1::2, 0] = np.minimum.reduceat(labels, forest.leaf_rows[:-1])
    high[1::2, 0] = np.maximum.reduceat(labels, forest.leaf_rows[:-1])
    for first, last in reversed(_levels(forest.group_leaves)):
        _merge_boxes(first, last, low, high)
    return np.where(low == high, low, MIXED)[:, 0].astype(np.int64)


def leaf_widths(forest: Forest) -> Floats:
    """The diagonal of each leaf's box."""
    return forest.slack / OFFSET_ROUNDING


def subtrees(forest: Forest, most_leaves: int) -> Ints:
    """The edges, in leaves, of the largest nodes that have at most `most_leaves`."""
    splits = [((a + b) // 2)[b - a > most_leaves] for a, b in _levels(forest.group_leaves)]
    return np.unique(np.concatenate([forest.group_leaves, *splits]))


def _levels(group_leaves: Ints) -> list[tuple[Ints, Ints]]:
    """The leaf ranges of the nodes that split, from the roots down."""
    levels = []
    first, last = group_leaves[:-1], group_leaves[1:]
    while (divisible := last - first > 1).any():
        first, last = first[divisible], last[divisible]
        levels.append((first, last))
        middle = (first + last) // 2
        first, last = np.column_stack((first, middle)), np.column_stack((middle, last))
    return levels


def aligned_blocks(leaf_count: int, features: int) -> Singles:
    """Zeroed blocks that start on a cache line, so that no vector load straddles two."""
    size = leaf_count * features * LANES
    memory = np.zeros(size + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + size].reshape(leaf_count, features, LANES)


@step
def node_id(first: int, last: int) -> int:
    return 2 * first + 1 if last - first == 1 else 2 * ((first + last) // 2)


@kernel
def _split_nodes(
    start: int,
    stop: int,
    firsts: Ints,
    lasts: Ints,
    points: Floats,
    keys: Floats,
    forest: Forest,
    oblique: bool,
) -> None:
    order = forest.order
    moments = np.empty((3, points.shape[1]))
    for node in range(start, stop):
        middle = (firsts[node] + lasts[node]) // 2
        begin, end = forest.leaf_rows[firsts[node]], forest.leaf_rows[lasts[node]]
        feature = _widest_feature(points, order, begin, end, moments)
        if oblique:
            _project(points, order, begin, end, feature, moments, keys)
        else:
            for row in range(begin, end):
                keys[row] = points[order[row], feature]
        _select(keys, order, begin, end, forest.leaf_rows[middle])
        forest.split_feature[middle] = feature
        forest.split_value[middle] = points[order[forest.leaf_rows[middle]], feature]


@step
def _project(
    points: Floats, order: Ints, begin: int, end: int, feature: int, scratch: Floats, keys: Floats
) -> None:
    """Onto the line between two halves of a sample, refined as in 2-means from one feature."""
    centre, direction, better = scratch[0], scratch[1], scratch[2]
    stride = 1 + (end - begin) // _DIRECTION_SAMPLE
    for place in range(len(centre)):
        centre[place], direction[place] = 0.0, place == feature
    for row in range(begin, end, stride):
        for place in range(len(centre)):
            centre[place] += points[order[row], place] / ((end - begin - 1) // stride + 1)
    for turn in range(_DIRECTION_TURNS + 1):
        for place in range(len(centre)):
            better[place] = 0.0
        for row in range(begin, end, stride if turn < _DIRECTION_TURNS else 1):
            point, along = points[order[row]], 0.0
            for place in range(len(centre)):
                along += (point[place] - centre[place]) * direction[place]
            keys[row], side = along, 1.0 if along > 0 else -1.0
            for place in range(len(centre)):
                better[place] += side * (point[place] - centre[place])
        for place in range(len(centre)):
            direction[place] = better[place]


@step
def _widest_feature(points: Floats, order: Ints, begin: int, end: int, moments: Floats) -> int:
    features = points.shape[1]
    for feature in range(features):
        moments[0, feature] = moments[1, feature] = 0.0
    sampled = 0
    for row in range(begin, end, 1 + (end - begin) // _VARIANCE_SAMPLE):
        sampled += 1
        point, reference = order[row], order[begin]
        for feature in range(features):
            offset = points[point, feature] - points[reference, feature]
            moments[0, feature] += offset
            moments[1, feature] += offset * offset
    widest, largest = 0, -1.0
    for feature in range(features):
        variance = moments[1, feature] - moments[0, feature] * moments[0, feature] / sampled
        if variance > largest:
            widest, largest = feature, variance
    return widest


@step
def _select(keys: Floats, order: Ints, begin: int, end: int, target: int) -> None:
    """Quickselect: put the key of rank `target` in place, with none larger before it."""
    state = 1
    while end - begin > 1:
        state = (state * 48271) % 2147483647  # pseudo-random pivots: sorted input is no slower
        a = keys[begin + state % (end - begin)]
        b = keys[begin + (state >> 7) % (end - begin)]
        pivot = max(min(a, b), min(max(a, b), keys[target]))
        below = _partition(keys, order, begin, end, pivot, False)
        if target < below:
            end = below
        elif below > begin:
            begin = below
        else:  # the pivot is the smallest key: step over all its copies
            begin = _partition(keys, order, begin, end, pivot, True)
            if target < begin:
                return


@step
def _partition(keys: Floats, order: Ints, begin: int, end: int, pivot: float, ties: bool) -> int:
    """Move keys under the pivot to the front. Always swapping beats a mispredicted branch."""
    front = np.uint64(begin)
    for row in range(np.uint64(begin), np.uint64(end)):
        key, point = keys[row], order[row]
        keys[row], order[row] = keys[front], order[front]
        keys[front], order[front] = key, point
        front += np.uint64((key < pivot) | (ties & (key == pivot)))
    return int(np.int64(front))


@kernel
def _fill_leaves(start: int, stop: int, points: Floats, forest: Forest) -> None:
    for leaf in range(start, stop):
        begin, end = forest.leaf_rows[leaf], forest.leaf_rows[leaf + 1]
        for row in range(begin, end):
            for feature in range(points.shape[1]):
                forest.points[row, feature] = points[forest.order[row], feature]
        extent = 0.0
        for feature in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for row in range(begin, end):
                low = min(low, forest.points[row, feature])
                high = max(high, forest.points[row, feature])
            node = node_id(leaf, leaf + 1)
            forest.low[node, feature], forest.high[node, feature] = low, high
            origin = forest.origin[leaf, feature] = min(max(0.0, low), high)
            extent += (high - low) * (high - low)
            for row in range(begin, end):
                forest.blocks[leaf, feature, row - begin] = forest.points[row, feature] - origin
        forest.slack[leaf] = OFFSET_ROUNDING * np.sqrt(
            extent * (points.shape[1] if forest.metric == Metric.MANHATTAN else 1)
        )


@kernel
def _merge_boxes(firsts: Ints, lasts: Ints, low: Floats, high: Floats) -> None:
    for place in range(len(firsts)):
        first, last = firsts[place], lasts[place]
        middle = (first + last) // 2
        node, left, right = node_id(first, last), node_id(first, middle), node_id(middle, last)
        for feature in range(low.shape[1]):
            low[node, feature] = min(low[left, feature], low[right, feature])
            high[node, feature] = max(high[left, feature], high[right, feature])
