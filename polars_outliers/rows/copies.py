"""Collapse the copies of a row for a detector that takes its points in any order.

Most tables have few copies. A table of bits finds the rows that may be one, with no sort.
"""

import numpy as np
from numpy.typing import NDArray

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search.distinct import Distinct, collapse, mix

_BITS_PER_ROW = 16  # at least, so that under 1 in 16 rows shares its bit by chance
_VALUES_PER_TASK = 1_000_000  # about a millisecond of work
_MOST_SUSPECTS = 0.25  # of the rows: with more, sorting them all is as fast


def collapse_in_order(rows: Floats, groups: Groups) -> Distinct:
    """The distinct rows of each group. If copies are few, the rows keep their order."""
    size, places = 1 << (_BITS_PER_ROW * len(rows) + 64).bit_length(), np.empty(len(rows), np.int64)
    chunk = 1 + _VALUES_PER_TASK // rows.shape[1]
    run_ranges(_place_rows, len(rows), chunk, rows.view(np.uint64), size, places)
    suspects = _sharing(places, np.zeros((size // 64, 2), np.int64))
    if len(suspects) > _MOST_SUSPECTS * len(rows):
        return collapse(rows, groups, any_order=True)
    if len(suspects):
        found = collapse(rows.take(suspects, axis=0), groups.subset(suspects), any_order=True)
        if len(found.points) < len(suspects):
            return _without_copies(rows, groups, suspects, found)
    return Distinct(rows, groups, np.ones(len(rows), np.int64), np.arange(len(rows)))


def _without_copies(rows: Floats, groups: Groups, suspects: Ints, found: Distinct) -> Distinct:
    originals, is_kept = np.empty(len(found.points), np.int64), np.ones(len(rows), bool)
    originals[found.point_of_row] = suspects
    is_kept[suspects], is_kept[originals] = False, True
    kept, point_of_row = np.flatnonzero(is_kept), np.empty(len(rows), np.int64)
    point_of_row[kept] = np.arange(len(kept))
    point_of_row[suspects] = point_of_row[originals[found.point_of_row]]
    copies = np.ones(len(kept), np.int64)
    copies[point_of_row[originals]] = found.copies
    return Distinct(rows.take(kept, axis=0), groups.subset(kept), copies, point_of_row)


@kernel
def _place_rows(start: int, stop: int, bits: NDArray[np.uint64], size: int, places: Ints) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        total = np.uint64(0)
        for feature in range(np.uint64(bits.shape[1])):
            total = (total << np.uint64(23) | total >> np.uint64(41)) + bits[row, feature]
        places[row] = mix(total) & np.uint64(size - 1)


@kernel
def _sharing(places: Ints, words: Ints) -> Ints:
    """The rows whose place another has too. `words` is (word, seen once or seen again)."""
    for place in places:
        word, bit = np.uint64(place >> 6), 1 << (place & 63)
        words[word, 1] |= words[word, 0] & bit
        words[word, 0] |= bit
    rows, count = np.empty(len(places), np.int64), 0
    for row in range(len(places)):
        rows[np.uint64(count)] = row
        count += words[np.uint64(places[row] >> 6), 1] >> (places[row] & 63) & 1
    return rows[:count]
