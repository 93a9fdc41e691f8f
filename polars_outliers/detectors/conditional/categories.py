"""Each category's own level and spread, so that one of eight rows needs no component of its own."""

import numpy as np

from polars_outliers.detectors.conditional.mixture import SLOTS
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups, order_by_group

_FEWEST_ROWS = 3  # the fewest whose median withstands one error
_PRIOR_ROWS = 6.0  # tuned on `benchmarks paper_tests`
_MOST_REPEATS = 200_000  # bounds the memory that copies take
_CODE_BITS = 32  # the low half of a 64-bit key


def fit_categories(y: Floats, codes: Ints, copies: Ints, groups: Groups) -> tuple[Ints, Floats]:
    """Ascending keys of (group, code), each with its slot, levels and spreads.

    Every group's first entry is for any code that it has not seen.
    """
    keys, category = np.unique(_keys(groups.ids, codes), return_inverse=True)
    repeats = np.minimum(copies, 1 + copies * _MOST_REPEATS // groups.per_row(groups.sum(copies)))
    repeats = repeats.astype(np.int64)
    y, category = np.repeat(y, repeats, axis=0), np.repeat(category, repeats)
    members, y = Groups.of_sizes(np.bincount(category)), y[order_by_group(category, len(keys))]
    owners = Groups(np.searchsorted(keys >> _CODE_BITS, np.arange(len(groups) + 1)))
    rows, usual = Groups(members.offsets[owners.offsets]), members.sizes >= _FEWEST_ROWS

    def with_others(others: Floats | int, own: Floats) -> Floats:
        return np.insert(own, owners.starts, others)

    def among(keep: Bools, values: Floats, share: float) -> Floats:
        return owners.where(keep).quantile_of(values[keep], share)

    levels, spreads = [], []
    for column in y.T:
        level, middle = members.quantile_of(column, 0.5), rows.quantile_of(column, 0.5)
        sizes = np.abs(column - members.per_row(level))
        ascending = members.sort(sizes)
        spread = np.maximum(
            members.quantile(ascending, 0.5) / 0.67, members.quantile(ascending, 0.8) / 1.5
        )
        varies, apart = usual & (spread > 0), np.abs(level - owners.per_row(middle))
        overall = np.sqrt(rows.sum(np.minimum(sizes, 10) ** 2) / np.maximum(rows.sizes, 1))
        typical = among(varies, spread, 0.5)
        typical = owners.per_row(np.where(np.isnan(typical), np.maximum(overall, 0.01), typical))
        # A few rows understate a spread, and a level far from the rest usually has a wide one.
        prior = np.maximum(typical, 0.05 * apart)
        spread = (members.sizes * spread + _PRIOR_ROWS * prior) / (members.sizes + _PRIOR_ROWS)
        spread = np.where(varies, spread, np.maximum(spread, typical)) * (1 + 3 / members.sizes)
        # A category with too few rows may be like any other.
        widest = np.fmax(among(usual, apart + spread, 1.0), 1.0)
        levels.append(with_others(middle, np.where(usual, level, owners.per_row(middle))))
        spreads.append(with_others(widest, np.where(usual, spread, owners.per_row(widest))))
    slots = np.empty(len(keys))
    slots[np.lexsort((-members.sizes, owners.ids))] = np.minimum(owners.positions, SLOTS - 1)
    table = np.column_stack((with_others(SLOTS - 1, slots), *levels, *spreads))
    return np.insert(keys, owners.starts, _keys(np.arange(len(groups)), -1)), table


def look_up(keys: Ints, table: Floats, codes: Ints, groups: Groups) -> tuple[Ints, Floats, Floats]:
    """Each row's slot, level and spread."""
    wanted = _keys(groups.ids, codes)
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    unseen = np.flatnonzero(keys[places] != wanted)
    places[unseen] = np.searchsorted(keys, _keys(groups.ids[unseen], -1))
    rows = table.take(places, axis=0)
    levels, spreads = np.hsplit(rows[:, 1:], 2)
    return rows[:, 0].astype(np.int64), levels, spreads


def _keys(groups: Ints, codes: Ints | int) -> Ints:
    return (groups << _CODE_BITS) + codes + 1
