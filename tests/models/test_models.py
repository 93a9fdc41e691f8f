"""Fitting, scoring, saving and loading, for every method."""

import json
import os
import zipfile
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from polars_outliers.models.migrations import round_to_float32
from polars_outliers.rows.bound import BoundRows
from polars_outliers.windows.collective.codes import Variable, codes_of
from tests.support.project import ROOT
from tests.support.scenes import assert_same_verdicts, flagged, payments, table
from tests.support.shops import AMOUNT, DAILY, change, day, found, on, shops
from tests.support.surfaces import query, refused

FIXTURES = ROOT / "tests" / "models"


def fit(method, frame, **options):
    given = {"given": "items"} if method == "conditional" else {}
    return frame.outliers.fit(method, **given, **options)


@pytest.fixture(params=["eager", "lazy", "expression", "sql"])
def score(request, tmp_path):
    def run(frame, model, **options):
        model.save(path := tmp_path / "it's a.model")
        if request.param == "sql":
            return query("score", frame, str(path), **options)
        if request.param == "lazy":
            return frame.lazy().outliers.score(po.load(path), **options).collect()
        if request.param == "expression" and model.method != "collective":
            scored = pl.col(model.features).outliers.score(model, **options)
            return frame.with_columns(packed=scored).unnest("packed")
        return frame.outliers.score(model, **options)

    return run


@pytest.mark.parametrize("group_by", [None, "shop"])
def test_a_saved_model_scores_tomorrows_rows(score, method, group_by):
    model = fit(method, payments(2000)[1:].lazy(), group_by=group_by)
    today = payments(seed=1)
    result = score(today, model)
    assert_frame_equal(result, po.score(today, model))
    assert (
        result.columns
        == getattr(po, method)(
            today, **{"given": "items"} if method == "conditional" else {}
        ).columns
    )
    assert flagged(result)[0] == 0
    assert len(flagged(result)) <= 4
    assert result["outlier_reason"][0].startswith("amount 912.4, ")


def test_a_row_scores_the_same_alone_among_copies_and_reordered(score, method):
    model, today = fit(method, payments()[1:], group_by="shop"), payments(seed=1)
    expected = score(today, model)
    assert_same_verdicts(score(today[:1], model), expected[:1])
    assert_same_verdicts(score(today[[0] * 2000 + [1]], model)[-2:], expected[:2])
    assert_same_verdicts(score(today.select("shop", "items", "amount"), model), expected)


def test_messy_new_rows(score, method):
    today = pl.DataFrame(
        {
            "amount": [20.0, None, 900, np.inf, 20, 20],
            "items": [None, None, None, 1, 2, 2],
            "shop": ["north"] * 4 + ["west", None],
        }
    )
    model = fit(method, payments()[1:].cast({"shop": pl.Categorical}), group_by="shop")
    result = score(today, model, suffix="_m")
    assert result["is_outlier_m"].to_list() == [False, False, True, True, False, False]
    assert result["outlier_score_m"].is_null().to_list() == [False, True, *[False] * 4]
    strange = score(today.with_columns(amount=900.0), model)["outlier_reason"][4]
    assert strange.endswith("(against all groups, since the model knows too little of its own)")
    assert score(today.clear(), model, suffix="_m").schema == result.schema


def test_a_change_after_a_flat_history_is_flagged(score, method):
    history = pl.DataFrame({"amount": [100.0] * 50, "items": 1})
    assert flagged(
        score(pl.DataFrame({"amount": [100, 1e9], "items": 1}, strict=False), fit(method, history))
    ) == [1]


def test_clusters_group_the_batchs_flagged_rows(score):
    model = po.fit(table(np.random.default_rng(0).normal(size=(1000, 2))), "knmod")
    result = score(table([[30, 30], [30.1, 30], [30, 30.2], [-40, 0], [0, 0]]), model)
    assert result["outlier_cluster_size"].to_list() == [3, 3, 3, 1, None]


def test_times_are_matched_across_units_and_wrong_types_are_refused():
    history = pl.DataFrame({"ts": [day(0) + timedelta(hours=n) for n in range(300)], "key": 1})
    model = po.fit(history.cast({"ts": pl.Datetime("ns")}), "knmod", "ts", group_by="key")
    assert flagged(po.score(history.cast({"ts": pl.Datetime("ms"), "key": pl.Int8}), model)) == []
    assert flagged(po.score(history.with_columns(key=1.5), model)) == []
    with refused("'ts' has type Int64, but had Datetime"):
        po.score(history.with_columns(ts=pl.lit(1, pl.Int64)), model)
    with refused("'key' has type String, but had Int"):
        po.score(history.cast({"key": pl.String}), model)


def test_a_lazy_score_streams(monkeypatch):
    heights, run = [], BoundRows.run
    monkeypatch.setattr(BoundRows, "run", lambda bound, f: heights.append(len(f)) or run(bound, f))
    source = pl.concat([payments(100_000, seed) for seed in range(5)], rechunk=False).lazy()
    assert po.score(source, fit("ospca", payments())).collect(engine="streaming").height == 500_000
    assert max(heights) < 500_000


def test_a_model_holds_no_other_column(method, tmp_path):
    cards = {"card": pl.format("SECRET-{}", pl.row_index()), "card_id": pl.row_index() * 7}
    model = fit(method, payments().with_columns(**cards))
    model.save(tmp_path / "m")
    assert "amount" in model.features
    assert b"SECRET" not in (tmp_path / "m").read_bytes()
    assert b"card" not in (tmp_path / "m").read_bytes()


def test_features_are_listed_as_they_were_named():
    assert po.fit(payments(), "knn", ["items", "amount"]).features == ["items", "amount"]


