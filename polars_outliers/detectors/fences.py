"""Where scores stop being a tail and start being outliers.

The top of the trusted scores is fitted with a Pareto tail (Hill, 1975), and the fence is the score
that this tail passes with a given chance. Scores within the fence join the trusted ones, until no
more do: a forward search (Atkinson and Riani, 2000), in which outliers never have a say.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel

_FEWEST_IN_TAIL = 10
_CENSORED = 0.1  # the top of the tail counts only as "at least this far", so no few scores decide


class TailPrior(NamedTuple):
    """An exponent here is 1 / alpha: the mean logarithm of a score over the tail's start."""

    share: float  # of the scores that are the tail
    chance: float  # of a clean score beyond the fence
    usual_exponent: float
    weight: float  # how many scores the usual exponent counts as
    least_exponent: float
    most_exponent: float


@kernel
def fences(
    ascending: Floats, offsets: Ints, trusted: Ints, unlisted: Ints, prior: TailPrior
) -> Floats:
    """Per group. Its lowest `trusted` scores start the search, and `unlisted` more lie below."""
    found = np.empty(len(trusted))
    for group in range(len(found)):
        scores = ascending[offsets[group] : offsets[group + 1]]
        found[group], count, admitted = np.inf, 0, min(trusted[group], len(scores))
        while admitted > count:
            count = admitted
            total = count + unlisted[group]
            size = min(max(int(prior.share * total), min(_FEWEST_IN_TAIL, total // 4)), count - 1)
            start, censored = scores[count - size - 1], int(_CENSORED * size)
            excess = prior.weight * prior.usual_exponent
            for place in range(count - size, count if start > 0 else 0):
                excess += np.log(scores[min(place, count - 1 - censored)] / start)
            # The quantile of a Lomax distribution, which allows for the error in the exponent.
            seen, odds = size - censored + prior.weight, (size + 1) / total / prior.chance
            reach = max(excess * (odds ** (1 / seen) - 1), prior.least_exponent * np.log(odds))
            reach = min(reach, prior.most_exponent * np.log(odds))
            found[group] = max(start * np.exp(reach), scores[count - 1])
            while admitted < len(scores) and scores[admitted] <= found[group]:
                admitted += 1
    return found
