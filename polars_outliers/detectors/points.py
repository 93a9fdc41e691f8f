"""What a detector receives and returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.approximate import make_index
from polars_outliers.search.index import Index
from polars_outliers.search.metric import Metric

State = dict[str, NDArray[Any]]
_MOST_EXCEPTIONS = 20  # the default k, which is also KNMOD's least cluster limit


class Layout(NamedTuple):
    """What the points' dimensions are. A feature may have several, which are adjacent."""

    features: Ints  # per dimension, the place of its feature
    judged: Ints  # the dimensions with each use
    context: Ints
    codes: Ints  # of context that is categorical


@dataclass(frozen=True)
class Points:
    """Scaled, distinct points, group after group. A group may be empty."""

    values: Floats
    groups: Groups
    copies: Ints
    metric: Metric = Metric.EUCLIDEAN
    search: str = "exact"
    layout: Any = None  # a Layout, except in the points that a model keeps

    @cached_property
    def index(self) -> Index:
        return make_index(self.values, self.groups, self.metric, self.search)

    @cached_property
    def group_rows(self) -> Ints:
        return self.groups.sum(self.copies).astype(np.int64)

    def take(self, places: Ints) -> "Points":
        """Some points, given in ascending order."""
        groups = self.groups.subset(places)
        return replace(
            self, values=self.values.take(places, axis=0), groups=groups, copies=self.copies[places]
        )


class Scores(NamedTuple):
    values: Floats  # per point: finite, 0 or more, and higher for stranger points
    state: State  # what a model needs in order to score new points
    extras: tuple[Floats, ...] = ()  # per point: the detector's own result columns
    kept: Ints | None = None  # the ascending points that a model keeps, if not all
    clusters: Ints | None = None  # points with one label are reported together when flagged


def along_a_line(values: Floats, groups: Groups, seed: int) -> Ints:
    """Each group's rows along a random direction: an order that ignores row order and units."""
    varies = values[:: 1 + len(values) // 64].any(axis=0)  # a few rows nearly always tell
    varying = np.flatnonzero(varies if varies.all() else values.any(axis=0))
    direction = np.zeros(values.shape[1])
    direction[varying] = np.random.default_rng(seed).normal(size=len(varying))
    return groups.argsort(np.einsum("ij,j->i", values, direction))


def draw(order: Ints, groups: Groups, weights: Floats, sizes: Ints, shares: Floats) -> Ints:
    """`sizes[g]` rows of each group: those at `shares` of the way through its weights."""
    running = np.cumsum(weights[order])
    totals, draws = groups.sum(weights), Groups.of_sizes(sizes)
    targets = draws.per_row(np.cumsum(totals) - totals) + shares * draws.per_row(totals)
    places = np.searchsorted(running, targets, side="right")
    return order[
        np.clip(places, draws.per_row(groups.starts), draws.per_row(groups.offsets[1:] - 1))
    ]


def evenly(sizes: Ints) -> Floats:
    """Shares for `draw` that step evenly through each group."""
    draws = Groups.of_sizes(sizes)
    return (draws.positions + 0.4321) / draws.per_row(sizes)


def copy_weights(copies: Ints) -> Ints:
    """A point's weight in an average: 1, and 1 more for each doubling of its copies.

    Weighing by rows would let one common price define normal. Weighing points equally would let a
    few stray values outweigh the five prices that nearly every row has.
    """
    return np.frexp(copies)[1].astype(np.int64)


def rarity(exceptions: Ints, most_exceptions: Ints) -> Floats:
    """How much tighter a value that nearly every row holds is than the way to its exceptions."""
    return (exceptions / most_exceptions) ** (1 + 2 / exceptions)


def lift_exceptions(scores: Floats, points: Points) -> Floats:
    """Two distinct rows are equally far from each other, so only their counts tell them apart."""
    pairs = np.flatnonzero(points.groups.sizes == 2)
    first, rows = points.groups.starts[pairs], points.group_rows[pairs]
    rare = first + (points.copies[first + 1] < points.copies[first])
    most = np.minimum(np.maximum(_MOST_EXCEPTIONS, np.sqrt(rows).astype(np.int64)), (rows - 1) // 2)
    few = points.copies[rare] < most
    rare, common = rare[few], (2 * first + 1 - rare)[few]
    lifted = scores[common] / rarity(points.copies[rare], most[few])
    scores[rare] = np.maximum(scores[rare], lifted)
    return scores


def sorted_by_weight(values: Floats, copies: Ints, groups: Groups) -> tuple[Floats, Groups]:
    """Each point's value once per unit of its weight, ascending within each group."""
    if copies.max(initial=1) == 1 == copies.min(initial=1):
        return groups.sort(values), groups
    weights = copy_weights(copies)
    repeated = Groups.of_sizes(groups.sum(weights).astype(np.int64))
    return repeated.sort(np.repeat(values, weights)), repeated


def weighted_median(values: Floats, copies: Ints, groups: Groups) -> Floats:
    """Per group."""
    ascending, repeated = sorted_by_weight(values, copies, groups)
    return repeated.quantile(ascending, 0.5)
