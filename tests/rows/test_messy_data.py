"""Scale, missing and infinite values, copies and determinism."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.scenes import assert_same_verdicts, flagged, payments, table
from tests.support.surfaces import eager


def with_gaps(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


@pytest.mark.parametrize(
    ("scale", "factor"), [("robust", 1e-30), ("robust", 2.54), ("robust", 1e200), ("standard", 100)]
)
def test_units_change_nothing(detect, scale, factor):
    frame = payments(601)
    if scale == "standard":  # only the default scale promises to keep ties as they are
        frame = frame.with_columns(pl.col("amount") + np.random.default_rng(0).random(601))
    changed = frame.with_columns(pl.col("amount") * factor)
    assert_same_verdicts(detect(changed, scale=scale), detect(frame, scale=scale), rtol=1e-6)


def test_a_large_offset_changes_nothing(detect):
    frame = payments().with_columns(pl.col("items").replace(3, None))
    moved = frame.with_columns(pl.col("amount") + 1e9, pl.col("items") + 10**17)
    # Only from zero can a wild amount look like a slipped point, which adds to its score.
    assert_same_verdicts(detect(moved)[1:], detect(frame)[1:], rtol=1e-4)
    assert flagged(detect(moved)) == [0]


def test_without_scaling_the_larger_unit_decides(knmod):
    detect = knmod
    values = np.random.default_rng(0).normal(size=(500, 2)) * [1000, 0.001]
    values[0] = [0, 1]
    assert 0 in flagged(detect(table(values)))
    assert 0 not in flagged(detect(table(values), scale="none"))


def test_constant_and_empty_columns_are_harmless(detect, method):
    padded = payments().with_columns(same=7.5, nothing=pl.lit(None, pl.Float64))
    # conditional sizes its mixture by the columns, so only its flags stay exactly the same.
    if method == "conditional":
        assert flagged(detect(padded)) == flagged(detect(payments())) == [0]
    else:
        assert_same_verdicts(detect(padded), detect(payments()))


def test_a_table_of_one_repeated_row_is_judged_normal(detect):
    result = detect(table([[1.5, 2]] * 50))
    assert result["outlier_score"].is_finite().all(ignore_nulls=False)
    assert flagged(result) == []


def test_a_column_that_is_mostly_one_value(detect):
    random = np.random.default_rng(0)
    coupon = np.where(random.random(2000) < 0.1, random.uniform(1, 5, 2000), 0) / 1000
    coupon[0] = 0.4
    found = flagged(detect(table(np.column_stack((coupon, random.normal(size=(2000, 2)))))))
    assert found[0] == 0
    assert len(found) <= 6


def test_a_column_with_several_modes(detect, method):
    values = np.random.default_rng(0).normal(size=(2000, 4))
    values[1000:, 0] += 1000
    values[0] = [9000 if method == "ospca" else 500, 0, 0, 0]  # one ellipse spans both modes
    assert flagged(detect(table(values))) == [0]


def test_null_and_nan_are_the_same(detect):
    frame = table(with_gaps(np.random.default_rng(0).normal(size=(400, 3)), 0.2))
    assert_same_verdicts(detect(frame), detect(frame.fill_nan(None)))


@pytest.mark.parametrize("share", [0.005, 0.3])
def test_an_incomplete_row_is_judged_on_what_it_has(detect, share):
    random = np.random.default_rng(0)
    angle = random.uniform(0, 2 * np.pi, 4000)
    # The medians of a circle are its empty centre.
    circle = np.column_stack((np.cos(angle), np.sin(angle), np.cos(2 * angle)))
    values = with_gaps(circle + random.normal(0, 0.02, circle.shape), share)
    values[0] = [50, np.nan, np.nan]
    result = detect(table(values))
    incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
    assert set(flagged(result)) & set(incomplete) == {0}
    assert result["outlier_reason"][0].startswith("x0 50, ")
    assert ";" not in result["outlier_reason"][0]


def test_an_outlier_does_not_lend_its_value_to_incomplete_rows(detect):
    values = np.random.default_rng(0).normal(size=(400, 2))
    values[0] = [0.5, 1e4]
    values[1:80] = [0.5, np.nan]
    assert flagged(detect(table(values))) == [0]


def test_no_row_needs_to_be_complete(detect):
    values = np.random.default_rng(0).normal(size=(900, 3))
    values[np.arange(900), np.arange(900) % 3] = np.nan
    values[0, 1] = 99
    found = flagged(detect(table(values)))
    assert found[0] == 0
    assert len(found) <= 2


def test_a_row_with_no_features_is_not_judged_and_not_dropped(detect):
    result = detect(pl.concat([payments(), payments().clear(1)]))
    assert result.row(-1)[3:6] == (None, False, "not judged: every feature is missing")
    assert_same_verdicts(result[:-1], detect(payments()))
    assert detect(payments().clear(9))["is_outlier"].to_list() == [False] * 9


def test_an_infinite_row_is_flagged_and_disturbs_no_other(detect):
    infinite = pl.DataFrame({"amount": [np.inf, -np.inf], "items": [2, None], "shop": "east"})
    result = detect(pl.concat([payments(), infinite]))
    assert result[-2:, 3:6].rows() == [(np.inf, True, "amount is infinite")] * 2
    assert_same_verdicts(result[:-2], detect(payments()))


def test_the_largest_floats_are_flagged_with_finite_scores(detect):
    result = detect(table([1.7e308, -1.7e308, *np.linspace(0, 1, 200)]))
    assert flagged(result) == [0, 1]
    assert result["outlier_score"].is_finite().all()


def test_copies_and_rounding_noise_never_make_huge_scores(detect):
    random = np.random.default_rng(0)
    prices = random.choice([0.3, 0.1 + 0.2, 0.99, 1.99, 2.5, 4.99], 5000)
    result = detect(table([*prices, *random.uniform(0, 5, 100)]))
    assert result["outlier_score"].max() < 50
    assert flagged(result) == []


def test_row_order_feature_order_and_chunks_change_nothing(detect):
    frame = payments(3000).with_columns(
        pl.col("items").replace(3, None), size=pl.int_range(3000) % 7, id=pl.int_range(3000)
    )
    options = {"group_by": "shop", "contamination": 0.02}
    expected = detect(frame, ["amount", "items", "size"], **options)
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1).select(frame.columns[::-1])
    chunked = pl.concat(shuffled.iter_slices(170), rechunk=False)
    result = detect(chunked, ["size", "items", "amount"], **options)
    assert_frame_equal(result.sort("id"), expected, check_column_order=False, check_exact=True)


def test_row_order_changes_nothing_among_values_of_extreme_size(method):
    for seed in range(25):
        random = np.random.default_rng(seed)
        values, order = random.normal(size=(22, 4)), random.permutation(22)
        values[:, 1:] *= 10.0 ** random.choice([0, 12, 200], (22, 3), p=[0.86, 0.07, 0.07])
        frame = table(values)
        assert_same_verdicts(eager(method, frame)[order], eager(method, frame[order]))
