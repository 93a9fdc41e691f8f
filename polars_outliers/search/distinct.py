"""Collapse copies of a row, so that they cost nothing and never fill a neighbourhood."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.runtime.threads import run_ranges

_VALUES_PER_TASK = 300_000  # about a millisecond of work


class Distinct(NamedTuple):
    """Distinct points, in an order that depends on their values and not on the input's order."""

    points: Floats
    groups: Groups
    copies: Ints
    point_of_row: Ints


def collapse(rows: Floats, groups: Groups, any_order: bool = False) -> Distinct:
    """Find the distinct rows of each group. Rows are copies when their bits are equal.

    With `any_order`, rows that have no copies stay as they are.
    """
    bits, hashes = rows.view(np.uint64), np.empty(len(rows), np.uint64)
    chunk = 1 + _VALUES_PER_TASK // rows.shape[1]
    # Leaving out columns of zeros means that a constant column does not change the order.
    used = np.flatnonzero(np.any(run_ranges(_any_bits, len(rows), chunk, bits), axis=0))
    run_ranges(_hash_rows, len(rows), chunk, bits, used, hashes)
    # Sorting keys that end in their row number is four times as fast as an argsort.
    row_bits = np.uint64(len(hashes).bit_length())
    keys = groups.sort(hashes >> row_bits << row_bits | np.arange(len(hashes), dtype=np.uint64))
    order, has_copies = _settle_ties(keys, row_bits, hashes, groups.offsets)
    if any_order and not has_copies:
        return Distinct(rows, groups, np.ones(len(rows), np.int64), np.arange(len(rows)))
    first_rows, point_of_row = _number_runs(bits, hashes, order, groups.offsets)
    points = np.empty((len(first_rows), rows.shape[1]))

    def gather(start: int, stop: int) -> None:
        rows.take(first_rows[start:stop], axis=0, out=points[start:stop], mode="clip")

    run_ranges(gather, len(points), chunk)
    distinct = Groups(np.searchsorted(groups.ids[first_rows], np.arange(len(groups) + 1)))
    return Distinct(points, distinct, np.bincount(point_of_row), point_of_row)


@kernel
def _settle_ties(
    keys: NDArray[np.uint64], row_bits: np.uint64, hashes: NDArray[np.uint64], offsets: Ints
) -> tuple[Ints, bool]:
    """The rows in order of their whole hash, and whether two in a group have the same."""
    order, has_copies = np.empty(len(keys), np.int64), False
    for group in range(len(offsets) - 1):
        run = offsets[group]
        for end in range(offsets[group], offsets[group + 1]):
            row, place = np.int64(keys[end] ^ keys[end] >> row_bits << row_bits), end
            run = run if keys[end] >> row_bits == keys[run] >> row_bits else end
            while place > run and hashes[order[place - 1]] > hashes[row]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = row
            has_copies |= place > run and hashes[order[place - 1]] == hashes[row]
    return order, has_copies


@kernel
def _any_bits(start: int, stop: int, bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    seen = np.zeros(bits.shape[1], np.uint64)
    for row in range(np.uint64(start), np.uint64(stop)):
        for feature in range(len(seen)):
            seen[feature] |= bits[row, feature]
    return seen


@step
def mix(state: np.uint64) -> np.uint64:
    """Spread every bit over the whole word."""
    for multiplier in (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(31)) * multiplier
    return state ^ state >> np.uint64(31)


@kernel
def _hash_rows(
    start: int, stop: int, bits: NDArray[np.uint64], used: Ints, hashes: NDArray[np.uint64]
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        total = salt = np.uint64(0)
        for feature in used:
            salt += np.uint64(0x9E3779B97F4A7C15)
            total += mix(bits[row, np.uint64(feature)] + salt)
        hashes[row] = total


@kernel
def _number_runs(
    bits: NDArray[np.uint64], hashes: NDArray[np.uint64], order: Ints, offsets: Ints
) -> tuple[Ints, Ints]:
    """With copies adjacent in `order`: a row of each distinct point, and the point of each row."""
    first_rows, point_of_row, found = (
        np.empty(len(order), np.int64),
        np.empty(len(order), np.int64),
        0,
    )
    for group in range(len(offsets) - 1):
        for place in range(offsets[group], offsets[group + 1]):
            row = order[place]
            same = place > offsets[group] and hashes[row] == hashes[order[place - 1]]
            if same:
                for feature in range(bits.shape[1]):
                    same &= bits[row, feature] == bits[first_rows[found - 1], feature]
            if not same:
                first_rows[found] = row
                found += 1
            point_of_row[row] = found - 1
    return first_rows[:found], point_of_row
