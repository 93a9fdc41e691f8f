"""Where to cut the scores. A row is flagged when its score is above its group's cut."""

import numpy as np

from polars_outliers.detectors.fences import TailPrior, fences
from polars_outliers.detectors.points import Points, sorted_by_weight
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups

_TRUSTED_SHARE = 2 / 3  # so outliers hide each other only as they near a third of the rows
# Tuned on `benchmarks flag_rates`, against the misses of `benchmarks cell_errors`.
_SHARE, _CHANCE, _USUAL_EXPONENT, _PRIOR_SCORES = 0.09, 1.2e-4, 0.16, 14.0
_MOST_EXPONENT = 0.6  # or one step in the scores of repeated prices would pass for a tail
# Gaps between neighbours vary more in few dimensions: the bounds gain this over their count.
_OF_ONE_DIMENSION = 0.22


def automatic_cuts(scores: Floats, points: Points, lightest_tail: float) -> Floats:
    ascending, repeated = sorted_by_weight(scores, points.copies, points.groups)
    trusted = (_TRUSTED_SHARE * repeated.sizes).astype(np.int64) + 1
    of_dimensions = _OF_ONE_DIMENSION / points.values.shape[1]
    least = lightest_tail + of_dimensions
    prior = TailPrior(
        _SHARE, _CHANCE, _USUAL_EXPONENT, _PRIOR_SCORES, least, _MOST_EXPONENT + 2 * of_dimensions
    )
    return fences(ascending, repeated.offsets, trusted, np.zeros_like(trusted), prior)


def cuts_for_share(scores: Floats, copies: Ints, groups: Groups, share: float) -> Floats:
    """The cut that flags as near to `share` of each group's rows as equal scores allow."""
    rows = groups.sum(copies)
    order = groups.argsort(scores)
    ascending = scores[order]
    rows_above = groups.per_row(np.cumsum(rows)) - np.cumsum(copies[order])
    last_of_tie = (rows_above == 0) | (ascending != np.roll(ascending, -1))
    miss = np.where(last_of_tie, np.abs(rows_above - groups.per_row(share * rows)), np.inf)
    best = miss == groups.per_row(groups.quantile(groups.sort(miss), 0.0))
    cuts = np.zeros(len(groups))
    np.maximum.at(cuts, groups.ids[best], ascending[best])
    return cuts
