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
    fetch_points,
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
    labels: Ints  # per indexed point. With none, its label is its position.
    node_labels: Ints  # per node: the label of all its points, or MIXED
    floors: Floats  # per indexed point: the least squared distance at which it counts, or none


class _Packet(NamedTuple):
    origin: Floats
    offsets: Singles  # lanes of each feature in turn, from the origin
    shifted: Singles  # the same, from the origin of the current leaf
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
    size = features * LANES
    vectors = np.empty(2 * size + simd.PIECE_LANES, np.float32)
    skip = simd.to_cache_line(vectors)
    packet = _Packet(
        np.empty(features),
        vectors[skip:],
        vectors[skip + size :],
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
        lanes, gaps = _load_packet(packet, queries.points, begin, end, horizons[group], nearest)
        plain = not gaps and forest.metric == Metric.EUCLIDEAN  # which takes fewer operations
        first, last = forest.group_leaves[group], forest.group_leaves[group + 1]
        depth = _push(stack, 0, first, last, lanes * (last > first), homing)
        while depth:
            depth -= 1
            first, last = stack[depth, 0], stack[depth, 1]
            node = node_id(first, last)
            lanes = stack[depth, 2] & _lanes_near_box(forest, node, packet, plain)
            if rules.node_labels[node] != MIXED:
                for lane in range(end - begin):
                    barred = queries.labels[begin + lane] == rules.node_labels[node]
                    lanes &= ~(barred << lane)
            if lanes and last - first == 1:
                scans += simd.lane_count(lanes)
                hit = _shortlist(forest, first, queries.points, begin, lanes, packet, plain)
                _offer_shortlists(forest, first, rules, queries, begin, hit, packet, nearest)
            elif lanes:
                depth = _push_children(stack, depth, forest, queries.points, begin, lanes)
        for query in range(begin, end):
            for place in range(nearest.squared.shape[1]):
                nearest.squared[query, place] = np.sqrt(nearest.squared[query, place])
    return scans


@step
def _load_packet(
    packet: _Packet, points: Floats, begin: int, end: int, horizon: float, nearest: Nearest
) -> tuple[int, bool]:
    """The lanes whose float32 offsets are precise enough to walk with, and whether any has gaps."""
    gaps = False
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
            packet.offsets[feature * LANES + lane] = offset
            packet.slack[lane] += OFFSET_ROUNDING * abs(offset) if offset == offset else 0.0
            gaps |= offset != offset
    lanes = 0
    for lane in range(end - begin):
        packet.limits[lane] = rough_limit(horizon, packet.slack[lane], points.shape[1])
        lanes |= (packet.slack[lane] <= horizon / HORIZON_LEAVES) << lane
        for place in range(nearest.squared.shape[1]):
            nearest.squared[begin + lane, place] = horizon * horizon
            nearest.points[begin + lane, place] = -1
    return lanes, gaps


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
    _fetch_node(forest, first, middle)
    _fetch_node(forest, middle, last)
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
def _fetch_node(forest: Forest, first: int, last: int) -> None:
    """In a large tree, waiting for memory would take longer than the tests."""
    features, node = forest.points.shape[1], node_id(first, last)
    for place in (node * features, (node + 1) * features - 1):
        simd.prefetch(forest.low, place)
        simd.prefetch(forest.high, place)
    simd.prefetch(forest.origin, first * features)


@step
def _lanes_near_box(forest: Forest, node: int, packet: _Packet, plain: bool) -> int:
    total = simd.splat(0.0)
    if plain:
        for feature in range(len(packet.origin)):
            low = forest.low[np.uint64(node), feature] - packet.origin[feature]
            high = forest.high[np.uint64(node), feature] - packet.origin[feature]
            total = simd.add_square_to_clamped(total, packet.offsets, feature * LANES, low, high)
        return simd.not_above(total, simd.load(packet.limits))
    for feature in range(len(packet.origin)):
        low = forest.low[node, feature] - packet.origin[feature]
        high = forest.high[node, feature] - packet.origin[feature]
        if forest.metric == Metric.MANHATTAN:
            total = simd.add_gap_to_range(total, packet.offsets, feature * LANES, low, high)
        else:
            total = simd.add_square_to_range(total, packet.offsets, feature * LANES, low, high)
    if forest.metric == Metric.MANHATTAN:
        total = simd.square(total)
    return simd.not_above(total, simd.load(packet.limits))


@step
def _shortlist(
    forest: Forest, leaf: int, points: Floats, begin: int, lanes: int, packet: _Packet, plain: bool
) -> int:
    """Returns the lanes that have any. With no branch to mispredict, the vector units keep busy."""
    features, first_point = forest.points.shape[1], forest.leaf_rows[leaf]
    filled, slack = first_lanes(forest.leaf_rows[leaf + 1] - first_point), forest.slack[leaf]
    hit = count = 0
    if features >= BATCHED_FEATURES:
        rest = lanes
        while rest:
            packet.batch.queries[count] = begin + simd.first_lane(rest)
            rest, count = rest & (rest - 1), count + 1
        batch_squares(forest, leaf, points, count, packet.batch)
    elif plain:
        for feature in range(features):
            shift = packet.origin[feature] - forest.origin[np.uint64(leaf), feature]
            simd.store_shifted(packet.shifted, packet.offsets, feature * LANES, shift)
    while lanes:
        lane = np.uint64(simd.first_lane(lanes))
        if count:
            rough = simd.load(packet.batch.squares[count - simd.lane_count(lanes)])
        elif plain:
            rough = simd.splat(0.0)
            for feature in range(features):
                offset = packet.shifted[np.uint64(feature * LANES) + lane]
                block = (leaf * features + feature) * LANES
                rough = simd.add_square_to_value(rough, forest.blocks, block, offset)
        else:
            rough = rough_squares(forest, leaf, points, np.uint64(begin) + lane)
        limit = rough_limit(packet.reach[lane], slack + packet.slack[lane], features)
        near = packet.shortlists[lane] = filled & simd.not_above(rough, simd.splat(limit))
        hit |= (lanes & -lanes) * (near != 0)
        lanes &= lanes - 1
    return hit


@step
def _offer_shortlists(
    forest: Forest,
    leaf: int,
    rules: Rules,
    queries: Queries,
    begin: int,
    hit: int,
    packet: _Packet,
    nearest: Nearest,
) -> None:
    features, first_point, slack = (
        forest.points.shape[1],
        forest.leaf_rows[leaf],
        forest.slack[leaf],
    )
    rest, wanted = hit, 0
    while rest:
        wanted |= packet.shortlists[np.uint64(simd.first_lane(rest))]
        rest &= rest - 1
    fetch_points(forest, leaf, wanted)
    while hit:
        lane = np.uint64(simd.first_lane(hit))
        hit &= hit - 1
        query, waiting = np.uint64(begin) + lane, packet.shortlists[lane]
        if simd.lane_count(waiting) > nearest.k + _SPARE:
            rough = rough_squares(forest, leaf, queries.points, query)
            highest = min(packet.reach[lane], slack / OFFSET_ROUNDING)
            best = _nearest_few(rough, waiting, nearest.k + 1, highest * highest)
            offer_all(forest, first_point, best, rules, queries, query, nearest)
            limit = simd.splat(rough_limit(kth_distance(nearest, query), slack, features))
            waiting &= ~best & simd.not_above(rough, limit)
        offer_all(forest, first_point, waiting, rules, queries, query, nearest)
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
    offer_all(forest, begin, near & first_lanes(end - begin), rules, queries, query, nearest)


@step
def offer_all(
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
        label = rules.labels[point] if len(rules.labels) else np.int64(point)
        if label != queries.labels[query]:
            squared = exact_square(forest.points, point, queries.points, query, forest.metric)
            if len(rules.floors):
                squared = max(squared, rules.floors[point])
            offer(nearest, query, point, squared)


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
