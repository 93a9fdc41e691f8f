"""Which columns are used, and the errors for those that cannot be."""

from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_outliers as po
from tests.support.scenes import assert_same_verdicts, flagged, payments, table
from tests.support.surfaces import eager, lazy, refused, sql

IDENTIFIERS = [
    "id",
    "index",
    "order_id",
    "Order_ID",
    "CustomerID",
    "customerId",
    "id_shop",
    "SKUId",
]
MEASURES = ["paid", "PAID", "valid", "price_index", "humidity", "idle"]


def test_default_features():
    frame = pl.DataFrame(dict.fromkeys([*IDENTIFIERS, *MEASURES, "outlier_score_2", "store"], 1))
    frame = frame.with_columns(
        text=pl.lit("a"), flag=True, day=date.min, fee=pl.lit(1, pl.Decimal(9, 2))
    )
    assert po.default_features(frame, group_by="store") == [*MEASURES, "fee"]
    assert po.default_features(frame.lazy()) == [*MEASURES, "fee"]


def test_the_default_features_are_the_ones_used(detect):
    frame = payments().with_columns(
        pl.col("amount").cast(pl.Decimal(10, 2)),
        order_id=pl.int_range(600) ** 3,
        is_fraud=pl.int_range(600) == 5,
    )
    assert_same_verdicts(detect(frame.drop("shop")), detect(payments(), ["amount", "items"]))


def test_one_name_works_like_a_list(detect):
    assert_same_verdicts(
        detect(payments(), "amount", group_by="shop"),
        detect(payments(), ["amount"], group_by=["shop"]),
    )


@pytest.mark.parametrize("run", [eager, lazy])
@pytest.mark.parametrize(
    "features",
    [
        cs.numeric(),
        pl.col("amount", "items"),
        [cs.float(), "items", "amount"],
        cs.exclude("context"),
    ],
)
def test_selectors(run, method, features):
    result = run(method, payments(), features, group_by=cs.string())
    assert_same_verdicts(result, run(method, payments(), group_by="shop"))


@pytest.mark.parametrize(
    ("usual", "strange", "shown"),
    [
        (lambda n: date(2026, 1, 1) + timedelta(n), date(1970, 1, 1), "1970-01-01"),
        (
            lambda n: datetime(2026, 1, 1) + timedelta(n),
            datetime(9999, 1, 1, 8),
            "9999-01-01 08:00:00",
        ),
        (lambda n: time(9, n // 60, n % 60), time(23, 30), "23:30:00"),
        (lambda n: 2**62 + n, 2**62 + 10**5, str(2**62 + 10**5)),
    ],
)
def test_named_times_and_huge_integers(detect, usual, strange, shown):
    result = detect(pl.DataFrame({"when": [strange, *map(usual, range(300))]}), "when")
    assert flagged(result) == [0]
    assert result["outlier_reason"][0].startswith(f"when {shown}, ")


@pytest.mark.parametrize(
    "name",
    ["unit price", 'say "hi"', "it's; DROP", "金額", "a.b", "^a.*$", "*", "{0}", "k", "source"],
)
def test_any_column_name(detect, name):
    frame = payments().rename({"amount": name, "shop": name + " key"})
    for features in ([name, "items"], None):
        result = detect(frame, features, group_by=name + " key")
        assert result.columns[:3] == frame.columns
        assert result["outlier_reason"][0].startswith(f"{name} 912.4")


def test_a_named_duration(con):
    frame = pl.DataFrame(
        {"wait": [timedelta(days=40), *(timedelta(seconds=n) for n in range(300))]}
    )
    # Polars cannot read DuckDB's INTERVAL back, so only the reason is selected.
    reasons = con.sql("SELECT outlier_reason FROM outliers_knmod('frame', 'wait')").pl().to_series()
    assert reasons.equals(po.knmod(frame, "wait")["outlier_reason"])
    assert reasons[0].startswith("wait 40d, ")


def test_a_named_boolean_counts(detect):
    frame = payments().with_columns(refund=pl.int_range(600) % 9 == 0)
    assert not detect(frame, ["amount", "refund"])[:, 4:].equals(detect(frame, "amount")[:, 4:])


def test_a_named_category_is_a_feature_and_a_rare_level_is_no_anomaly(detect):
    shops = pl.when(pl.row_index() % 60 == 7).then(pl.lit("airport")).otherwise("shop")
    frame = payments().with_columns(shop=shops)
    frame[3, "shop"] = "NORTH"
    result = detect(frame, ["amount", "shop"])
    assert flagged(result) == [0, 3]
    assert result["outlier_reason"][3] == "shop 'NORTH', expected 'north' (misspelled)"


def test_a_named_list_column_is_refused(detect):
    with refused("'tags' has type List"):
        detect(payments().with_columns(tags=[1, 2]), ["amount", "tags"])


@pytest.mark.parametrize("run", [eager, lazy, sql])
def test_column_errors(run, method):
    with refused("'amont'.*Did you mean 'amount'.*'items', 'shop'"):
        run(method, payments(), ["amont", "items"])
    with refused("group_by names 'store'"):
        run(method, payments(), group_by="store")
    with refused("no features.*'note'"):
        run(method, payments().select(note=pl.format("a note on {}", pl.row_index())))
    with refused("'is_outlier'.*suffix"):
        run(method, payments().with_columns(is_outlier=False))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "minmax"}, "scale must be one of.*'minmax'"),
        ({"contamination": 5}, "contamination must be a share"),
        ({"threshold": "high"}, "threshold must be a number"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_options(detect, options, message):
    with refused(message):
        detect(payments(), **options)


def test_values_too_large_to_leave_unscaled_are_refused(detect):
    with refused("'x0' has a value beyond 1e\\+100"):
        detect(table([1, 2, 3, 4, 1e200]), scale="none")


def test_too_many_features_are_refused(knmod):
    with refused("past the limit of 4,096"):
        knmod(table(np.zeros((1, 4097))))


def test_a_named_category_gives_the_numbers_their_context(surface):
    random = np.random.default_rng(0)
    level = random.integers(0, 11, 3000)
    amount = 100.0 * (1 + level) + random.normal(0, 3, 3000)
    amount[0], level[0] = 900, 1
    frame = pl.DataFrame({"amount": amount, "kind": [f"k{n}" for n in level]})
    for method in ("knmod", "lof", "detect"):
        assert flagged(surface(method, frame, ["amount", "kind"])) == [0]
