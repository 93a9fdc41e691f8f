"""Exact search in which a packet of up to 64 nearby queries walks the tree together."""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints, Position, Singles
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.search import simd
from polars_outliers.search.kdtree import MAX_DEPTH, MIXED, OFFSET_ROUNDING, Forest, node_id
from polars_outliers.search.leaves import (
    BATCHED_FEATURES,
    Batch,
    Nearest,
    batch_squares,
    exact_square,
    first_lanes,
    kth_distance,
    new_batch,
    offer,
    rough_limit,
    rough_squares,
)
from polars_outliers.search.metric import Metric
from polars_outliers.search.simd import LANES, Lanes

_BISECTIONS = 5  # tuned on `benchmarks neighbours`
_SPARE = 10  # tuned on `benchmarks neighbours`
# At distance D, float32 cannot tell apart points within 0.002 D of each other across the line of
# sight. This many leaf widths away, that spans a leaf, and further on the walk would prune nothing.
HORIZON_LEAVES = 500


class Queries(NamedTuple):
    points: Floats  # NaN marks a feature to ignore
    labels: Ints  # a query never matches a point with its own label
    packet_rows: Ints  # packet p holds queries packet_rows[p]:packet_rows[p + 1]
    packet_group: Ints


class Rules(NamedTuple):
    labels: Ints  # per indexed point
    node_labels: Ints  # per node: the label of all its points, or MIXED
    floors: Floats  # per indexed point: the least squared distance at which it counts


class _Packet(NamedTuple):
    origin: Floats
    offsets: Singles  # (feature, lane), from the origin
    slack: Floats  # per lane: float32 error in a box test
    reach: Floats  # per lane: distance to the k-th best so far
    limits: Singles  # per lane: the rough square of reach plus slack
    shortlists: Ints  # per lane: the points of the current leaf that may be near enough
    batch: Batch


@kernel
def walk(
    start: int,
    stop: int,
    forest: Forest,
    horizons: Floats,
    rules: Rules,
    queries: Queries,
    nearest: Nearest,
) -> int:
    """Fill `nearest` for packets `start:stop`, and return how many leaf scans that took.

    Only points within the group's horizon are found. The other places keep the point -1.
    """
    features = forest.points.shape[1]
    packet = _Packet(
        np.empty(features),
        np.empty((features, LANES), np.float32),
        np.empty(LANES),
        np.empty(LANES),
        np.zeros(LANES, np.float32),
        np.empty(LANES, np.int64),
        new_batch(features),
    )
    stack = np.empty((4 * MAX_DEPTH, 4), np.int64)
    scans, homing = 0, int(features < BATCHED_FEATURES)  # homing would break up the batches
    for number in range(start, stop):
        begin, end = queries.packet_rows[number], queries.packet_rows[number + 1]
        group = queries.packet_group[number]
        lanes = _load_packet(packet, queries.points, begin, end, horizons[group], nearest)
        first, last = forest.group_leaves[group], forest.group_leaves[group + 1]
        depth = _push(stack, 0, first, last, lanes * (last > first), homing)
        while depth:
            depth -= 1
            first, last = stack[depth, 0], stack[depth, 1]
            node = node_id(first, last)
            lanes = stack[depth, 2] & _lanes_near_box(forest, node, packet)
            if rules.node_labels[node] != MIXED:
                for lane in range(end - begin):
                    barred = queries.labels[begin + lane] == rules.node_labels[node]
                    lanes &= ~(barred << lane)
            if lanes and last - first == 1:
                scans += simd.lane_count(lanes)
                _scan_leaf(forest, first, rules, queries, begin, lanes, packet, nearest)
            elif lanes:
                depth = _push_children(stack, depth, forest, queries.points, begin, lanes)
        for query in range(begin, end):
            for place in range(nearest.squared.shape[1]):
                nearest.squared[query, place] = np.sqrt(nearest.squared[query, place])
    return scans


@step
def _load_packet(
    packet: _Packet, points: Floats, begin: int, end: int, horizon: float, nearest: Nearest
) -> int:
    """Returns the lanes whose float32 offsets are precise enough to walk with."""
    for lane in range(LANES):
        packet.slack[lane], packet.reach[lane] = 0.0, horizon
    for feature in range(points.shape[1]):
        origin = np.inf
        for query in range(begin, end):
            if abs(points[query, feature]) < abs(origin):
                origin = points[query, feature]
        packet.origin[feature] = origin
        for lane in range(LANES):
            offset = points[min(begin + lane, end - 1), feature] - origin
            packet.offsets[feature, lane] = offset
            packet.slack[lane] += OFFSET_ROUNDING * abs(offset) if offset == offset else 0.0
    lanes = 0
    for lane in range(end - begin):
        packet.limits[lane] = rough_limit(horizon, packet.slack[lane], points.shape[1])
        lanes |= (packet.slack[lane] <= horizon / HORIZON_LEAVES) << lane
        for place in range(nearest.squared.shape[1]):
            nearest.squared[begin + lane, place] = horizon * horizon
            nearest.points[begin + lane, place] = -1
    return lanes


@step
def _push(stack: Ints, depth: int, first: int, last: int, lanes: int, homing: int) -> int:
    stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = first, last, lanes, homing
    return depth + (lanes != 0)


