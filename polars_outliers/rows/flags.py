"""Where to cut the scores. A row is flagged when its score is above its group's cut."""

import numpy as np

from polars_outliers.detectors.points import Points, sorted_by_weight
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, step

_TRUSTED_SHARE = 2 / 3
_DIFFERENT = 1.0001
_FEW_SCORES, _FEW_SHARE = 3, 0.002


def automatic_cuts(scores: Floats, points: Points) -> Floats:
    ascending, repeated = sorted_by_weight(scores, points.copies, points.groups)
    return _forward_search(ascending, repeated.offsets, points.group_rows)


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


@kernel
def _forward_search(ascending: Floats, offsets: Ints, rows: Ints) -> Floats:
    """Trust the lowest scores, then admit all within their fence until no more come in.

    Outliers never get a say in the fence, even when they are nearly a third of the data.
    """
    cuts = np.empty(len(offsets) - 1)
    for group in range(len(cuts)):
        scores = ascending[offsets[group] : offsets[group + 1]]
        cuts[group] = np.inf
        trusted, admitted = 0, min(len(scores), int(_TRUSTED_SHARE * len(scores)) + 1)
        while admitted > trusted:
            trusted = admitted
            cut, far = _fences(scores, trusted, rows[group])
            while admitted < len(scores):
                left = len(scores) - admitted
                many = left > max(_FEW_SCORES, _FEW_SHARE * len(scores))
                wide = far * (1 + 1.5 * left / len(scores))
                if scores[admitted] > (max(cut, wide) if many else cut):
                    break
                admitted += 1
            cuts[group] = max(cut, scores[admitted - 1])
    return cuts


@step
def _fences(scores: Floats, trusted: int, rows: int) -> tuple[float, float]:
    """The fence for a few scores, and the farther one that it takes to flag many.

    Each extends the upper tail of the trusted scores, which is about straight in logarithms.
    The constants hold clean data under 0.3% flagged; benchmarks/flag_rates.py measures that.
    """
    last = trusted - 1
    median, upper, top = scores[last // 2], scores[int(0.9 * last)], scores[int(0.99 * last)]
    if median == 0:
        return top, top
    # Few different scores (a small table, a lattice, one feature) give shaky quantiles.
    variety = 1
    for place in range(int(0.75 * last) + 1, trusted):
        variety += scores[place] > scores[place - 1] * _DIFFERENT
    least = median * 2.25 * (1 + (2 + 60 / rows) / variety)
    steps = min(2.6 + 0.45 * np.log10(max(len(scores) / 200, 1.0)), 3.3)
    # Where prices repeat, the lower scores spread far more than the tail does. Believe the tail.
    most = top * max((top / upper) ** 2, 8.0)
    tail = top * (top / upper) ** (steps - 1.6)
    near = max(min(upper * (upper / median) ** steps, most), tail, least)
    caution = 1.4 + 8 / variety**2
    far = min(upper * (upper / median) ** (steps + 12 / variety), caution * most)
    return near, max(far, caution * least)
