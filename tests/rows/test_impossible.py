"""What every row method shares: impossible values, true reasons, `top` and the log scale."""

import numpy as np
import polars as pl
import pytest

import polars_outliers as po
from tests.support.scenes import assert_same_verdicts, flagged, payments, table
from tests.support.surfaces import eager, refused
from trials.scenes import CLEAN, clean_share


def readings(rows=900):
    return np.random.default_rng(0).normal(100, 10, (rows, 2))


@pytest.mark.parametrize(("value", "count"), [(-999, 5), (0, 90), (123_456, 299)])
def test_a_block_of_one_far_value_is_flagged_and_disturbs_no_other_row(detect, value, count):
    values = readings()
    values[:count, 1] = value
    result = detect(table(values))
    assert flagged(result) == list(range(count))
    assert result["outlier_reason"][0].startswith(f"x1 {value}, expected about ")
    assert_same_verdicts(result[count:], detect(table(values[count:])))


def test_a_wrong_sign_is_flagged_but_regular_refunds_are_not(detect):
    values = np.random.default_rng(0).lognormal(2, 1, (2000, 2))
    values[:3, 0] *= -1
    result = detect(table(values))
    assert result["outlier_reason"][:3].str.starts_with("x0 -").all()
    values[:200, 0] = -np.abs(values[:200, 0])
    assert detect(table(values))["is_outlier"].sum() < 10


def test_a_lone_value_in_a_constant_column(detect):
    values = readings(30)
    values[:, 0], values[4, 0] = 0.19, 19
    assert flagged(detect(table(values))) == [4]


def test_a_model_knows_what_is_impossible(method):
    options = {"features": "x0", "given": "x1"} if method == "conditional" else {}
    model = po.fit(table(np.random.default_rng(0).lognormal(2, 1, (2000, 2))), method, **options)
    assert flagged(po.score(table([[7, 7], [-7, 7]]), model)) == [1]


def test_the_expected_value_comes_from_rows_alike_in_the_other_features(surface):
    size = np.random.default_rng(0).uniform(1, 10, 3000)
    values = np.column_stack((size, 2 * size, 3 * size)) + np.random.default_rng(1).normal(
        0, 0.02, (3000, 3)
    )
    values[0] = 2, 4, 28
    for method in ("knmod", "lof", "ospca", "detect"):
        blamed, expected = surface(method, table(values))["outlier_reason"][0].split(
            ", expected about "
        )
        assert (blamed, float(expected.split()[0])) == ("x2 28", pytest.approx(6, abs=0.3))


def test_top_compares_groups_on_their_own_scales(detect):
    values = readings()
    values[450:] *= 1000
    values[[0, 1, 450], 0] = 400, 200, 300_000
    frame = table(values).with_columns(shop=pl.row_index() // 450)
    assert flagged(detect(frame, ["x0", "x1"], group_by="shop", top=2)) == [0, 450]
    result = detect(frame, ["x0", "x1"], group_by="shop", top=25)
    assert result["is_outlier"].sum() == result["outlier_reason"].count() == 25
    with refused("top, threshold and contamination"):
        detect(frame, top=2, threshold=3.0)


def test_the_log_scale_finds_an_amount_that_is_too_small(method):
    amounts = np.random.default_rng(0).lognormal(5, 0.6, 2000)
    amounts[7] = 0.3
    result = eager(method, table(amounts), scale="log", top=1)
    assert flagged(result) == [7]


def test_a_model_takes_no_top():
    with refused("takes no top"):
        po.fit(payments(), "knmod", top=3)


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_data_is_left_alone(method, kind):
    assert clean_share(method, kind, 1000, 4, 3) <= 0.005
