"""Number the distinct keys of many rows, and take quantiles by key, in linear time."""

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel, routine, step

_GOLDEN = -0x61C8864680B583EB  # 2**64 over the golden ratio, as a signed word
_FIRST_KEYS = 4000  # room for these takes 64 kB, and spares a sample every regrowth


def combine(first: Ints, second: Ints) -> Ints:
    """One 64-bit key for each pair."""
    return _combine(*(np.ascontiguousarray(part, np.int64) for part in (first, second)))


@kernel
def _combine(first: Ints, second: Ints) -> Ints:
    keys = np.empty(len(first), np.int64)
    for row in range(len(keys)):
        mixed = (first[row] ^ first[row] >> 29) * _GOLDEN
        keys[row] = (mixed ^ mixed >> 32) * _GOLDEN + second[row]
    return keys


@step
def find_slot(slots: Ints, known: Ints, key: int) -> int:
    """Open addressing. `slots` holds places in `known`, or -1, and its length is a power of 2."""
    mixed = (key ^ key >> 31) * _GOLDEN
    slot = (mixed ^ mixed >> 29) * _GOLDEN >> 32 & len(slots) - 1
    while slots[slot] >= 0 and known[slots[slot]] != key:
        slot = slot + 1 & len(slots) - 1
    return slot


def number_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Each row's place among the distinct keys, and those keys."""
    return _number(keys, np.empty(0, np.int64), True)


def find_keys(keys: Ints, known: Ints) -> Ints:
    """Each row's place among `known`, or -1."""
    return _number(keys, known, False)[0]


@kernel
def _number(keys: Ints, given: Ints, learn: bool) -> tuple[Ints, Ints]:
    ids, known = (
        np.empty(len(keys), np.int32),
        np.empty(len(keys) if learn else len(given), np.int64),
    )
    slots, count = np.empty(0, np.int32), len(given)
    for place in range(count):
        known[place] = given[place]
    for row in range(len(keys)):
        if 2 * count >= len(slots):  # a table that is just large enough stays in cache
            size = 1024
            while size <= 4 * max(count, min(len(keys), _FIRST_KEYS) * learn):
                size *= 2
            slots = np.empty(size, np.int32)
            for slot in range(size):
                slots[slot] = -1
            for place in range(count):
                slots[find_slot(slots, known, known[place])] = place
        slot = find_slot(slots, known, keys[row])
        if slots[slot] < 0 and learn:
            slots[slot], known[count] = count, keys[row]
            count += 1
        ids[row] = slots[slot]
    return ids, known[:count]


def quantiles_by(values: Floats, ids: Ints, count: int, *shares: float) -> tuple[Floats, Ints]:
    """For each share and id, the nearest value that is not NaN; and how many of those it has."""
    return _quantiles(values, ids.astype(np.int32, copy=False), count, np.array(shares))


@kernel
def _quantiles(values: Floats, ids: Ints, count: int, shares: Floats) -> tuple[Floats, Ints]:
    sizes, ends = np.zeros(count, np.int64), np.empty(count, np.int64)
    for row in range(len(values)):
        sizes[np.uint32(ids[row])] += values[row] == values[row]
    total = 0
    for key in range(count):
        ends[key], total = total, total + sizes[key]
    gathered, found = np.empty(total), np.empty((len(shares), count))
    for row in range(len(values)):
        if values[row] == values[row]:
            gathered[np.uint64(ends[np.uint32(ids[row])])] = values[row]
            ends[np.uint32(ids[row])] += 1
    for key in range(count):
        own = gathered[ends[key] - sizes[key] : ends[key]]
        for place in range(len(shares)):
            found[place, key] = quantile(own, shares[place]) if len(own) else np.nan
    return found, sizes


@routine
def quantile(values: Floats, share: float) -> float:
    """Quickselect, which reorders `values`. Of two equally near values it takes the lower."""
    begin, end, target = 0, len(values), int(share * (len(values) - 1) + 0.499)
    while end - begin > 1:
        a, b, c = values[begin], values[(begin + end) // 2], values[begin + (end - begin) * 7 // 8]
        pivot = max(min(a, b), min(max(a, b), c))
        below = _partition(values, begin, end, pivot, False)
        if target < below:
            end = below
        elif below > begin:
            begin = below
        else:  # the pivot is the least value: step over all its copies
            begin = _partition(values, begin, end, pivot, True)
            if target < begin:
                return pivot
    return values[target]


@step
def _partition(values: Floats, begin: int, end: int, pivot: float, ties: bool) -> int:
    front = np.uint64(begin)
    for row in range(np.uint64(begin), np.uint64(end)):
        value = values[row]
        values[row], values[front] = values[front], value
        front += np.uint64((value < pivot) | (ties & (value == pivot)))
    return int(np.int64(front))
