"""Reduce a stream of rows to histograms: one pass chooses the bins, and one counts."""

from functools import partial
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel
from polars_outliers.search.distinct import mix
from polars_outliers.windows.collective.bins import (
    COARSE_BINS,
    Bins,
    Keys,
    Sketch,
    assign_bins,
    mark_unseen,
    sorted_keys,
)
from polars_outliers.windows.collective.codes import CODE_BITS, MISSING, Variable, encode, variables
from polars_outliers.windows.collective.grid import Batch, EachBatch, Grid

_ROOM_PER_BIN = 24  # sketch entries: an edge is then within 4% of a bin's rows
_ROOM_FOR_CATEGORIES = 4096  # 64 kB a scale
_ALL_PAIRS_UP_TO = 4  # six pairs; past that, their number would grow as the square
_TIMESTAMP_BITS, _MINUTE = 1024, 60_000_000  # counts to about 5,000 within a tenth
SIDE = COARSE_BINS + 1


class Histogram(NamedTuple):
    variable: Variable
    bins: Bins
    counts: Ints  # (cell, bin)
    extremes: Ints  # (cell, least or greatest code); the least is the greater in a cell with none


class JointHistogram(NamedTuple):
    """Two variables by quarters: the pair (i, j) is bin i * SIDE + j."""

    first: Histogram
    second: Histogram
    counts: Ints


class Histograms(NamedTuple):
    single: list[Histogram]
    joint: list[JointHistogram]
    scale_of_group: Ints
    timestamps: Floats | None  # per cell, if timing is judged

    @property
    def rows(self) -> Ints:
        return self.single[0].counts.sum(axis=1, dtype=np.int64)


def count_rows(grid: Grid, per_group: bool) -> Histograms:
    """Bin each group on its own scale, or all groups on one."""
    scale_of_group = np.arange(len(grid.groups), dtype=np.int32) * np.int32(per_group)
    found, wanted = variables(grid), grid.plan.options.bins
    parts = grid.summarise(
        partial(_sketch, grid, scale_of_group, len(grid.groups) if per_group else 1)
    )
    sketches = next(parts)
    for more in parts:
        for sketch, other in zip(sketches, more, strict=True):
            sketch.merge(other)
    bins = [
        sketch.bins(wanted, v.kind != "category") for v, sketch in zip(found, sketches, strict=True)
    ]
    return count_in_bins(grid, bins, scale_of_group)


def _sketch(grid: Grid, scale_of_group: Ints, scale_count: int, each: EachBatch) -> list[Sketch]:
    found, room = variables(grid), _ROOM_PER_BIN * grid.plan.options.bins
    sketches = [
        Sketch(scale_count, _ROOM_FOR_CATEGORIES if v.kind == "category" else room) for v in found
    ]

    def keys_of(batch: Batch) -> list[Keys]:
        scales = _scales_of(batch.groups, batch.slots, scale_of_group)
        return [sorted_keys(scales, encode(variable, batch, grid)) for variable in found]

    for keys in each(keys_of):
        for sketch, column in zip(sketches, keys, strict=True):
            sketch.add(column)
    return sketches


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
    places = range(len(found))
    pairs = combinations(places, 2) if len(found) <= _ALL_PAIRS_UP_TO else pairwise(places)
    joined = [(a, b) for a, b in pairs if found[a].place != found[b].place]
    parts = grid.summarise(partial(_count, grid, bins, joined, scale_of_group, unseen))
    tables, extremes, timestamps = next(parts)
    for more_tables, more_extremes, more_timestamps in parts:
        np.minimum(extremes[..., 0], more_extremes[..., 0], out=extremes[..., 0])
        np.maximum(extremes[..., 1], more_extremes[..., 1], out=extremes[..., 1])
        for counts, more in zip(tables, more_tables, strict=True):
            counts += more
        if timestamps and more_timestamps:
            timestamps.merge(more_timestamps)
    single = list(map(Histogram, found, bins, tables, extremes))
    joint = [
        JointHistogram(single[a], single[b], counts)
        for (a, b), counts in zip(joined, tables[len(single) :], strict=True)
    ]
    return Histograms(single, joint, scale_of_group, timestamps.counts() if timestamps else None)


