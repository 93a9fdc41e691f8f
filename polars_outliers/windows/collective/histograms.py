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
from polars_outliers.windows.collective.repeats import RowSample

_ROOM_PER_BIN = 24  # sketch entries: an edge is then within 4% of a bin's rows
_ROOM_FOR_CATEGORIES = 4096  # 64 kB a scale
_ALL_PAIRS_UP_TO = 4  # six pairs; past that, their number would grow as the square
_TIMESTAMP_BITS, _MINUTE = 1024, 60_000_000  # counts to about 5,000 within a tenth
SIDE = COARSE_BINS + 1
NO_EXTREME = -(1 << CODE_BITS)
EXTREMES = 3  # that are kept at each end: one or two wild rows are no fault of their window


class Histogram(NamedTuple):
    variable: Variable
    bins: Bins
    counts: Ints  # (cell, bin)
    extremes: Ints  # (cell, low or high end, rank from that end): codes, negated at the low end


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
    repeats: Ints  # (sampled or repeated, cell): distinct rows

    @property
    def rows(self) -> Ints:
        return self.single[0].counts.sum(axis=1, dtype=np.int64)


def count_rows(grid: Grid, per_group: bool) -> Histograms:
    """Bin each group on its own scale, or all groups on one."""
    scale_of_group = np.arange(len(grid.groups), dtype=np.int32) * np.int32(per_group)
    found, wanted = variables(grid), grid.plan.options.bins
    zeros = np.zeros(len(grid.groups) if per_group else 1)
    sketches = _sketches(grid, scale_of_group, dict.fromkeys(found, zeros))
    medians = {one: sketches[one].crowded_at() for one in found if one.is_quantity}
    for one in found:  # every whole number of nine digits has a code of its own
        if one.kind == "whole number":
            medians[one] *= np.abs(medians[one]) > 1e9
    if origins := {one: own for one, own in medians.items() if own.any()}:
        for one, finer in _sketches(grid, scale_of_group, origins).items():
            sketches[one].refine(finer, one.kind == "whole number")
    bins = [sketches[one].bins(wanted, one.kind != "category") for one in found]
    return count_in_bins(grid, bins, scale_of_group)


def _sketches(
    grid: Grid, scale_of_group: Ints, origins: dict[Variable, Floats]
) -> dict[Variable, Sketch]:
    parts = grid.summarise(partial(_sketch, grid, scale_of_group, origins))
    sketches = next(parts)
    for more in parts:
        for sketch, other in zip(sketches, more, strict=True):
            sketch.merge(other)
    return dict(zip(origins, sketches, strict=True))


def _sketch(
    grid: Grid, scale_of_group: Ints, origins: dict[Variable, Floats], each: EachBatch
) -> list[Sketch]:
    room = _ROOM_PER_BIN * grid.plan.options.bins
    sketches = [
        Sketch(own, _ROOM_FOR_CATEGORIES if variable.kind == "category" else room)
        for variable, own in origins.items()
    ]

    def keys_of(batch: Batch) -> list[Keys]:
        scales = _scales_of(batch.groups, batch.slots, scale_of_group)
        if grid.excluded.any():
            scales[np.append(grid.excluded, False).take(batch.cells, mode="clip")] = -1
        return [
            sorted_keys(scales, encode(variable, batch, grid, scales, own))
            for variable, own in origins.items()
        ]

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
    tables, extremes, timestamps, sample = next(parts)
    for more_tables, more_extremes, more_timestamps, more_sample in parts:
        extremes = np.sort(np.concatenate((extremes, more_extremes), -1))[..., : -EXTREMES - 1 : -1]
        sample.merge(more_sample)
        for counts, more in zip(tables, more_tables, strict=True):
            counts += more
        if timestamps and more_timestamps:
            timestamps.merge(more_timestamps)
    single = list(map(Histogram, found, bins, tables, extremes))
    joint = [
        JointHistogram(single[a], single[b], counts)
        for (a, b), counts in zip(joined, tables[len(single) :], strict=True)
    ]
    moments = timestamps.counts() if timestamps else None
    return Histograms(single, joint, scale_of_group, moments, sample.counts())


def _count(
    grid: Grid,
    bins: list[Bins],
    pairs: list[tuple[int, int]],
    scale_of_group: Ints,
    unseen: bool,
    each: EachBatch,
) -> tuple[list[Ints], Ints, "_DistinctTimestamps | None", RowSample]:
    """Counts by (cell, bin), for each variable and then for each pair."""
    found = variables(grid)
    widths = [own.lows.shape[1] for own in bins] + [SIDE**2] * len(pairs)
    tables: list[Ints] = [np.zeros((grid.cell_count, width), np.int32) for width in widths]
    timestamps = _DistinctTimestamps(grid.cell_count) if any(v.is_timing for v in found) else None
    extremes = np.full((len(found), grid.cell_count, 2, EXTREMES), NO_EXTREME)
    sample = RowSample(grid.cell_count)

    def bins_of(batch: Batch) -> tuple[Batch, list[Ints], list[Ints]]:
        scales, chosen = _scales_of(batch.groups, batch.slots, scale_of_group), []
        encoded = [
            encode(variable, batch, grid, scales, own.origins)
            for variable, own in zip(found, bins, strict=True)
        ]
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
        if grid.plan.options.volume:
            sample.add(batch, encoded)
    return tables, extremes, timestamps, sample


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
            for end in range(2):
                own = code if end else -code
                if own > extremes[cell, end, EXTREMES - 1]:
                    for rank in range(EXTREMES):
                        kept = extremes[cell, end, rank]
                        extremes[cell, end, rank], own = max(kept, own), min(kept, own)
