"""Rows stored group after group, so that one array operation serves every group."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.calls import stop_if_interrupted


@dataclass(frozen=True)
class Groups:
    """Group `g` holds rows `offsets[g]:offsets[g + 1]`. A group may be empty.

    A small call comes here a thousand times, so the usual cases take few NumPy calls.
    """

    offsets: Ints

    @classmethod
    def of_sizes(cls, sizes: Ints | list[int]) -> Self:
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.add.accumulate(sizes, dtype=np.int64, out=offsets[1:])
        return cls(offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def starts(self) -> Ints:
        return self.offsets[:-1]

    @cached_property
    def sizes(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def _are_filled(self) -> bool:
        return np.count_nonzero(self.sizes) == len(self) > 0

    @cached_property
    def ids(self) -> Ints:
        """The group of each row."""
        return self.per_row(np.arange(len(self)))

    @property
    def positions(self) -> Ints:
        """Each row's place within its group."""
        return np.arange(self.offsets[-1]) - self.per_row(self.starts)

    def per_row(self, per_group: NDArray[Any]) -> NDArray[Any]:
        stop_if_interrupted()  # nearly every step of a call comes through here
        return np.asarray(per_group).repeat(self.sizes, axis=0)

    def subset(self, rows: Ints) -> Self:
        """The grouping of some rows, given in ascending order."""
        return type(self)(rows.searchsorted(self.offsets))

    def pieces(self, most_rows: int) -> tuple["Groups", "Groups"]:
        """The rows in runs of at most `most_rows` within a group, and each group's runs."""
        if len(self) == 1:
            edges = np.arange(self.offsets[0], self.offsets[1] + most_rows, most_rows)
            return Groups(np.minimum(edges, self.offsets[1])), Groups(np.array([0, len(edges) - 1]))
        of_group = Groups.of_sizes(-(-self.sizes // most_rows))
        starts = of_group.per_row(self.starts) + most_rows * of_group.positions
        return Groups(np.append(starts, self.offsets[-1])), of_group

    def where(self, keep: Bools) -> Self:
        return self.subset(keep.nonzero()[0])

    def sum(self, values: NDArray[Any]) -> Floats:
        kind = np.int64 if values.dtype == np.int64 else np.float64  # a cast is slow
        if self._are_filled:
            return np.add.reduceat(values, self.starts, dtype=kind).astype(
                np.float64, "C", copy=False
            )
        totals, filled = np.zeros((len(self), *values.shape[1:])), self.sizes > 0
        totals[filled] = np.add.reduceat(values, self.starts[filled], dtype=kind)
        return totals

    def sort(self, values: NDArray[Any]) -> NDArray[Any]:
        """A copy in which each group is ascending, with NaN last."""
        result = values.copy()
        for start, stop in pairwise(self.offsets.tolist()):
            if stop - start > 1:
                result[start:stop].sort()
        return result

    def argsort(self, values: NDArray[Any]) -> Ints:
        """The rows, with each group in ascending order of `values`."""
        order = np.argsort(values)
        return order if len(self) == 1 else order[order_by_group(self.ids[order], len(self))]

    def quantile_of(self, values: Floats, share: float) -> Floats:
        """`quantile` of values in any order."""
        if len(self) == 1 and len(values):
            return self.quantile(np.partition(values, int(share * (len(values) - 1))), share)
        return self.quantile(self.sort(values), share)

    def quantile(self, ascending: Floats, share: float) -> Floats:
        """The value at or just below `share` of each sorted group; NaN for an empty group."""
        places = self.starts + (share * (self.sizes - 1)).astype(np.int64)
        if self._are_filled:
            return ascending[places].astype(np.float64, copy=False)
        result, filled = np.full(len(self), np.nan), self.sizes > 0
        result[filled] = ascending[places[filled]]
        return result


def owners(groups: Groups) -> Ints | slice:
    """Indexes a per-group array for each row. One group needs no copy, since it broadcasts."""
    return slice(None) if len(groups) == 1 else groups.ids


def order_by_group(ids: Ints, group_count: int) -> Ints:
    """The stable order that brings equal ids together."""
    if group_count <= 1 << 16:
        return np.argsort(ids.astype(np.uint16), kind="stable")  # NumPy radix-sorts 16 bits
    return np.sort(ids.astype(np.int64) << 32 | np.arange(len(ids))) & 0xFFFFFFFF
