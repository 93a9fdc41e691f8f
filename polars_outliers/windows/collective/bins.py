"""Bins chosen from the data, in bounded memory and whatever the order of the rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.windows.collective.codes import CODE_BITS, code_steps, number_of

Keys = NDArray[np.uint64]
COARSE_BINS = 4  # quarters
_TAILS = (0.01, 0.99)  # tuned on `benchmarks collective_accuracy`
_CROWDED_STEPS, _CROWDED_ROWS = 64, 25  # half the rows in so few codes may need finer ones
_CODE_MASK = (1 << CODE_BITS) - 1


class Bins(NamedTuple):
    """Per (scale, bin). A scale is a group, or all groups together. Missing values go in bin 0."""

    lows: Ints  # the least code; past a scale's last bin, more than any code
    highs: Ints  # the greatest code, or near it
    modes: Ints  # the commonest code
    mode_shares: Floats  # of the bin
    coarse: Ints  # which quarter of the distribution the bin is in, from 1
    shifts: Ints  # per scale: how many low bits of its codes were dropped
    origins: Floats  # per scale: the number whose code is that of 0


class Sketch:
    """Each scale's count per code. Low bits of the codes are dropped until they fit the room."""

    def __init__(self, origins: Floats, room: int) -> None:
        self._keys, self._counts = np.empty(0, np.uint64), np.empty(0, np.int64)
        self._shifts, self._room = np.zeros(len(origins), np.int64), room
        self.origins = origins

    def add(self, keys: Keys) -> None:
        self._keys, self._counts = _merge(self._keys, self._counts, keys, self._shifts, self._room)

    def merge(self, other: "Sketch") -> None:
        """The result is as if this sketch had seen the other's rows."""
        self._shifts = np.maximum(self._shifts, other._shifts)
        keys = np.concatenate((self._keys, other._keys))
        order = np.argsort(keys)
        self._keys, self._counts = keys[order], np.concatenate((self._counts, other._counts))[order]
        self.add(np.empty(0, np.uint64))

    def _entries(self) -> tuple[Groups, Ints]:
        """Each scale's entries, and their codes."""
        scales = (self._keys >> np.uint64(CODE_BITS)).astype(np.int64)
        entries = Groups(np.searchsorted(scales, np.arange(len(self._shifts) + 1)))
        return entries, (self._keys & np.uint64(_CODE_MASK)).astype(np.int64)

    def crowded_at(self) -> Floats:
        """Per scale, the median if most numbers are too near it for their codes; otherwise 0."""
        (entries, codes), medians = self._entries(), np.zeros(len(self._shifts))
        totals = entries.sum(self._counts)
        asked = (self._shifts == 0) & (totals >= _CROWDED_ROWS)
        if asked.any():
            halves = np.searchsorted(np.cumsum(self._counts), np.cumsum(totals) - totals / 2)
            middles = codes[np.minimum(halves, len(codes) - 1)]
            reach = entries.per_row(_CROWDED_STEPS * code_steps(middles))
            near = np.abs(codes - entries.per_row(middles)) <= reach
            asked &= 2 * entries.sum(self._counts * near) >= totals
            medians[asked] = number_of(middles[asked])
        return np.nan_to_num(medians, posinf=0, neginf=0)

    def refine(self, other: "Sketch", are_whole: bool) -> None:
        """Take the scales of a sketch with other origins, where it tells more numbers apart."""
        (own, _), (theirs, _) = self._entries(), other._entries()
        # Twice as many may be each number and its Float32 copy.
        finer: Bools = (theirs.sizes > (2 - are_whole) * own.sizes) | (other._shifts > 0)
        finer &= other.origins != 0
        kept, taken = ~own.per_row(finer), theirs.per_row(finer)
        keys = np.append(self._keys[kept], other._keys[taken])
        order = np.argsort(keys)
        counts = np.append(self._counts[kept], other._counts[taken])
        self._keys, self._counts = keys[order], counts[order]
        self._shifts = np.where(finer, other._shifts, self._shifts)
        self.origins = np.where(finer, other.origins, self.origins)

    def bins(self, wanted: int, ordered: bool) -> Bins:
        """Bins of about equal mass, with thin ones at the tails and one for each common value."""
        (entries, codes), counts = self._entries(), self._counts
        totals = entries.sum(counts)
        mass = counts / entries.per_row(totals)
        middle = (
            np.cumsum(counts) - entries.per_row(np.cumsum(totals) - totals)
        ) / entries.per_row(totals) - mass / 2
        targets = np.union1d(np.arange(1, wanted) / wanted, _TAILS if ordered else ())
        common = mass >= 1 / ((2 if ordered else 6) * wanted)
        common |= entries.per_row(entries.sizes <= wanted)
        opens = np.diff(np.searchsorted(targets, middle), prepend=-1) != 0
        opens |= common | np.roll(common, 1) | (entries.positions == 0)

        members = Groups(np.append(np.flatnonzero(opens), len(codes)))
        owners = entries.subset(members.starts)
        shape = (len(entries), int(owners.sizes.max(initial=0)) + 1)
        at = (owners.ids, owners.positions + 1)
        # Count in the high bits and place in the low, so that one maximum finds the commonest.
        ranked = (
            np.maximum.reduceat(counts << 16 | members.positions, members.starts)
            if len(codes)
            else codes
        )
        bin_mass = members.sum(mass)
        quarter = COARSE_BINS * (middle[members.starts] - mass[members.starts] / 2 + bin_mass / 2)

        def table(values: Ints | Floats, empty: float) -> NDArray:  # type: ignore[type-arg]
            result = np.full(shape, empty, values.dtype)
            result[at] = values
            return result

        return Bins(
            lows=table(codes[members.starts], _CODE_MASK + 1),
            highs=table(codes[members.offsets[1:] - 1], 0),
            modes=table(codes[members.starts + (ranked & 0xFFFF)], 0),
            mode_shares=table((ranked >> 16) / members.sum(counts), 0),
            coarse=table(1 + np.minimum(quarter.astype(np.int64), COARSE_BINS - 1), 0),
            shifts=self._shifts,
            origins=self.origins,
        )


