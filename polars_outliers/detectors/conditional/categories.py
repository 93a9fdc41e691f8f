"""Each category's own level and spread, so that one of eight rows needs no component of its own."""

import numpy as np

from polars_outliers.detectors.conditional.mixture import SLOTS
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups, order_by_group

_FEWEST_ROWS = 3
_PRIOR_ROWS = 6.0


def fit_categories(y: Floats, codes: Ints, copies: Ints) -> Floats:
    """A row per category of one column: its code, slot, level and spread. Code -1 is any other."""
    known, category = np.unique(codes, return_inverse=True)
    repeats = np.minimum(copies, 1 + copies * 200_000 // copies.sum())
    y, category = np.repeat(y, repeats, axis=0), np.repeat(category, repeats)
    members, y = Groups.of_sizes(np.bincount(category)), y[order_by_group(category, len(known))]
    usual = members.sizes >= _FEWEST_ROWS
    levels, spreads = np.empty((2, len(known) + 1, y.shape[1]))
    for place, column in enumerate(y.T):
        level = members.quantile(members.sort(column), 0.5)
        sizes = np.abs(column - members.per_row(level))
        ascending = members.sort(sizes)
        spread = np.maximum(
            members.quantile(ascending, 0.5) / 0.67, members.quantile(ascending, 0.8) / 1.5
        )
        varies = usual & (spread > 0)
        typical = (
            np.median(spread[varies])
            if varies.any()
            else max(np.sqrt(np.mean(np.minimum(sizes, 10) ** 2)), 0.01)
        )
        # A few rows understate a spread, and a level far from the rest usually has a wide one.
        prior = np.maximum(typical, 0.05 * np.abs(level - np.median(column)))
        spread = (members.sizes * spread + _PRIOR_ROWS * prior) / (members.sizes + _PRIOR_ROWS)
        spread = np.where(varies, spread, np.maximum(spread, typical)) * (1 + 3 / members.sizes)
        # A category with too few rows may be like any other.
        widest = np.max(np.abs(level - np.median(column))[usual] + spread[usual], initial=1.0)
        levels[:, place] = np.append(np.median(column), np.where(usual, level, np.median(column)))
        spreads[:, place] = np.append(widest, np.where(usual, spread, widest))
    slots = np.minimum(np.argsort(np.argsort(-members.sizes, kind="stable")), SLOTS - 1)
    return np.column_stack((np.append(-1, known), np.append(SLOTS - 1, slots), levels, spreads))


def look_up(table: Floats, codes: Ints) -> tuple[Ints, Floats, Floats]:
    """Each row's slot, level and spread."""
    places = np.minimum(np.searchsorted(table[:, 0], codes), len(table) - 1)
    rows = table[np.where(table[places, 0] == codes, places, 0)]
    levels, spreads = np.hsplit(rows[:, 2:], 2)
    return rows[:, 1].astype(np.int64), levels, spreads