def _count(
    grid: Grid,
    bins: list[Bins],
    pairs: list[tuple[int, int]],
    scale_of_group: Ints,
    unseen: bool,
    each: EachBatch,
) -> tuple[list[Ints], Ints, "_DistinctTimestamps | None"]:
    """Counts by (cell, bin), for each variable and then for each pair."""
    found = variables(grid)
    widths = [own.lows.shape[1] for own in bins] + [SIDE**2] * len(pairs)
    tables: list[Ints] = [np.zeros((grid.cell_count, width), np.int32) for width in widths]
    timestamps = _DistinctTimestamps(grid.cell_count) if any(v.is_timing for v in found) else None

    extremes = np.full((len(found), grid.cell_count, 2), (1 << CODE_BITS, MISSING))

    def bins_of(batch: Batch) -> tuple[Batch, list[Ints], list[Ints]]:
        scales, chosen = _scales_of(batch.groups, batch.slots, scale_of_group), []
        encoded = [encode(variable, batch, grid) for variable in found]
        for codes, own in zip(encoded, bins, strict=True):
            places = assign_bins(own.lows, scales, codes)
            chosen.append(mark_unseen(own, scales, codes, places) if unseen else places)
        quarters = [own.coarse[scales, at] for own, at in zip(bins, chosen, strict=True) if pairs]
        return batch, encoded, chosen + [quarters[a] * SIDE + quarters[b] for a, b in pairs]

    for batch, encoded, chosen in each(bins_of):
        for own_extremes, codes in zip(extremes, encoded, strict=True):
            _widen(own_extremes, batch.cells, codes)
        for counts, column_bins in zip(tables, chosen, strict=True):
            _tally(counts, batch.cells, column_bins)
        if timestamps:
            timestamps.add(batch)
    return tables, extremes, timestamps


class _DistinctTimestamps:
    """Estimates each window's distinct timestamps, by linear counting.

    The lines of one basket share a timestamp, and say no more about timing than one line does.
    """

    def __init__(self, cells: int) -> None:
        self._bits = np.zeros((cells, _TIMESTAMP_BITS // 8), np.uint8)
        self._has_seconds = False

    def add(self, batch: Batch) -> None:
        self._has_seconds = self._has_seconds or bool(
            (batch.times[batch.slots >= 0] % _MINUTE).any()
        )
        _mark(self._bits, batch.cells, batch.times)

    def merge(self, other: "_DistinctTimestamps") -> None:
        self._bits |= other._bits
        self._has_seconds |= other._has_seconds

    def counts(self) -> Floats | None:
        """None for coarse timestamps, which separate events share too."""
        unset = _TIMESTAMP_BITS - np.bitwise_count(self._bits).sum(axis=1, dtype=np.float64)
        return (
            -_TIMESTAMP_BITS * np.log(np.maximum(unset, 1) / _TIMESTAMP_BITS)
            if self._has_seconds
            else None
        )


@kernel
def _mark(bits: NDArray[np.uint8], cells: Ints, times: Ints) -> None:
    for row in range(len(cells)):
        bit = np.int64(mix(np.uint64(times[row])) % np.uint64(_TIMESTAMP_BITS))
        bits[cells[row], bit >> 3] |= 1 << (bit & 7)


@kernel
def _tally(counts: Ints, cells: Ints, bins: Ints) -> None:
    for row in range(len(cells)):
        counts[cells[row], bins[row]] += 1


@kernel
def _widen(extremes: Ints, cells: Ints, codes: Ints) -> None:
    for row in range(len(cells)):
        cell, code = np.uint32(cells[row]), codes[row]
        if code != MISSING:
            extremes[cell, 0] = min(extremes[cell, 0], code)
            extremes[cell, 1] = max(extremes[cell, 1], code)
