import re

import numpy as np
import polars as pl
import pytest
from scipy.stats import multivariate_normal

import polars_outliers as po
from polars_outliers.detectors.conditional import em, fitting, mixture
from polars_outliers.runtime.groups import Groups
from tests.support.scenes import flagged, table
from tests.support.surfaces import refused

VARIANTS = pytest.mark.parametrize("variant", ["full", "direct", "split"])


def sales():
    """Row 0 is a coffee at a laptop's price. Boats are rare, dear and consistent."""
    random = np.random.default_rng(0)
    prices = {"coffee": (4.5, 2000), "tea": (3, 800), "laptop": (900, 500), "boat": (50_000, 8)}
    amount = np.concatenate(
        [price * random.lognormal(0, 0.2, rows) for price, rows in prices.values()]
    )
    amount[0] = 900
    category = np.repeat(list(prices), [rows for _, rows in prices.values()])
    return pl.DataFrame(
        {
            "amount": amount.round(2),
            "category": category,
            "hour": random.integers(8, 20, len(amount)),
        }
    )


@VARIANTS
def test_a_900_dollar_coffee_is_flagged_and_boats_are_not(surface, variant):
    result = surface("conditional", sales(), "amount", given=["category", "hour"], variant=variant)
    assert flagged(result.filter(pl.col("amount") > 10)) == [0]
    assert re.fullmatch(
        r"amount 900, expected about 4\.\d+ given category=coffee, hour=\d+",
        result["outlier_reason"][0],
    )


def test_a_wild_amount_stands_out_where_amounts_are_very_skewed(surface):
    frame = sales().with_columns(
        pl.col("amount") * np.random.default_rng(1).lognormal(0, 0.8, 3308)
    )
    assert 0 in flagged(surface("conditional", frame, "amount", given="category"))


def test_clean_counts_are_left_alone(surface):
    random = np.random.default_rng(0)
    frame = table(np.column_stack((random.poisson(3, 5000), random.random(5000))))
    assert surface("conditional", frame, given="x1")["is_outlier"].mean() <= 0.003


def test_integer_codes_as_categories(surface):
    coded = sales().with_columns(
        pl.col("category").replace_strict(["coffee", "tea", "laptop", "boat"], [7, 900, 8, 3])
    )
    result = surface("conditional", coded.drop("hour"), given="category", categorical="category")
    assert flagged(result) == [0]
    assert result["outlier_reason"][0].endswith("given category=7")


@VARIANTS
def test_a_curved_numeric_context(surface, variant):
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, 4000)
    y = np.sin(x) + random.normal(0, 0.05, 4000)
    x[0], y[0] = 1.6, -1
    found = flagged(
        surface("conditional", table(np.column_stack((x, y))), "x1", given="x0", variant=variant)
    )
    assert found[0] == 0
    assert len(found) <= 12


def test_a_ring_of_outliers_claims_no_component(surface):
    frame = sales().with_columns(
        amount=pl.when(pl.int_range(pl.len()) < 40).then(900).otherwise("amount")
    )
    assert flagged(surface("conditional", frame, "amount", given="category")) == list(range(40))


@VARIANTS
def test_singular_and_heavy_tailed_data(surface, variant):
    x = np.random.default_rng(0).standard_cauchy(1000)
    frame = table(np.column_stack((x, x, 2 * x, np.ones(1000), x**3)))
    result = surface("conditional", frame, given=["x0", "x1", "x3"], variant=variant)
    assert result["outlier_score"].is_finite().all(ignore_nulls=False)


def test_a_model_spares_an_unseen_category_and_copes_with_missing_context():
    model = po.fit(sales(), "conditional", "amount", given=["category", "hour"])
    today = pl.DataFrame(
        {"amount": [900.0, 900, 4], "category": ["sofa", "coffee", None], "hour": [9, None, 9]}
    )
    assert flagged(po.score(today, model)) == [1]


@VARIANTS
def test_em_steps_raise_the_likelihood(variant, monkeypatch):
    """Every E-step is measured, a step that `run_em` would reject included."""
    runs, expectation = [], em.e_step

    def measured(*arguments):
        sums, likelihood = expectation(*arguments)
        runs[-1].append(likelihood.item())
        return sums, likelihood

    monkeypatch.setattr(em, "e_step", measured)
    monkeypatch.setattr(fitting, "run_em", lambda *given: (runs.append([]), em.run_em(*given))[1])
    x = np.random.default_rng(0).uniform(0, 6, (3000, 2))
    po.conditional(
        table(np.column_stack((x, np.sin(x).sum(axis=1)))), given=["x0", "x1"], variant=variant
    )
    gains = np.diff(runs[0]) / len(x)
    assert len(gains) >= 4
    assert gains.sum() > 0.1
    assert gains.min() > -0.005  # the priors make a step approximate


def test_one_components_likelihood_is_a_gaussians():
    random = np.random.default_rng(0)
    z = random.normal(size=(20_000, 3)) @ random.normal(size=(3, 3)) * 10
    rows = mixture.Rows(z, np.empty((len(z), 0), int), judged=1, regress=True)
    sample = em.Sample(rows, Groups.of_sizes([len(z)]), np.ones(len(z)), np.zeros((1, 1)))
    one = Groups.of_sizes([1])
    sums = em.nearest_seeds(sample, one, np.zeros(1, int), np.ones(2))
    (likelihood,) = em.e_step(mixture.Mixtures(sums, one), sample, np.ones(1, bool))[1]
    assert likelihood == pytest.approx(
        multivariate_normal(z.mean(axis=0), np.cov(z.T)).logpdf(z).sum(), rel=1e-4
    )


def test_errors(surface):
    with refused("needs the context"):
        surface("conditional", sales(), "amount", given=None)
    with refused("past the limit of 100"):
        surface("conditional", table(np.zeros((1, 101))), given="x0")


def test_an_expected_time_of_day_stays_within_the_day():
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    clock = pl.Series(3.6e12 * (5 + x + random.normal(0, 0.1, 300))).cast(pl.Int64).cast(pl.Time)
    model = po.fit(
        pl.DataFrame({"x": x, "at": clock}), "conditional", "at", given="x", components=1
    )
    result = po.score(pl.DataFrame({"x": [-50.0], "at": clock[:1]}), model)
    assert "expected about 00:00:00 " in result["outlier_reason"][0]
