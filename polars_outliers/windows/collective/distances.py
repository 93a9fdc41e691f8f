"""Statistical distances between rows of shares, each of which sums to 1.

All are finite, whichever bins are empty. Wasserstein counts a step of one bin as 1.
"""

from typing import get_args

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel, step
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.windows.collective.options import Distance

_HELLINGER, _JENSEN_SHANNON, _KL, _BHATTACHARYYA, _TOTAL_VARIATION, _WASSERSTEIN, _KS = range(7)
KL_SMOOTHING = 1e-3  # added to every share, so that an empty bin stays finite
LEAST_OVERLAP = 1e-6  # keeps disjoint distributions finite
_PAIRS_PER_TASK = 30_000  # about a millisecond of work


def distances(left: Floats, right: Floats, partners: Ints, distance: Distance) -> Floats:
    """From each row of `left` to the rows of `right` in its row of `partners`; infinite for -1."""
    result = np.empty(partners.shape)
    shared = (left, right, partners.astype(np.int64), get_args(Distance).index(distance), result)
    run_ranges(_fill, len(left), 1 + _PAIRS_PER_TASK // partners.shape[1], *shared)
    return result


def divergences(left: Floats, right: Floats, distance: Distance) -> Floats:
    """Row against row, squared where need be so that sampling noise falls as 1 / rows."""
    values = distances(left, right, np.arange(len(left))[:, None], distance)[:, 0]
    return values if distance in ("kl", "bhattacharyya") else values * values


def embed(shares: Floats, distance: Distance) -> Floats:
    """Points whose Euclidean neighbours are, or at least include, those under `distance`."""
    return np.cumsum(shares, axis=1) if distance in ("wasserstein", "ks") else np.sqrt(shares)


def embeds_exactly(distance: Distance) -> bool:
    return distance in ("hellinger", "bhattacharyya")


@kernel
def _fill(
    start: int, stop: int, left: Floats, right: Floats, partners: Ints, kind: int, result: Floats
) -> None:
    for row in range(start, stop):
        for place in range(partners.shape[1]):
            other = partners[row, place]
            result[row, place] = _between(left[row], right[other], kind) if other >= 0 else np.inf


@step
def _between(first: Floats, second: Floats, kind: int) -> float:
    total = carried = 0.0
    if kind in (_HELLINGER, _BHATTACHARYYA):
        for place in range(len(first)):
            total += (np.sqrt(first[place]) - np.sqrt(second[place])) ** 2 / 2
        return np.sqrt(total) if kind == _HELLINGER else -np.log(max(1 - total, LEAST_OVERLAP))
    for place in range(len(first)):
        p, q = first[place], second[place]
        carried += p - q
        if kind == _JENSEN_SHANNON:
            for share in (p, q):
                total += share * np.log(2 * share / (p + q)) / 2 if share > 0 else 0.0
        elif kind == _KL:
            total += (p - q) * np.log((p + KL_SMOOTHING) / (q + KL_SMOOTHING))
        elif kind == _TOTAL_VARIATION:
            total += abs(p - q) / 2
        elif kind == _WASSERSTEIN:
            total += abs(carried)
        else:
            total = max(total, abs(carried))
    return np.sqrt(max(total, 0.0)) if kind == _JENSEN_SHANNON else total
