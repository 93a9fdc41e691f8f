"""Far values, precision and repeated rows, and the reasons that name them."""

import numpy as np
import polars as pl
import pytest

import polars_outliers as po
from polars_outliers.windows.collective.grid import Batch
from polars_outliers.windows.collective.repeats import RowSample
from tests.support.shops import AMOUNT, DAILY, ROW, change, found, on, shops

PRICES = pl.lit(pl.Series([4.99, 9.99, 19.99, 49.99])).gather(ROW % 4)


def last_day(frame, value, folder):
    """The reason from a stored model of the days before."""
    po.fit(frame.filter(~on(55)), "collective", value, **DAILY).save(folder / "model")
    return po.score(frame.filter(on(55)), folder / "model")["outlier_reason"].item()


@pytest.mark.parametrize("far", [1e9, -1e9])
def test_a_few_rows_that_are_far(collective, far):
    frame = change(shops(100, 1), on(20) & (ROW % 20 == 0), amount=far)
    frame = change(frame, ROW == 4000, amount=far)
    flagged = found(collective(frame, "amount", **DAILY))
    assert list(flagged) == [(0, 20)]
    assert flagged[0, 20].startswith(f"amount {far:.0f} in 3 rows or more, usually ")


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64])
def test_a_large_offset_hides_nothing(collective, dtype, tmp_path):
    frame = change(shops(merchants=1), on(55), amount=AMOUNT + 20)
    frame = frame.with_columns((AMOUNT + 1.7e12).cast(dtype))
    assert list(found(collective(frame, "amount", **DAILY))) == [(0, 55)]
    assert "17000000000" in last_day(frame, "amount", tmp_path).replace(",", "")


@pytest.mark.parametrize("amount", [PRICES, 4.99])
def test_a_float32_copy_is_no_change(amount, tmp_path):
    frame = change(
        shops(merchants=1).with_columns(amount=amount), on(55), amount=AMOUNT.cast(pl.Float32)
    )
    assert found(po.collective(frame, "amount", **DAILY)) == {}
    assert last_day(frame, "amount", tmp_path) is None
    assert " 5.49, usually " in last_day(change(frame, on(55), amount=5.49), "amount", tmp_path)


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        (pl.col("kind").replace("wallet", "voucher"), "25% of kind is 'voucher', usually 0%"),
        (
            pl.lit(pl.Series(["card", "cash", "wire"])).gather(ROW % 3),
            "0% of kind is 'wallet', usually 25%",
        ),
    ],
)
def test_a_model_names_the_category_that_came_or_went(changed, reason, tmp_path):
    kinds = pl.lit(pl.Series(["card", "cash", "wire", "wallet"])).gather(ROW % 4)
    frame = change(shops(1000, 1).with_columns(kind=kinds), on(55), kind=changed)
    assert last_day(frame, "kind", tmp_path).startswith(reason)


def test_a_reason_names_one_column_and_the_unseen_value(tmp_path):
    frame = shops(900, 1).with_columns(product=(ROW % 500).cast(pl.String))
    frame = change(frame, on(55) & (ROW % 3 == 0), amount=-1)
    reason = last_day(frame, ["product", "amount"], tmp_path)
    assert reason == "33% of amount at -1, usually 0% in its history"


def test_a_part_of_a_load_that_came_again(collective):
    frame = shops(np.random.default_rng(0).lognormal(6, 0.6, 56), 1)
    frame = pl.concat([frame, frame.filter(on(17), ROW % 4 == 0)])
    assert list(found(collective(frame, "amount", **DAILY))) == [(0, 17)]


@pytest.mark.parametrize("amount", [AMOUNT, AMOUNT.round(1), PRICES])
def test_rows_that_are_alike_by_chance_on_a_busy_day_are_no_repeats(amount):
    frame = shops([300] * 40 + [1500] + [300] * 15, 1).with_columns(amount=amount)
    result = po.collective(frame.cast({"ts": pl.Date}), "amount", **DAILY)
    assert result.filter("is_outlier")["outlier_reason"].str.contains("^1,.* rows, ").to_list() == [
        True
    ]


def test_samples_of_parts_merge_to_that_of_the_whole_and_estimate_its_repeats():
    random = np.random.default_rng(0)
    cells, codes = random.integers(0, 50, 50_000), random.integers(0, 1000, 50_000)

    def sample(rows):
        own = RowSample(50)
        own.add(Batch(None, 0 * codes[rows], None, None, cells[rows]), [codes[rows]])
        return own

    merged = sample(slice(20_000))
    merged.merge(sample(slice(20_000, None)))
    sampled, repeated = merged.counts()
    np.testing.assert_array_equal(sample(slice(None)).counts(), [sampled, repeated])
    copies = np.unique(cells * 1000 + codes, return_counts=True)[1]
    assert repeated.sum() / sampled.sum() == pytest.approx((copies > 1).mean(), abs=0.03)
