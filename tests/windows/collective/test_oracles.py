"""The parts of collective detection against SciPy and against slow, obvious code."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.spatial import distance as scipy_distance

from polars_outliers.windows.collective import grid as grid_module
from polars_outliers.windows.collective.codes import number_of
from polars_outliers.windows.collective.distances import KL_SMOOTHING, distances
from polars_outliers.windows.collective.histograms import count_rows
from polars_outliers.windows.collective.options import Collective, Distance
from polars_outliers.windows.collective.plan import make_plan
from trials.tampering import KINDS, busy_shop, measure

BINS = 8
PLACES = np.arange(BINS)


def smoothed_kl(p, q):
    p, q = p + KL_SMOOTHING, q + KL_SMOOTHING
    return (stats.entropy(p, q) + stats.entropy(q, p)) * p.sum()


ORACLES = {
    "hellinger": lambda p, q: scipy_distance.euclidean(np.sqrt(p), np.sqrt(q)) / np.sqrt(2),
    "jensen_shannon": scipy_distance.jensenshannon,
    "kl": smoothed_kl,
    "bhattacharyya": lambda p, q: -np.log(max(np.sqrt(p * q).sum(), 1e-6)),
    "total_variation": lambda p, q: scipy_distance.cityblock(p, q) / 2,
    "wasserstein": lambda p, q: stats.wasserstein_distance(PLACES, PLACES, p, q),
    "ks": lambda p, q: stats.ks_2samp(*(PLACES.repeat((32 * s).astype(int)) for s in (p, q)))[0],
}


@pytest.mark.parametrize("name", get_args(Distance))
def test_distances_with_empty_bins_and_constant_columns(name):
    random = np.random.default_rng(0)
    sparse = random.multinomial(32, random.dirichlet(np.full(BINS, 0.4), 10)) / 32
    shares = np.vstack([sparse, np.eye(BINS)[:2]])
    everyone = np.tile(np.arange(12), (12, 1))
    expected = [[ORACLES[name](p, q) for q in shares] for p in shares]
    np.testing.assert_allclose(distances(shares, shares, everyone, name), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_streamed_histograms_equal_counting_each_window(seed, monkeypatch):
    monkeypatch.setattr(grid_module, "_BATCH_ROWS", 700)
    random = np.random.default_rng(seed)
    keys, days = random.integers(0, 3, 5000), random.integers(0, 4, 5000)
    values = np.round(random.standard_cauchy(5000) * 10.0**keys * 8) / 8
    values[random.random(5000) < 0.1] = random.choice([np.nan, np.inf, 5.0])
    frame = pl.DataFrame({"key": keys, "day": pl.Series(days).cast(pl.Date), "x": values})
    options = Collective("x", group_by="key", time="day", every="1d")
    (histogram,) = count_rows(
        grid_module.Grid(frame, make_plan(frame.schema, options)), True
    ).single
    for key in range(3):
        edges = [
            number_of(int(code))
            for code in histogram.bins.lows[key][histogram.bins.coarse[key] > 0]
        ]
        for day in range(4):
            inside = values[(keys == key) & (days == day)]
            bins = np.where(np.isnan(inside), 0, np.searchsorted(edges, inside, side="right"))
            expected = np.bincount(bins, minlength=histogram.counts.shape[1])
            np.testing.assert_array_equal(histogram.counts[4 * key + day], expected)
        assert histogram.counts[4 * key : 4 * key + 4].sum(axis=0).max() < 0.2 * (keys == key).sum()


@pytest.mark.parametrize("kind", KINDS)
def test_a_fifth_of_a_busy_shops_days_tampered_with(kind):
    assert measure(busy_shop(days=150), kind, 0.2).f1 >= 0.96