def sorted_keys(scales: Ints, codes: Ints) -> Keys:
    """Rows ready for a sketch. A negative scale or code leaves the row out."""
    keys = _make_keys(scales, codes)
    keys.sort()
    return keys


@kernel
def _make_keys(scales: Ints, codes: Ints) -> Keys:
    keys, count = np.empty(len(codes), np.uint64), 0
    for row in range(len(codes)):
        keys[count] = np.int64(scales[row]) << CODE_BITS | codes[row]
        count += scales[row] >= 0 and codes[row] >= 0
    return keys[:count]


@kernel
def _merge(keys: Keys, counts: Ints, new: Keys, shifts: Ints, room: int) -> tuple[Keys, Ints]:
    merged, totals = (
        np.empty(len(keys) + len(new), np.uint64),
        np.empty(len(keys) + len(new), np.int64),
    )
    old = fresh = size = np.uint64(0)
    one, scale_bits, ended = np.uint64(1), np.uint64(CODE_BITS), ~np.uint64(0)
    while old < len(keys) or fresh < len(new):
        begin = size
        scale = (
            min(keys[old] if old < len(keys) else ended, new[fresh] if fresh < len(new) else ended)
            >> scale_bits
        )
        shift, previous, total = np.uint64(shifts[scale]), ended, 0
        while True:  # free of branches on the keys, which no processor could predict
            kept = keys[old] if old < len(keys) else ended
            added = new[fresh] if fresh < len(new) else ended
            key, is_old = min(kept, added) >> shift << shift, kept <= added
            if min(kept, added) == ended or key >> scale_bits != scale:
                break
            total = total * (key == previous) + (counts[old] if is_old else 1)
            size += np.uint64(key != previous)
            merged[size - one], totals[size - one], previous = key, total, key
            old, fresh = old + np.uint64(is_old), fresh + np.uint64(not is_old)
        size = np.uint64(
            _fit(merged, totals, int(np.int64(begin)), int(np.int64(size)), shifts, room)
        )
    return merged[:size], totals[:size]


@step
def _fit(keys: Keys, counts: Ints, begin: int, end: int, shifts: Ints, room: int) -> int:
    """Coarsen one scale's entries until they fit, and return their new end."""
    while end - begin > room:
        scale = keys[begin] >> np.uint64(CODE_BITS)
        shifts[scale] += 1
        shift, size = np.uint64(shifts[scale]), begin
        for entry in range(begin, end):
            key, count = keys[entry] >> shift << shift, counts[entry]
            if size > begin and keys[size - 1] == key:
                counts[size - 1] += count
            else:
                keys[size], counts[size] = key, count
                size += 1
        end = size
    return end


@kernel
def assign_bins(lows: Ints, scales: Ints, codes: Ints) -> Ints:
    bins = np.empty(len(codes), np.int64)
    for row in range(len(codes)):
        edges, code, count = lows[max(scales[row], 0)], codes[row], 0
        for place in range(len(edges)):
            count += edges[place] <= code
        bins[row] = count
    return bins


def with_unseen_bin(bins: Bins) -> Bins:
    """Add a last bin, for values that a model's history had nothing like."""
    widened = [np.pad(table, ((0, 0), (0, 1))) for table in bins[:-2]]
    widened[0][:, -1] = _CODE_MASK + 1
    return Bins(*widened, bins.shifts, bins.origins)  # type: ignore[arg-type, call-arg]


def mark_unseen(bins: Bins, scales: Ints, codes: Ints, chosen: Ints) -> Ints:
    """Values under the lowest bin, or past a bin that held a single value."""
    high = bins.highs[scales, chosen]
    past = (bins.lows[scales, chosen] == high) & (codes >= high + (1 << bins.shifts[scales]))
    return np.where((codes >= 0) & ((chosen == 0) | past), bins.lows.shape[1] - 1, chosen)