def test_misuse():
    model = fit("knmod", payments())
    for call, message in [
        (lambda: po.fit(payments(), "lov"), "Did you mean 'lof'"),
        (lambda: po.fit(payments()[:3], "lof"), "nothing to fit"),
        (lambda: po.score(payments().drop("items"), model), "'items'"),
        (lambda: po.score(payments(), model, end="2026-01-01"), "takes no end"),
        (lambda: po.score(payments(), 7), "model must be"),
        (lambda: model.update(payments()), "Only ospca and conditional"),
        (lambda: po.fit(shops(), "collective", "amount", against="peers", **DAILY), "peers"),
    ]:
        with refused(message):
            call()


def test_bad_files(tmp_path):
    fit("knmod", payments()).save(path := tmp_path / "m")
    whole = path.read_bytes()
    damaged = whole[:5000] + bytes(100) + whole[5100:]
    for content in (b"", whole[: len(whole) // 2], damaged, b"amount,items\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(po.ModelError, match="not a polars-outliers model, or is truncated"):
            po.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "model.json", json.dumps({"format": "polars-outliers model", "version": 99})
        )
    with pytest.raises(po.ModelError, match=r"version 99.*Upgrade"):
        po.load(path)
    with pytest.raises(po.ModelError, match="No such file"):
        po.load(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    fit("knmod", payments()).save(path := tmp_path / "m")
    before = path.read_bytes()

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(po.ModelError, match="No space"):
        fit("lof", payments()).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_models_of_format_1_still_give_their_scores(method):
    """The files are never rewritten: they stand for what users have stored."""
    expected = pl.read_csv(FIXTURES / "1" / "expected.csv")
    result = po.score(
        expected.select("amount", "items", "shop"), FIXTURES / "1" / f"{method}.model"
    )
    np.testing.assert_allclose(result["outlier_score"], expected[method], rtol=1e-5)


def test_a_collective_model_of_format_1_still_flags_a_rescaled_day():
    today = change(shops(100, 2, 21), on(1), amount=AMOUNT * 5)
    assert list(found(po.score(today, FIXTURES / "1" / "collective.model"))) == [(0, 1)]


def test_a_collective_model_of_format_1_still_knows_its_counts():
    rows = shops(100, 2, 21)
    today = pl.concat([rows.filter(~on(4)), *[rows.filter(on(2))] * 2])
    assert list(found(po.score(today, FIXTURES / "1" / "collective.model"))) == [(0, 2), (0, 4)]


def test_list_prices_stay_in_their_bins_of_format_1():
    prices = np.arange(1, 20_000) / 100
    old = (1 << 41) + ((prices.view(np.int64) + (1 << 21)) >> 22)[None]
    bins = dict.fromkeys(("lows", "highs", "modes", "coarse"), old) | {"shifts": np.zeros(1, int)}
    round_to_float32(bins)
    for copy in (prices, prices.astype(np.float32)):
        codes = codes_of(pl.Series(copy), Variable("price", 0, "number"))
        assert ((bins["lows"] <= codes) & (codes <= bins["highs"])).all()


@pytest.fixture
def past_and_week():
    rows = shops(days=63)
    past = pl.col("ts") < day(56)
    week = change(rows.filter(~past), on(58), amount=AMOUNT * 2)
    return po.fit(rows.filter(past), "collective", "amount", **DAILY), week


def test_a_window_scores_the_same_alone_and_in_a_batch(score, past_and_week):
    model, week = past_and_week
    result = score(week, model)
    assert_frame_equal(result, po.score(week, model))
    assert list(found(result)) == [(0, 58)]
    alone = score(week.filter(pl.col("ts").dt.date() == day(58).date()), model)
    assert_frame_equal(alone, result.filter(window_start=day(58)))
    assert score(week, model, output="rows")["is_outlier"].sum() == len(week.filter(on(58)))


def test_dates_can_be_left_out_when_scoring(score, past_and_week):
    model, week = past_and_week
    assert found(score(week, model, exclude=[str(day(58).date())], direction="up")) == {}


def test_silent_and_unknown_groups_and_an_unfinished_day(score, past_and_week):
    model, week = past_and_week
    today = week.filter(pl.col("ts") < day(57.5)).with_columns(pl.col("key").replace(2, 9))
    result = score(today, model)
    assert list(found(result)) == [(2, 56)]
    assert set(result.filter(key=9)["outlier_reason"]) == {
        "not judged: its group is unknown to the model"
    }
    nothing = score(week.clear(), model, start=str(day(56)), end=str(day(57)))
    assert list(found(nothing)) == [(0, 56), (1, 56), (2, 56)]


@pytest.mark.parametrize(("usual", "new"), [(100.0, 1e9), (100.0, -1.0), ("card", "voucher")])
def test_values_that_a_collective_model_never_saw(score, usual, new):
    rows = shops(50, 1, 21).with_columns(kind=pl.lit(usual))
    model = po.fit(rows.filter(~on(20)), "collective", "kind", **DAILY)
    today = rows.filter(on(20))
    assert found(score(today, model)) == {}
    assert list(found(score(today.with_columns(kind=pl.lit(new)), model))) == [(0, 20)]


def test_new_batches_are_judged_against_old_ones_without_a_time(score):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"batch": np.arange(45).repeat(200), "x": random.normal(size=9000)})
    model = po.fit(rows[:8000], "collective", "x", group_by="batch")
    result = score(change(rows[8000:], pl.col("batch") == 42, x=pl.col("x") + 1), model)
    assert result["is_outlier"].to_list() == [False, False, True, False, False]
