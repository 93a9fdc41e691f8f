"""What a detector receives and returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.index import Index


@dataclass(frozen=True)
class Points:
    """Scaled, finite, distinct points, group after group. A group may be empty."""

    values: Floats
    groups: Groups
    copies: Ints

    @cached_property
    def index(self) -> Index:
        return Index(self.values, self.groups)

    @cached_property
    def group_rows(self) -> Ints:
        return self.groups.sum(self.copies).astype(np.int64)


class Scores(NamedTuple):
    """Per point."""

    values: Floats
    clusters: Ints | None = None  # points with one label are reported together when flagged


def votes(copies: Ints) -> Ints:
    """A point's say in what is typical: one vote, and one more for each doubling of its copies.

    Counting rows would let one common price define normal; counting points would let a few stray
    values outvote the five prices that nearly every row has.
    """
    return np.frexp(copies)[1].astype(np.int64)


def sorted_votes(values: Floats, copies: Ints, groups: Groups) -> tuple[Floats, Groups]:
    """Each point's value once per vote, ascending within each group."""
    weights = votes(copies)
    ballots = Groups.of_sizes(groups.sum(weights).astype(np.int64))
    return ballots.sort(np.repeat(values, weights)), ballots
