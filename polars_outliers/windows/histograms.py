"""Reduce a stream of rows to histograms: one pass chooses the bins, and one counts."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel
from polars_outliers.search.distinct import mix
from polars_outliers.windows.bins import (
    COARSE_BINS,
    Bins,
    Keys,
    Sketch,
    assign_bins,
    mark_unseen,
    sorted_keys,
)
from polars_outliers.windows.codes import Variable, encode, variables
from polars_outliers.windows.grid import Batch, Grid

_ROOM_PER_BIN = 24
_ROOM_FOR_CATEGORIES = 4096
_ALL_PAIRS_UP_TO = 4
_MOMENT_BITS, _MINUTE = 1024, 60_000_000
SIDE = COARSE_BINS + 1


class Histogram(NamedTuple):
    variable: Variable
    bins: Bins
    counts: Ints  # (cell, bin)


class JointHistogram(NamedTuple):
    """Two variables by quarters: the pair (i, j) is bin i * SIDE + j."""

    first: Histogram
    second: Histogram
    counts: Ints


class Histograms(NamedTuple):
    single: list[Histogram]
    joint: list[JointHistogram]
    scale_of_group: Ints
    moments: Floats | None  # per cell, if timing is judged

    @property
    def rows(self) -> Ints:
        return self.single[0].counts.sum(axis=1, dtype=np.int64)


def count_rows(grid: Grid, per_group: bool) -> Histograms:
    """Bin each group on its own scale, or all groups on one."""
    scale_of_group = np.arange(len(grid.groups), dtype=np.int32) * np.int32(per_group)
    scale_count, wanted = len(grid.groups) if per_group else 1, grid.plan.options.bins

    found = variables(grid)
    sketches = [
        Sketch(
            scale_count, _ROOM_FOR_CATEGORIES if v.kind == "category" else _ROOM_PER_BIN * wanted
        )
        for v in found
    ]

    def keys_of(batch: Batch) -> list[Keys]:
        scales = _scales_of(batch.groups, batch.slots, scale_of_group)
        return [sorted_keys(scales, encode(variable, batch, grid)) for variable in found]

    for keys in grid.map_batches(keys_of):
        for sketch, column in zip(sketches, keys, strict=True):
            sketch.add(column)

    bins = [
        sketch.bins(wanted, v.kind != "category") for v, sketch in zip(found, sketches, strict=True)
    ]
    return count_in_bins(grid, bins, scale_of_group)


@kernel
def _scales_of(groups: Ints, slots: Ints, scale_of_group: Ints) -> Ints:
    scales = np.empty(len(groups), np.int32)
    for row in range(len(groups)):
        scales[row] = scale_of_group[groups[row]] if slots[row] >= 0 else -1
    return scales


def count_in_bins(
    grid: Grid, bins: list[Bins], scale_of_group: Ints, unseen: bool = False
) -> Histograms:
    found, scale_of_group = variables(grid), scale_of_group.astype(np.int32)
    single = [
        Histogram(variable, own, np.zeros((grid.cell_count, own.lows.shape[1]), np.int32))
        for variable, own in zip(found, bins, strict=True)
    ]
    places = range(len(single))
    pairs = combinations(places, 2) if len(single) <= _ALL_PAIRS_UP_TO else pairwise(places)
    joint = {
        (a, b): JointHistogram(single[a], single[b], np.zeros((grid.cell_count, SIDE**2), np.int32))
        for a, b in pairs
        if found[a].place != found[b].place
    }
    moments = _Moments(grid.cell_count) if any(v.is_timing for v in found) else None

    def bins_of(batch: Batch) -> tuple[Batch, list[Ints]]:
        scales, chosen = _scales_of(batch.groups, batch.slots, scale_of_group), []
        for variable, own, _ in single:
            codes = encode(variable, batch, grid)
            places = assign_bins(own.lows, scales, codes)
            chosen.append(mark_unseen(own, scales, codes, places) if unseen else places)
        quarters = [
            h.bins.coarse[scales, at] for h, at in zip(single, chosen, strict=True) if joint
        ]
        return batch, chosen + [quarters[a] * SIDE + quarters[b] for a, b in joint]

    tables = [histogram.counts for histogram in single] + [pair.counts for pair in joint.values()]
    for batch, chosen in grid.map_batches(bins_of):
        for counts, column_bins in zip(tables, chosen, strict=True):
            _tally(counts, batch.cells, column_bins)
        if moments:
            moments.add(batch)
    return Histograms(
        single, list(joint.values()), scale_of_group, moments.counts() if moments else None
    )


class _Moments:
    """Estimates each window's distinct timestamps, by linear counting.

    The lines of one basket share a timestamp, and say no more about timing than one line does.
    """

    def __init__(self, cells: int) -> None:
        self._bits = np.zeros((cells, _MOMENT_BITS // 8), np.uint8)
        self._has_seconds = False

    def add(self, batch: Batch) -> None:
        self._has_seconds = self._has_seconds or bool(
            (batch.times[batch.slots >= 0] % _MINUTE).any()
        )
        _mark(self._bits, batch.cells, batch.times)

    def counts(self) -> Floats | None:
        """None for coarse timestamps, which separate events share too."""
        unset = _MOMENT_BITS - np.bitwise_count(self._bits).sum(axis=1, dtype=np.float64)
        return (
            -_MOMENT_BITS * np.log(np.maximum(unset, 1) / _MOMENT_BITS)
            if self._has_seconds
            else None
        )


@kernel
def _mark(bits: NDArray[np.uint8], cells: Ints, times: Ints) -> None:
    for row in range(len(cells)):
        bit = np.int64(mix(np.uint64(times[row])) % np.uint64(_MOMENT_BITS))
        bits[cells[row], bit >> 3] |= 1 << (bit & 7)


@kernel
def _tally(counts: Ints, cells: Ints, bins: Ints) -> None:
    for row in range(len(cells)):
        counts[cells[row], bins[row]] += 1
