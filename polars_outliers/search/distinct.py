"""Collapse copies of a row, so that they cost nothing and never fill a neighbourhood."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, step


class Distinct(NamedTuple):
    """Distinct points, in an order that depends on their values and not on the input's order."""

    points: Floats
    groups: Groups
    copies: Ints
    point_of_row: Ints


def collapse(rows: Floats, groups: Groups) -> Distinct:
    """Find the distinct rows of each group. Rows are copies when their bits are equal."""
    slots = np.empty(4 * int(groups.sizes.max(initial=0)), np.int32)
    bits = rows.view(np.uint64)
    used = np.flatnonzero(_any_bits(bits))  # so that a constant column does not change the order
    first_rows, hashes, found_as = _find_distinct(bits, used, groups.offsets, slots)
    distinct = groups.subset(first_rows)
    order = distinct.argsort(hashes)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    point_of_row = place[found_as]
    points = rows.take(first_rows[order], axis=0)
    return Distinct(points, distinct, np.bincount(point_of_row), point_of_row)


@kernel
def _any_bits(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    seen = np.zeros(bits.shape[1], np.uint64)
    for row in range(len(bits)):
        for feature in range(len(seen)):
            seen[feature] |= bits[row, feature]
    return seen


@step
def mix(state: np.uint64) -> np.uint64:
    """Spread every bit over the whole word."""
    for multiplier in (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(31)) * multiplier
    return state ^ state >> np.uint64(31)


@step
def _hash(bits: NDArray[np.uint64], used: Ints, row: int) -> np.uint64:
    state = np.uint64(0)
    for feature in used:
        state = mix(state ^ bits[row, np.uint64(feature)])
    return state


@step
def _same(bits: NDArray[np.uint64], row: int, other: int) -> bool:
    same = True
    for feature in range(bits.shape[1]):
        same &= bits[row, feature] == bits[other, feature]
    return same


@kernel
def _find_distinct(
    bits: NDArray[np.uint64], used: Ints, offsets: Ints, slots: Ints
) -> tuple[Ints, NDArray[np.uint64], Ints]:
    first_rows = np.empty(len(bits), np.int64)
    hashes = np.empty(len(bits), np.uint64)
    found_as = np.empty(len(bits), np.int64)
    found = 0
    for group in range(len(offsets) - 1):
        size = 1
        while size < 2 * (offsets[group + 1] - offsets[group]):
            size *= 2
        for slot in range(min(size, len(slots))):
            slots[slot] = -1
        for row in range(offsets[group], offsets[group + 1]):
            key = _hash(bits, used, row)
            slot = np.int64(key) & (size - 1)  # type: ignore[assignment]
            while slots[slot] >= 0 and not (
                hashes[slots[slot]] == key and _same(bits, row, first_rows[slots[slot]])
            ):
                slot = (slot + 1) & (size - 1)
            if slots[slot] < 0:
                slots[slot], first_rows[found], hashes[found] = found, row, key
                found += 1
            found_as[row] = slots[slot]
    return first_rows[:found], hashes[:found], found_as
