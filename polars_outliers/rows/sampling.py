"""A random sample of rows that follows from their values.

It is the same in any unit and any order of the rows. And a table that gains or loses a few rows
nearly always keeps it, so that a model chosen on it, and its flags, stay as they were.
"""

import numpy as np

from polars_outliers.rows.features import Category, Feature
from polars_outliers.rows.table import Members, Table
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups, owners
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.keyed import combine
from polars_outliers.runtime.threads import run_tasks

_SAMPLE_ROWS, _ROWS_PER_ROOT = 4096, 12  # a key with 10 rows to a value then has 600 pairs or more
_MOST_NUMBERS = 4  # losing the least or the greatest value of any of them changes the sample
_GRID = 2.0**16  # coarse enough that rounding seldom moves a value to another cell
_CASE_BITS = 26


def sample_sizes(groups: Groups) -> Ints:
    """The most rows on which each group's contexts are chosen."""
    return np.maximum(_SAMPLE_ROWS, _ROWS_PER_ROOT * np.sqrt(groups.sizes).astype(np.int64))


def random_sample(table: Table, most: Ints) -> Members:
    """Places among the usable rows, each group's in a random order."""
    groups, keys = table.usable.groups, _keys(table)
    # Rows with one key take turns, in the order of their cases.
    keys = (keys >> _CASE_BITS << _CASE_BITS) + table.case_of_row % 2**_CASE_BITS
    order = groups.argsort(keys)
    keys = keys[order] >> _CASE_BITS
    turns = _turns(keys, groups.offsets)
    draws = combine(combine(combine(keys, turns), turns), turns)

    shares = np.minimum(1.1 * most / np.maximum(groups.sizes, 1), 2.0)  # spares sorting the rest
    likely = np.flatnonzero(draws < groups.per_row((2 * shares - 1) * 2.0**63))
    drawn = groups.subset(likely)
    first = drawn.positions < drawn.per_row(most)
    return Members(order[likely[drawn.argsort(draws[likely])]], drawn).where(first)


def _keys(table: Table) -> Ints:
    rows, groups = table.usable
    others = [one for one in table.features if one.role != "time" and not isinstance(one, Category)]
    used = others[:: 1 + (len(others) - 1) // _MOST_NUMBERS or 1]
    used += [one for one in table.features if one not in others]

    def codes(feature: Feature) -> Ints:
        values = feature.numbers[table.index_of(table.usable)]
        if not isinstance(feature, Category):
            return _places(values, groups)
        names = np.append(feature.coding.levels.hash().to_numpy().view(np.int64), 0)
        return names[np.fmax(values, -1).astype(np.int32)]

    keys = np.full(len(rows), table.detector.seed % 2**63)
    for start in range(0, len(used), 2):  # a few at a time, to spare memory
        for part in run_tasks(codes, ((one,) for one in used[start : start + 2])):
            keys = combine(keys, part)
    return combine(keys, keys)


def _places(values: Floats, groups: Groups) -> Ints:
    """The logit of each value's place in its group's range, which one wild value does not blur."""
    low, high = (end.reduceat(values, groups.starts)[owners(groups)] for end in (np.fmin, np.fmax))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        logits = values - low
        np.log(np.divide(logits, high - values, out=logits), out=logits)
    np.fmin(np.clip(logits, -99, 99, out=logits), 100, out=logits)
    logits *= _GRID
    logits += 100 * _GRID + 0.618
    return logits.astype(np.int64)


@kernel
def _turns(keys: Ints, offsets: Ints) -> Ints:
    """How many rows of its run come before each."""
    turns = np.zeros(len(keys), np.int64)
    for group in range(len(offsets) - 1):
        for row in range(offsets[group] + 1, offsets[group + 1]):
            turns[row] = turns[row - 1] + 1 if keys[row] == keys[row - 1] else 0
    return turns
