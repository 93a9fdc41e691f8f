"""The shape of the result, flags, reasons and groups."""

import re
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.scenes import assert_same_verdicts, flagged, payments, table
from tests.support.surfaces import eager, refused


def test_the_input_is_intact_and_the_results_follow_it(detect):
    frame = payments().with_columns(
        day=date(2026, 1, 1),
        moment=datetime(2026, 1, 1, 8),
        fee=Decimal("1.25"),
        tags=["a", "b"],
        nested=pl.struct("shop", "items"),
        small=pl.col("items").cast(pl.UInt8),
    )
    result = detect(frame, ["amount", "items"])
    assert_frame_equal(result[:, : frame.width], frame)
    assert list(result.schema.items())[frame.width :][:3] == [
        ("outlier_score", pl.Float64),
        ("is_outlier", pl.Boolean),
        ("outlier_reason", pl.String),
    ]
    assert result["outlier_score"].is_finite().all(ignore_nulls=False)
    assert result["outlier_score"].arg_max() == 0
    assert flagged(result) == [0]
    assert result["outlier_reason"].is_not_null().to_list() == result["is_outlier"].to_list()


def test_every_surface_gives_the_same_answer(detect, method):
    frame = payments(5000).with_columns(pl.col("items").replace(3, None))
    assert_frame_equal(detect(frame, group_by="shop"), eager(method, frame, group_by="shop"))


def test_a_reason_names_the_driving_column_in_its_units(detect):
    reason = detect(payments())["outlier_reason"][0]
    own, usual = re.match(r"(.*), (?:expected about|expected about) (\S+)", reason).groups()
    assert own == "amount 912.4"
    assert 15 < float(usual) < 32


def test_a_reason_keeps_the_digits_that_differ(detect):
    values = 1e9 + np.random.default_rng(0).normal(0, 0.001, 300)
    values[0] = 1e9 + 0.125
    assert detect(table(values))["outlier_reason"][0].startswith("x0 1000000000.125, ")


def test_suffix_renames_the_results_and_earlier_results_are_not_features(detect):
    first = detect(payments())
    second = detect(first, suffix="_2")
    added = first.columns[3:]
    assert second.columns == first.columns + [f"{name}_2" for name in added]
    assert second["outlier_score_2"].equals(first["outlier_score"])


def test_an_empty_table_gives_the_full_schema(detect):
    for options in ({}, {"group_by": "shop"}):
        result = detect(payments().clear(), **options)
        assert result.is_empty()
        assert result.schema == detect(payments(), **options).schema


def test_contamination_flags_a_share_of_each_group(detect):
    frame = table(np.random.default_rng(0).normal(size=(3000, 3))).with_columns(
        half=pl.int_range(3000) < 1000
    )
    result = detect(frame, contamination=0.01, group_by="half")
    assert result[:1000]["is_outlier"].sum() == pytest.approx(10, abs=1)
    assert result[1000:]["is_outlier"].sum() == pytest.approx(20, abs=1)


@pytest.mark.parametrize("threshold", [-1, 0.9, 1.5, 10**9])
def test_threshold_flags_the_scores_above_it(detect, threshold):
    result = detect(payments(), threshold=threshold)
    assert result["is_outlier"].equals(result["outlier_score"] > threshold)
    assert result["outlier_reason"].is_not_null().equals(result["is_outlier"])


@pytest.mark.parametrize("options", [{}, {"contamination": 0.01}, {"contamination": 0.3}])
def test_equal_scores_get_equal_flags(detect, options):
    frame = table(np.random.default_rng(0).poisson(3, (2000, 2)))
    result = detect(frame, **options).group_by("outlier_score").agg(pl.col("is_outlier").n_unique())
    assert result["is_outlier"].max() == 1


def test_threshold_and_contamination_together_are_refused(detect):
    with refused("threshold and contamination"):
        detect(payments(), threshold=3, contamination=0.01)


def test_each_group_is_judged_alone_and_a_null_key_is_a_group(detect):
    parts = [
        payments(300, seed).with_columns(pl.col("amount") * 10**seed, shop=pl.lit(shop, pl.String))
        for seed, shop in enumerate(["a", None, "c"])
    ]
    together = detect(pl.concat(parts), group_by="shop")
    assert_same_verdicts(together, pl.concat([detect(part) for part in parts]))


def test_several_keys_of_any_type(detect):
    frame = payments(1200).with_columns(
        day=pl.date(2026, 1, 1 + pl.int_range(1200) % 2), code=pl.int_range(1200) // 600
    )
    joined = frame.select("amount", "items", key=pl.format("{} {} {}", "shop", "day", "code"))
    assert_same_verdicts(
        detect(frame, group_by=["shop", "day", "code"]), detect(joined, group_by="key")
    )


def test_a_tiny_group_is_judged_against_all_and_a_tiny_table_says_why_not(detect):
    frame = pl.concat([payments(), payments()[:2].with_columns(shop=pl.lit("kiosk"))])
    result = detect(frame, group_by="shop")
    assert flagged(result[600:]) == [0]
    assert result["outlier_reason"][600].endswith(
        "(against all groups, since its own is too small)"
    )
    assert flagged(detect(pl.DataFrame({"x": [1, 2, 3, 4, 1000]}))) == [4]
    reasons = detect(frame[:2], "amount", group_by="shop")["outlier_reason"]
    assert reasons[0] == "not judged: only 2 rows to compare, and 5 are needed"
