"""Each window's nearest windows under the chosen distance, and their pooled distribution."""

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search.best_bin import BestBinIndex, fastest_index
from polars_outliers.search.index import Index
from polars_outliers.search.simd import LANES
from polars_outliers.windows.collective.distances import distances, embed, embeds_exactly
from polars_outliers.windows.collective.options import Collective

_WINDOWS_PER_TASK = 5000  # about a millisecond of work


class WindowSearch:
    """Neighbours under the chosen distance, as window numbers."""

    def __init__(self, shares: Floats, sets: Groups, k: int, options: Collective) -> None:
        self._shares, self._k, self._options = shares, k, options
        self._shortlist = shortlist(k, options)
        self._index = _index(embed(shares, options.distance), sets, self._shortlist, options)

    def neighbours(self) -> Ints:
        found = self._index.neighbours(self._shortlist).points
        return self._index.in_input_order(self._nearest(self._index.order, found))

    def replace_untrusted(self, near: Ints, trusted: Bools) -> None:
        order = self._index.order
        rows = np.flatnonzero(np.sum(~np.append(trusted, True)[near], axis=1)[order])
        found = self._index.neighbours_among(trusted[order], rows, self._shortlist)
        near[order[rows]] = self._nearest(order[rows], found.points)

    def _nearest(self, windows: Ints, found: Ints) -> Ints:
        shares = self._shares
        return best_of(found, self._index, shares[windows], shares, self._k, self._options)


def _index(points: Floats, sets: Groups, k: int, options: Collective) -> Index:
    bins = 1 + options.max_backtracks
    if options.search == "exact" or sets.sizes.max() <= bins * LANES:
        return Index(points, sets)
    if options.search == "auto":
        return fastest_index(points, sets, k, bins)
    return BestBinIndex(points, sets, bins)


def shortlist(k: int, options: Collective) -> int:
    return k if embeds_exactly(options.distance) else 3 * k


def best_of(
    found: Ints, index: Index, asking: Floats, shares: Floats, k: int, options: Collective
) -> Ints:
    near = np.append(index.order, -1).astype(np.int32)[found]
    if near.shape[1] == k:
        return near
    apart = distances(asking, shares, near, options.distance)
    return np.take_along_axis(near, np.argsort(apart, kind="stable")[:, :k], axis=1)


def pooled_shares(
    near: Ints, wanted: Ints, shares: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The neighbours' pooled shares, and 1 / the rows that these are worth."""
    usual, noise = np.empty((len(near), shares.shape[1])), np.empty(len(near))
    run_ranges(
        _pool_neighbours, len(near), _WINDOWS_PER_TASK, near, wanted, shares, weights, usual, noise
    )
    return usual, noise


@kernel
def _pool_neighbours(
    start: int,
    stop: int,
    near: Ints,
    wanted: Ints,
    shares: Floats,
    weights: Floats,
    usual: Floats,
    noise: Floats,
) -> None:
    for window in range(start, stop):
        pooled, total, count = usual[window], 0.0, 0
        for place in range(len(pooled)):
            pooled[place] = 0.0
        while count < wanted[window] and near[window, count] >= 0:
            other, weight = shares[near[window, count]], weights[near[window, count]]
            for place in range(len(pooled)):
                pooled[place] += weight * other[place]
            total += weight
            count += 1
        for place in range(len(pooled)):
            pooled[place] /= total
        noise[window] = count / (total * total)  # each weight squared is its window's rows
