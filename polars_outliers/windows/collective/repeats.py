"""Windows in which more rows repeat another than usual, as when a load ran twice."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.search.distinct import mix
from polars_outliers.windows.collective.expectation import FEWEST_WINDOWS, quantile_where
from polars_outliers.windows.collective.grid import Batch

_BUCKETS = 64  # 256 bytes a window, in which a share is known to 6 points
_OUTLYING = 3.0
_CROWDING = 1.25  # among more rows, chance repeats grow a little faster than the rows


class RowSample:
    """Some distinct rows of each cell, whatever their order, and whether each came again.

    A row's hash chooses a bucket, which keeps its greatest hash. The lowest bit says "again".
    """

    def __init__(self, cells: int) -> None:
        self._kept = np.zeros((cells, _BUCKETS), np.uint32)

    def add(self, batch: Batch, encoded: list[Ints]) -> None:
        hashes = batch.times.astype(np.uint64)
        for codes in encoded:
            _stir(hashes, codes)
        _keep(self._kept, batch.cells, hashes)

    def merge(self, other: "RowSample") -> None:
        again = (self._kept >> 1 == other._kept >> 1) & (self._kept > 0)
        self._kept = np.maximum(self._kept, other._kept) | again

    def counts(self) -> Ints:
        """(sampled or repeated, cell)."""
        return _count(self._kept)


class UsualRepeats(NamedTuple):
    """Per group. NaN where it has too few windows."""

    share: Floats  # of the distinct rows
    rows: Floats  # of the windows that have this share
    spread: Floats  # in units of what sampling gives


def usual_repeats(repeats: Ints, rows: Ints, groups: Groups, usable: Bools) -> UsualRepeats:
    usable = usable & (repeats[0] > 0)
    usable &= groups.per_row(groups.sum(usable) >= FEWEST_WINDOWS)
    size, kept = quantile_where(rows.astype(np.float64), groups, usable, 0.5)[0], usable
    for _ in range(3):  # without the windows that stand out, however many they are
        sampled, repeated = (groups.sum(part * kept) for part in repeats)
        usual = UsualRepeats(repeated / np.maximum(sampled, 1), size, np.ones(len(groups)))
        excess = _excess(repeats, groups.per_row(usual.share))
        kept = usable & (excess < _OUTLYING)
    # From the low side, which no repeated load reaches.
    low, middle = (quantile_where(excess, groups, usable, at)[0] for at in (0.16, 0.5))
    return usual._replace(spread=np.maximum(middle - low, 1.0))


def repeat_surprise(repeats: Ints, rows: Ints, usual: UsualRepeats, owners: Ints) -> Floats:
    surge = np.maximum(rows / usual.rows[owners], 1)
    by_chance = 1 - (1 - usual.share[owners]) ** surge**_CROWDING
    return np.fmax(_excess(repeats, by_chance) / usual.spread[owners], 0)


def _excess(repeats: Ints, share: Floats) -> Floats:
    """In standard deviations of sampling, as angles. One more single row calms a small sample."""
    sampled, repeated = repeats
    angle, usual = (np.arcsin(np.sqrt(part)) for part in (repeated / (sampled + 1), share))
    return 2 * np.sqrt(sampled) * (angle - usual)


@kernel
def _stir(hashes: NDArray[np.uint64], codes: Ints) -> None:
    for row in range(len(codes)):
        hashes[row] = mix(hashes[row] + np.uint64(codes[row]) * np.uint64(0x9E3779B97F4A7C15))


@kernel
def _keep(kept: NDArray[np.uint32], cells: Ints, hashes: NDArray[np.uint64]) -> None:
    for row in range(len(cells)):
        cell, bucket = np.uint32(cells[row]), hashes[row] % np.uint64(_BUCKETS)
        own, old = np.int64(hashes[row] >> np.uint64(33)) | 1, np.int64(kept[cell, bucket])
        kept[cell, bucket] = np.maximum(old, own << 1 | (own == old >> 1))


@kernel
def _count(kept: NDArray[np.uint32]) -> Ints:
    counts = np.zeros((2, len(kept)), np.int64)
    for cell in range(len(kept)):
        for bucket in range(_BUCKETS):
            counts[0, cell] += kept[cell, bucket] > 0
            counts[1, cell] += kept[cell, bucket] & 1
    return counts
