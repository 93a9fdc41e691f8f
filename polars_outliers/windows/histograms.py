"""Reduce a stream of rows to histograms: one pass chooses the bins, and one counts."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel
from polars_outliers.search.distinct import mix
from polars_outliers.windows.bins import COARSE_BINS, Bins, Sketch, assign_bins
from polars_outliers.windows.codes import Variable, encode, variables
from polars_outliers.windows.grid import Batch, Grid

_ROOM_PER_BIN = 32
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
    scale_of_group = np.arange(len(grid.groups)) * per_group
    scale_count, wanted = len(grid.groups) if per_group else 1, grid.plan.options.bins

    def scales_of(batch: Batch) -> Ints:
        return np.where(batch.slots >= 0, batch.groups if per_group else 0, -1)

    found = variables(grid)
    sketches = [
        Sketch(
            scale_count, _ROOM_FOR_CATEGORIES if v.kind == "category" else _ROOM_PER_BIN * wanted
        )
        for v in found
    ]
    for batch in grid.batches():
        scales = scales_of(batch)
        for variable, sketch in zip(found, sketches, strict=True):
            sketch.add(scales, encode(variable, batch, grid))

    single = []
    for variable, sketch in zip(found, sketches, strict=True):
        bins = sketch.bins(wanted, ordered=variable.kind != "category")
        single.append(
            Histogram(variable, bins, np.zeros((grid.cell_count, bins.lows.shape[1]), np.int32))
        )
    places = range(len(single))
    pairs = combinations(places, 2) if len(single) <= _ALL_PAIRS_UP_TO else pairwise(places)
    joint = {
        (a, b): JointHistogram(single[a], single[b], np.zeros((grid.cell_count, SIDE**2), np.int32))
        for a, b in pairs
        if found[a].place != found[b].place
    }
    moments = _Moments(grid.cell_count) if any(v.is_timing for v in found) else None
    for batch in grid.batches():
        scales, quarters = scales_of(batch), []
        if moments:
            moments.add(batch)
        for variable, bins, counts in single:
            chosen = assign_bins(bins.lows, scales, encode(variable, batch, grid))
            _tally(counts, batch.cells, chosen)
            if joint:
                quarters.append(bins.coarse[scales, chosen])
        for (a, b), histogram in joint.items():
            _tally(histogram.counts, batch.cells, quarters[a] * SIDE + quarters[b])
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
