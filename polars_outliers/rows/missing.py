"""Judge an incomplete row on the features that it has.

Its gaps are filled from the rows that resemble it, which keeps it out of empty space. Where it
is flagged all the same, it keeps only the part of its score that its own values account for.
"""

from dataclasses import replace

import numpy as np

from polars_outliers.detectors.points import Points, along_a_line
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.distinct import collapse
from polars_outliers.search.index import Index

# The middle of three donors' values, so that an outlier cannot hand on its own.
_DONORS_PER_GAP = 3
_DONOR_VALUES = 2**15  # tuned on `benchmarks shapes`
_FEWEST_DONORS = 128  # two leaves of the tree
_NUDGE = 1e-4  # of a scaled feature: far above rounding, and far below a real difference


def complete(cases: Points, seed: int) -> tuple[Points, Ints | slice]:
    """Distinct points with no gaps, and the point that stands for each case."""
    if not np.isnan(cases.values).any():
        return cases, slice(None)
    filled = collapse(_fill(cases.values, cases.groups, seed), cases.groups)
    copies = np.bincount(filled.point_of_row, cases.copies).astype(np.int64)
    return replace(
        cases, values=filled.points, groups=filled.groups, copies=copies
    ), filled.point_of_row


def has_gaps(values: Floats) -> Bools:
    """Per row. Scaled values are finite, and `any` is slow along short rows."""
    return np.isnan(np.einsum("ij->i", values))


def _fill(values: Floats, groups: Groups, seed: int) -> Floats:
    """Fill one feature at a time, fullest first, each given the features filled before it."""
    gaps = np.ascontiguousarray(np.isnan(values).T)
    features = values.shape[1]
    # An extra coordinate counts a donor's own gaps, so that complete donors are preferred.
    filled = np.column_stack((values, np.zeros(len(values))))
    line = along_a_line(np.where(gaps.T, 0.0, values), groups, seed)
    # Prices make donors equally near. A nudge settles that, so that rounding does not.
    nudge = np.append(_NUDGE * np.random.default_rng(seed).normal(size=features), 0.0)
    sample_size = max(int(_DONOR_VALUES / features**1.6), _FEWEST_DONORS)
    for feature in np.argsort(gaps.sum(axis=1), kind="stable"):
        incomplete = np.flatnonzero(gaps[feature])
        if not len(incomplete):
            continue
        places = np.flatnonzero(~gaps[feature][line])
        donating = groups.subset(places)
        places = places[
            donating.positions % donating.per_row(1 + donating.sizes // sample_size) == 0
        ]
        filled[incomplete, feature] = 0.0  # stays where no row of the group has the feature
        if len(places):
            recipients = filled.take(incomplete, axis=0)
            recipients += nudge
            recipients[:, feature] = np.nan
            donors = _donor_index(filled[line[places]], groups.subset(places))
            found = donors.query(recipients, groups.subset(incomplete), _DONORS_PER_GAP).points
            middles = middle_values(donors.points[:, feature], found)
            filled[incomplete, feature] = np.where(found[:, 0] >= 0, middles, 0.0)
    return np.ascontiguousarray(filled[:, :features])


def _donor_index(donors: Floats, groups: Groups) -> Index:
    gaps = np.isnan(donors)
    donors[gaps] = 0.0
    donors[:, -1] = np.sqrt(
        gaps.sum(axis=1) + _NUDGE**2 * groups.positions / groups.per_row(groups.sizes)
    )
    return Index(donors, groups)


def middle_values(values: Floats, found: Ints) -> Floats:
    """The median of `values` over each row of neighbours. The nearest stands in for any -1."""
    neighbours = np.where(found < 0, found[:, :1], found) if found.min(initial=0) < 0 else found
    if found.shape[1] == 3:  # sorting so few takes ten times as long
        a, b, c = values.take(neighbours).T
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return np.sort(values[neighbours], axis=1)[:, found.shape[1] // 2]


def own_scores(
    cases: Points, filled: Floats, scores: Floats, kept_scores: Floats, kept: Points, skip: Bools
) -> Floats:
    """Move each incomplete case's score toward that of the nearest kept point not in `skip`.

    It goes all the way if the two differ only in filled features.
    """
    own = kept.index.query(cases.values, cases.groups, 1, skip)
    apart = kept.index.query(filled, cases.groups, 1, skip).distances[:, 0]
    share = np.divide(own.distances[:, 0], apart, out=np.ones(len(apart)), where=apart > 0)
    return (1 - share) * kept_scores[kept.index.order[own.points[:, 0]]] + share * scores