@step
def _push_children(
    stack: Ints, depth: int, forest: Forest, points: Floats, begin: int, lanes: int
) -> int:
    """Replace the node at `depth` with its children, the nearer on top.

    While homing, each query goes down its own side first, so that scattered queries get a tight
    bound early. After that the packet stays whole and follows its first query.
    """
    first, last, homing = stack[depth, 0], stack[depth, 1], stack[depth, 3]
    middle = (first + last) // 2
    feature, value = forest.split_feature[middle], forest.split_value[middle]
    left = 0
    if homing:
        rest = lanes
        while rest:
            left |= (rest & -rest) * (points[begin + simd.first_lane(rest), feature] < value)
            rest &= rest - 1
    elif points[begin + simd.first_lane(lanes), feature] < value:
        left = lanes
    right = lanes & ~left
    depth = _push(stack, depth, first, middle, right, 0)
    depth = _push(stack, depth, middle, last, left, 0)
    depth = _push(stack, depth, middle, last, right, homing)
    return _push(stack, depth, first, middle, left, homing)


@step
def _lanes_near_box(forest: Forest, node: int, packet: _Packet) -> int:
    total = simd.splat(0.0)
    for feature in range(len(packet.origin)):
        low = forest.low[node, feature] - packet.origin[feature]
        high = forest.high[node, feature] - packet.origin[feature]
        if forest.metric == Metric.MANHATTAN:
            total = simd.add_gap_to_range(total, packet.offsets, feature * LANES, low, high)
        else:
            total = simd.add_square_to_range(total, packet.offsets, feature * LANES, low, high)
    if forest.metric == Metric.MANHATTAN:
        total = simd.square(total)
    return simd.not_above(total, simd.load_at_least(packet.limits, 0.0))


@step
def _scan_leaf(
    forest: Forest,
    leaf: int,
    rules: Rules,
    queries: Queries,
    begin: int,
    lanes: int,
    packet: _Packet,
    nearest: Nearest,
) -> None:
    features, first_point = forest.points.shape[1], forest.leaf_rows[leaf]
    filled, slack = first_lanes(forest.leaf_rows[leaf + 1] - first_point), forest.slack[leaf]
    # Shortlisting first, in a loop with no branch to mispredict, keeps the vector units busy.
    hit = count = 0
    if features >= BATCHED_FEATURES:
        rest = lanes
        while rest:
            packet.batch.queries[count] = begin + simd.first_lane(rest)
            rest, count = rest & (rest - 1), count + 1
        batch_squares(forest, leaf, queries.points, count, packet.batch)
    while lanes:
        lane = np.uint64(simd.first_lane(lanes))
        limit = simd.splat(rough_limit(packet.reach[lane], slack, features))
        if count:
            rough = simd.load(packet.batch.squares[count - simd.lane_count(lanes)])
        else:
            rough = rough_squares(forest, leaf, queries.points, np.uint64(begin) + lane)
        packet.shortlists[lane] = filled & simd.not_above(rough, limit)
        hit |= (lanes & -lanes) * (packet.shortlists[lane] != 0)
        lanes &= lanes - 1
    while hit:
        lane = np.uint64(simd.first_lane(hit))
        hit &= hit - 1
        query, waiting = np.uint64(begin) + lane, packet.shortlists[lane]
        if simd.lane_count(waiting) > nearest.k + _SPARE:
            rough = rough_squares(forest, leaf, queries.points, query)
            highest = min(packet.reach[lane], slack / OFFSET_ROUNDING)
            best = _nearest_few(rough, waiting, nearest.k + 1, highest * highest)
            _offer_all(forest, first_point, best, rules, queries, query, nearest)
            limit = simd.splat(rough_limit(kth_distance(nearest, query), slack, features))
            waiting &= ~best & simd.not_above(rough, limit)
        _offer_all(forest, first_point, waiting, rules, queries, query, nearest)
        packet.reach[lane] = kth_distance(nearest, query)
        packet.limits[lane] = rough_limit(packet.reach[lane], packet.slack[lane], features)


@step
def offer_near(
    forest: Forest,
    leaf: int,
    rough: Lanes,
    rules: Rules,
    queries: Queries,
    query: int,
    nearest: Nearest,
) -> None:
    begin, end = forest.leaf_rows[leaf], forest.leaf_rows[leaf + 1]
    limit = rough_limit(kth_distance(nearest, query), forest.slack[leaf], forest.points.shape[1])
    near = simd.not_above(rough, simd.splat(limit))
    _offer_all(forest, begin, near & first_lanes(end - begin), rules, queries, query, nearest)


@step
def _offer_all(
    forest: Forest,
    first_point: int,
    lanes: int,
    rules: Rules,
    queries: Queries,
    query: Position,
    nearest: Nearest,
) -> None:
    while lanes:
        point = np.uint64(first_point + simd.first_lane(lanes))
        lanes &= lanes - 1
        if rules.labels[point] != queries.labels[query]:
            squared = exact_square(forest.points, point, queries.points, query, forest.metric)
            offer(nearest, query, point, max(squared, rules.floors[point]))


@step
def _nearest_few(rough: Lanes, lanes: int, wanted: int, high: float) -> int:
    """At least `wanted` of the lanes, the nearest, to spare inserting points that will not stay."""
    low, chosen = 0.0, lanes
    for _ in range(_BISECTIONS):
        middle = 0.6 * low + 0.4 * high
        within = lanes & simd.not_above(rough, simd.splat(middle))
        enough = simd.lane_count(within) >= wanted
        chosen = within if enough else chosen
        high = middle if enough else high
        low = low if enough else middle
    return chosen
