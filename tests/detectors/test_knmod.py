"""What KNMOD finds with its defaults, and what it leaves alone."""

from functools import partial

import numpy as np
import polars as pl
import pytest

import polars_outliers as po
from tests.support.scenes import flagged, payments, table
from tests.support.surfaces import refused
from trials.scenes import CLEAN, clean_share


@pytest.mark.parametrize("tight_rows", [300, 1000, 1700])
def test_local_outliers_beside_a_cluster_100x_tighter_than_its_neighbour(knmod, tight_rows):
    random = np.random.default_rng(tight_rows)
    local = [[0.15, 0], [-0.15, 0.02], [0, 0.15], [0.1, -0.12]]
    tight = random.normal(0, 0.01, (tight_rows, 2))
    loose = random.normal(6, 1, (2000 - tight_rows, 2))
    found = flagged(knmod(table([*local, *tight, *loose])))
    assert found[:4] == [0, 1, 2, 3]
    assert len(found) <= 8


@pytest.mark.parametrize("features", [2, 5])
def test_rings_of_5_and_30_are_each_one_cluster(knmod, features):
    random = np.random.default_rng(0)
    rings = [random.normal(centre, 0.02, (size, features)) for centre, size in ((9, 5), (-8, 30))]
    result = knmod(table(np.vstack([*rings, random.normal(size=(2965, features))])))
    for ring in (result[:5], result[5:35]):
        assert ring["is_outlier"].all()
        assert ring["outlier_cluster"].n_unique() == 1
        assert ring["outlier_cluster_size"].to_list() == [len(ring)] * len(ring)
    assert result[35:]["is_outlier"].sum() <= 3
    normal = result.filter(~pl.col("is_outlier"))
    assert normal["outlier_cluster"].null_count() == len(normal)
    assert normal["outlier_cluster_size"].null_count() == len(normal)


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3, 4, 1000],
        [5] * 9 + [1000],
        [4.99, 9.99, 19.99] * 300 + [500],
        [9.99] * 500 + [10, 500],
    ],
)
def test_one_wild_value_among_few_distinct_ones(knmod, values):
    result = knmod(table(values))
    assert flagged(result) == [len(values) - 1]
    assert result["outlier_cluster_size"][-1] == 1


def test_one_true_among_falses(knmod):
    result = knmod(pl.DataFrame({"refund": [True] + [False] * 300}), "refund")
    assert result["outlier_reason"].drop_nulls().to_list() == ["refund true, expected false"]


def test_a_price_one_cent_from_a_common_one_is_ordinary(knmod):
    result = knmod(table([500, 10.00, *[9.99] * 30, *np.linspace(5, 15, 40)]))
    assert result["outlier_score"].arg_max() == 0
    assert flagged(result) == [0]


def test_stray_values_cannot_outvote_a_few_common_ones(knmod):
    strays = [500, 900, 1500, 2400, 3000, 4100, 5500, 7000, 8200, 9900]
    assert flagged(knmod(table([*strays, *[1, 2, 3, 4, 5] * 400]))) == list(range(10))


def test_a_dense_spot_inside_the_crowd_is_ordinary(knmod):
    random = np.random.default_rng(0)
    spots = [random.normal(centre, 1e-5, (size, 2)) for centre, size in ((0.3, 30), (-0.5, 400))]
    result = knmod(table(np.vstack([*spots, random.normal(size=(2000, 2))])))
    assert not result[:430]["is_outlier"].any()
    assert result["is_outlier"].sum() <= 4


def test_a_large_sparse_population_is_ordinary(knmod):
    random = np.random.default_rng(0)
    coffee, laptops = random.normal(4, 1, (1600, 2)), random.normal(900, 100, (400, 2))
    assert knmod(table(np.vstack([coffee, laptops])))["is_outlier"].sum() <= 4


def test_a_fifth_of_the_rows_scattered_do_not_hide_each_other(knmod):
    random = np.random.default_rng(0)
    result = knmod(table([*random.uniform(-60, 60, (200, 3)), *random.normal(size=(800, 3))]))
    assert result[:200]["is_outlier"].sum() >= 195
    assert not result[200:]["is_outlier"].any()


def test_cluster_size_counts_copies_and_is_capped(knmod):
    frame = table([*[[40, 40]] * 60, *np.random.default_rng(0).normal(size=(1000, 2))])
    knmod = partial(knmod, scale="none")  # under which no value is impossible
    assert not knmod(frame)[:60]["is_outlier"].any()
    assert knmod(frame, max_cluster_size=60)[:60]["outlier_cluster_size"].to_list() == [60] * 60
    assert not knmod(frame, max_cluster_size=10**6)[60:]["is_outlier"].any()


def test_cluster_ids_are_unique_across_groups(knmod):
    twins = pl.concat([payments().with_columns(shop=pl.lit(name)) for name in "abc"])
    result = knmod(twins, group_by="shop").filter("is_outlier")
    assert sorted(result["outlier_cluster"]) == [1, 2, 3]


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize(("rows", "tables"), [(200, 60), (3000, 8), (50_000, 1)])
def test_clean_data_is_left_alone(kind, rows, tables):
    for features in (1, 2, 5):
        assert clean_share("knmod", kind, rows, tables, features) <= 0.005


def test_generated_anomalies_are_found(knmod):
    result = knmod(po.make_transactions(), group_by="merchant")
    assert result.drop_nulls("planted")["is_outlier"].to_list() == [True] * 19
    assert result.filter(planted="ring")["outlier_cluster_size"].to_list() == [12] * 12
    assert result["is_outlier"].sum() <= 25


def test_the_generator_is_seeded():
    assert po.make_transactions(seed=1).equals(po.make_transactions(seed=1))
    assert not po.make_transactions(seed=1).equals(po.make_transactions(seed=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be a whole number of 1 or more, but it is 0"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"k": 5000}, "k is 5,000, past the limit of 1,000"),
        ({"max_cluster_size": 0}, "max_cluster_size must be"),
    ],
)
def test_bad_options(knmod, options, message):
    with refused(message):
        knmod(payments(), **options)
