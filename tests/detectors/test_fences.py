import numpy as np
import pytest

from polars_outliers.detectors.fences import TailPrior, fences

PRIOR = TailPrior(
    share=0.1, chance=1e-3, usual_exponent=0.3, weight=10.0, least_exponent=0.1, most_exponent=0.9
)


def slow_fence(scores, prior):
    trusted = sorted(scores)[: 2 * len(scores) // 3 + 1]
    while True:
        count = len(trusted)
        size = min(max(int(prior.share * count), min(10, count // 4)), count - 1)
        start, tail = trusted[-size - 1], trusted[count - size :]
        censored = size // 10
        logs = [np.log(min(score, trusted[-censored - 1]) / start) for score in tail]
        excess = sum(logs) + prior.weight * prior.usual_exponent
        odds = (size + 1) / count / prior.chance
        reach = excess * (odds ** (1 / (size - censored + prior.weight)) - 1)
        factor = np.clip(np.exp(reach), odds**prior.least_exponent, odds**prior.most_exponent)
        fence = max(start * factor, trusted[-1])
        within = sorted(score for score in scores if score <= fence)
        if len(within) == count:
            return fence
        trusted = within


def fence_of_each(groups, prior=PRIOR):
    sizes = np.array([len(scores) for scores in groups])
    ascending, offsets = np.concatenate([np.sort(one) for one in groups]), np.r_[0, sizes.cumsum()]
    return fences(ascending, offsets, 2 * sizes // 3 + 1, 0 * sizes, prior)


@pytest.mark.parametrize("seed", range(5))
def test_the_fences_equal_a_plain_forward_search(seed):
    random = np.random.default_rng(seed)
    groups = [
        random.lognormal(0, random.uniform(0.1, 2), n).round(2) + 0.01 for n in (5, 9, 60, 900)
    ]
    groups[-1][:40] *= 1000
    assert fence_of_each(groups) == pytest.approx([slow_fence(one, PRIOR) for one in groups])


@pytest.mark.parametrize("exponent", [0.2, 0.3, 0.6])
def test_a_pareto_tail_passes_its_fence_about_as_often_as_stated(exponent):
    groups = np.random.default_rng(1).random((100, 3000)) ** -exponent
    assert 0.5 < (groups > fence_of_each(groups)[:, None]).mean() / PRIOR.chance < 2


@pytest.mark.parametrize("share", [0.001, 0.02, 0.1, 0.3])
def test_outliers_do_not_move_the_fence(share):
    clean = np.random.default_rng(2).lognormal(0, 0.3, 5000)
    wild = np.geomspace(100, 10_000, int(share / (1 - share) * len(clean)))
    assert fence_of_each([np.r_[clean, wild]]) == pytest.approx(fence_of_each([clean]))
