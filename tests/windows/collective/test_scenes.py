"""Collective detection through every surface."""

import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from polars_outliers.windows.collective import grid
from tests.support.shops import AMOUNT, DAILY, ROW, change, day, found, on, shops
from tests.support.surfaces import refused
from trials.tampering import shop_rows

VERDICT = ["window_start", "n_rows", "outlier_score", "is_outlier", "outlier_reason"]


def spiked():
    return change(shops(), on(20) & (ROW % 5 < 2), amount=9.99)


def test_one_sorted_row_per_window_and_the_same_on_every_surface(collective):
    frame = spiked().sample(fraction=1, shuffle=True, seed=0)
    result = collective(frame, "amount", **DAILY)
    assert result.columns == ["key", *VERDICT]
    counts = frame.group_by("key", window_start=pl.col("ts").dt.truncate("1d")).len("n_rows")
    assert_frame_equal(result[:, :3], counts.sort("key", "window_start"))
    assert_frame_equal(result, po.collective(spiked(), "amount", **DAILY), check_exact=True)
    assert list(found(result)) == [(0, 20)]
    assert found(result)[0, 20] == "47% of amount in 9.5-11, usually 9% in its history"
    prices = spiked().filter(on(20))["amount"]
    assert prices.is_between(9.5, 11).mean() == pytest.approx(0.47, abs=0.01)


def test_rows_and_the_expression_carry_their_windows_verdict(collective):
    frame = spiked().sample(fraction=1, shuffle=True, seed=0)
    windows = po.collective(frame, "amount", **DAILY)
    expected = frame.with_columns(window_start=pl.col("ts").dt.truncate("1d")).join(
        windows, ["key", "window_start"], maintain_order="left"
    )
    assert_frame_equal(collective(frame, "amount", output="rows", **DAILY), expected)
    as_expression = frame.lazy().with_columns(AMOUNT.outliers.collective(**DAILY))
    assert_frame_equal(as_expression.unnest("outliers").collect(), expected)


def test_the_expression_works_under_over():
    over = AMOUNT.outliers.collective(time="ts", every="1d").over("key")
    assert list(found(spiked().with_columns(over).unnest("outliers"))) == [(0, 20)]


@pytest.mark.parametrize(
    "distance",
    ["hellinger", "jensen_shannon", "kl", "bhattacharyya", "total_variation", "wasserstein", "ks"],
)
def test_every_distance_finds_a_rescaled_day_and_survives_a_constant(collective, distance):
    frame = change(shops(), on(9, key=1), amount=AMOUNT * 2).with_columns(fee=1.5)
    assert list(found(collective(frame, "amount", distance=distance, **DAILY))) == [(1, 9)]
    flat = collective(frame, "fee", distance=distance, **DAILY)
    assert flat["outlier_score"].is_finite().all(ignore_nulls=False)
    assert found(flat) == {}


def test_a_flat_history_and_then_a_change(collective):
    frame = change(shops(20, 1, 10).with_columns(amount=100.0), on(9), amount=1e9)
    assert found(collective(frame, "amount", **DAILY))[0, 9].startswith(
        "amount 1000000000, usually 100"
    )


def test_heavy_tails_refunds_fixed_prices_and_a_large_offset(collective):
    base = shops()
    columns = {
        "wild": AMOUNT**5 * pl.when(ROW % 20 == 0).then(-1).otherwise(1),
        "menu": (AMOUNT // 8).clip(0, 3) + 2.99,
        "reading": 1e7 + AMOUNT,
    }
    for name, column in columns.items():
        frame = base.with_columns(column.alias(name))
        frame = change(frame, on(30) & (ROW % 3 == 0), **{name: -pl.col(name).abs()})
        assert list(found(collective(frame, name, **DAILY))) == [(0, 30)], name


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_a_surge_of_one_category_among_thousands_of_rare_ones(collective, dtype):
    frame = shops()
    products = np.random.default_rng(0).zipf(1.1, len(frame)) % 20_000
    frame = frame.with_columns(product="p" + pl.Series(products).cast(pl.String))
    frame = change(frame, on(12) & (ROW % 3 == 0), product=pl.lit("gift card"))
    flagged = found(collective(frame.cast({"product": dtype}), "product", **DAILY))
    assert list(flagged) == [(0, 12)]
    assert "'gift card'" in flagged[0, 12]


def test_two_columns_that_stop_moving_together(collective):
    frame = shops().with_columns(tip=AMOUNT / 10 + (ROW % 7) / 20)
    frame = change(frame, on(33), tip=pl.col("tip").shuffle(0).over(on(33)))
    assert found(collective(frame, "tip", **DAILY)) == {}
    flagged = found(collective(frame, ["amount", "tip"], **DAILY))
    assert list(flagged) == [(0, 33)]
    assert "rows have amount" in flagged[0, 33]


@pytest.mark.parametrize("resolution", ["1us", "1h"])
def test_a_burst_in_timing(collective, resolution):
    at_night = pl.col("ts").dt.truncate("1d") + pl.duration(hours=3, seconds=ROW % 1800)
    frame = change(shops(), on(40) & (ROW % 2 == 0), ts=at_night)
    frame = frame.with_columns(pl.col("ts").dt.truncate(resolution))
    flagged = found(collective(frame, "ts", **DAILY))
    assert list(flagged) == [(0, 40)]
    assert re.match(r"5\d% of ts (at|up to) 0[3-6]:\d\d, usually", flagged[0, 40])


def test_null_times_keys_and_values_are_all_accounted_for(collective):
    frame = change(shops(), on(5) & (ROW % 2 == 0), amount=None)
    frame = change(frame, ROW % 1000 == 0, ts=None).with_columns(pl.col("key").replace(2, None))
    result = collective(frame, "amount", **DAILY)
    assert result["n_rows"].sum() == len(frame)
    assert result["key"].unique(maintain_order=True).to_list() == [None, 0, 1]
    assert list(found(result)) == [(0, 5)]
    assert "% of amount missing, usually 0%" in found(result)[0, 5]
    timeless = result.filter(pl.col("window_start").is_null())
    assert timeless[:, -3:].rows() == [(None, False, "not judged: the time is missing")] * 3


def test_volume_allows_for_weekday_and_growth(collective):
    sizes = np.resize([500, 500, 500, 500, 500, 1200, 150], 70) * 1.02 ** np.arange(70)
    sizes[29] *= 2
    frame = shops(sizes, 1, 70)
    flagged = found(collective(frame, "amount", **DAILY))
    assert list(flagged) == [(0, 29)]
    assert flagged[0, 29].endswith(" on a Tuesday")
    assert found(collective(frame, "amount", volume=False, **DAILY)) == {}


def test_a_load_that_ran_twice_shows_even_where_volume_is_erratic(collective):
    frame = shops(np.random.default_rng(0).lognormal(6, 0.6, 56))
    flagged = found(collective(pl.concat([frame, frame.filter(on(17))]), "amount", **DAILY))
    assert list(flagged) == [(0, 17)]
    assert flagged[0, 17] == (
        "about 100% of distinct rows (ts, amount) come more than once, usually 0%"
    )


def test_an_outage_is_reported_but_a_closing_day_and_a_new_merchant_are_not(collective):
    sunday = pl.col("ts").dt.weekday() == 7
    not_open_yet = (pl.col("key") == 2) & (pl.col("ts") < day(30) + timedelta(hours=17))
    frame = shops().filter(~(on(22, 23, key=1) | sunday | not_open_yet))
    result = collective(frame, "amount", **DAILY)
    assert list(found(result)) == [(1, 22), (1, 23)]
    assert result.filter(n_rows=0).height == 2
    assert found(result)[1, 22].startswith("0 rows, usually about ")


def test_a_feed_that_stopped_shows_only_with_end(collective):
    frame = shops()
    assert found(collective(frame, "amount", **DAILY)) == {}
    result = collective(frame, "amount", end=str(day(59)), **DAILY)
    assert list(found(result)) == [(key, number) for key in range(3) for number in (56, 57, 58)]


def test_a_feed_that_began_late_shows_with_start(collective):
    result = collective(shops(merchants=1), "amount", start=str(day(-1).date()), **DAILY)
    assert list(found(result)) == [(0, -1)]


def test_rows_outside_the_period_are_set_aside(collective):
    frame = change(shops(merchants=1), ROW == 0, ts=datetime(9999, 12, 31))
    for period in ({}, {"end": str(day(56))}):
        result = collective(frame, "amount", **period, **DAILY)
        assert result.row(-1)[1:3] == (None, 1)
        assert found(result) == {}


@pytest.mark.parametrize("value", ["amount", "ts"])
def test_unfinished_first_and_last_days_are_not_flagged(collective, value):
    frame = shops(2000).with_columns(AMOUNT * (1 + 3 * (pl.col("ts").dt.hour() > 11)))
    span = (day(0) + timedelta(hours=16), day(55) + timedelta(hours=10))
    assert found(collective(frame.filter(pl.col("ts").is_between(*span)), value, **DAILY)) == {}


def test_an_unfinished_day_is_flagged_for_what_it_does_hold(collective):
    frame = change(shops(), on(55), amount=AMOUNT * 100).filter(pl.col("ts") < day(55.5))
    assert list(found(collective(frame, "amount", **DAILY))) == [(0, 55)]


def around_the_clock(first_day):
    zone = "America/New_York"
    moments = pl.datetime_range(
        first_day, first_day + timedelta(42), "10s", time_zone=zone, eager=True
    )
    return pl.DataFrame({"ts": moments.dt.convert_time_zone("UTC"), "key": 0}), zone


@pytest.mark.parametrize("first_day", [date(2026, 2, 20), date(2026, 10, 10)])
@pytest.mark.parametrize("every", ["1h", "6h", "1d", "1w"])
def test_windows_follow_polars_through_a_clock_change(collective, first_day, every):
    frame, zone = around_the_clock(first_day)
    result = collective(frame, "ts", time="ts", every=every, time_zone=zone)
    starts = pl.col("ts").dt.convert_time_zone(zone).dt.truncate(every).dt.epoch()
    expected = frame.group_by(starts).len().sort("ts")
    assert result.select(pl.col("window_start").dt.epoch(), "n_rows").rows() == expected.rows()
    assert not result["is_outlier"].any()


def test_the_default_zone_is_the_columns_in_polars_and_the_connections_in_sql(con):
    frame, _ = around_the_clock(date(2026, 2, 20))
    tokyo = frame.with_columns(pl.col("ts").dt.convert_time_zone("Asia/Tokyo"))
    result = po.collective(tokyo, "ts", time="ts", every="1d")
    assert result["window_start"][1] == datetime(2026, 2, 21, tzinfo=ZoneInfo("Asia/Tokyo"))
    con.execute("SET TimeZone = 'Asia/Tokyo'")
    in_sql = con.sql(
        "FROM outliers_collective('frame', value := 'TS', time := 'Ts', every := '1d')"
    )
    assert_frame_equal(in_sql.pl(), result)
    zoned = pl.col("ts").outliers.collective(time="ts", every="1d", time_zone="Asia/Tokyo")
    assert frame.select(zoned).unnest("outliers")["window_start"][0] == result["window_start"][0]


def test_a_date_column_and_calendar_months(collective):
    frame = change(shops(40, 1, 400), pl.col("ts").dt.month() == 6, amount=AMOUNT * 2)
    result = collective(frame.cast({"ts": pl.Date}), "amount", time="ts", every="1mo")
    assert result.filter("is_outlier")["window_start"].to_list() == [date(2026, 6, 1)]


def test_history_peers_and_all(collective):
    frame = shops(100, 12, 20).with_columns(AMOUNT / AMOUNT.median().over("key"))
    frame = change(frame, pl.col("key") == 4, amount=AMOUNT * 5)
    frame = change(frame, pl.col("ts").dt.date() == day(7).date(), amount=AMOUNT / 5)
    history, peers = (
        found(collective(frame, "amount", against=a, **DAILY)) for a in ("history", "peers")
    )
    assert set(history) == {(key, 7) for key in range(12)}
    assert set(peers) == {(4, number) for number in range(20)}
    assert peers[4, 3].endswith("among its peers")
    assert found(collective(frame, "amount", against="all", **DAILY))[4, 3].endswith(
        "in all windows"
    )


def test_auto_compares_a_newcomer_with_all_windows(collective):
    frame = shops().filter((pl.col("key") != 2) | (pl.col("ts") >= day(53)))
    frame = change(frame, on(54, key=2), amount=AMOUNT * 1000)
    assert found(collective(frame, "amount", **DAILY))[2, 54].endswith("in all windows")


def test_a_weekday_that_always_differs_is_normal(collective):
    frame = change(shops(1000), pl.col("ts").dt.weekday() == 7, amount=AMOUNT * 3)
    assert found(collective(frame, "amount", **DAILY)) == {}


def test_the_reverse_filter_exposes_anomalies_that_vouch_for_each_other(collective):
    tampered = np.random.default_rng(0).choice(np.arange(1, 299, 2), 60, replace=False).tolist()
    frame = change(shops(200, 1, 300), on(*tampered), amount=AMOUNT * 2)
    assert set(found(collective(frame, "amount", **DAILY))) == {(0, number) for number in tampered}
    assert len(found(collective(frame, "amount", reverse_filter=False, **DAILY))) < 10


def test_sensor_batches_with_no_time_column(collective):
    random = np.random.default_rng(0)
    batch = np.repeat(np.arange(60), random.integers(200, 400, 60))
    reading = random.normal(20, np.where(batch == 17, 0.1, 0.5))
    frame = pl.DataFrame({"line": "A", "batch": batch, "it's °C": reading})
    result = collective(frame, "it's °C", group_by=["line", "batch"], suffix="_t")
    assert result.columns == ["line", "batch", *(name + "_t" for name in VERDICT[1:])]
    assert result.filter("is_outlier_t")["batch"].to_list() == [17]


def test_small_windows_and_small_sets_say_why_they_are_not_judged(collective):
    result = collective(shops(3, 1, 3), "amount", min_rows=1, **DAILY)
    assert set(result["outlier_reason"]) == {"not judged: fewer than 5 windows to compare"}
    result = collective(shops(), "amount", min_rows=1000, **DAILY)
    assert result[:, -3:].unique().rows() == [(None, False, "not judged: fewer than 1000 rows")]


@pytest.mark.parametrize("output", ["windows", "rows"])
def test_empty_and_all_null_input(collective, output):
    full = collective(shops(), "amount", output=output, **DAILY)
    assert collective(shops().clear(), "amount", output=output, **DAILY).schema == full.schema
    blank = collective(shops().clear(4), "amount", output=output, **DAILY)
    assert blank["n_rows"].unique().to_list() == [4]
    valueless = shops().with_columns(amount=pl.lit(None, pl.Float64))
    assert not collective(valueless, "amount", output=output, **DAILY)["is_outlier"].any()


def test_threshold_and_contamination(collective):
    result = collective(shops(), "amount", threshold=1.5, **DAILY)
    assert result["is_outlier"].equals(result["outlier_score"] > 1.5)
    assert result.filter("is_outlier")["outlier_reason"].str.contains("usually").all()
    assert collective(shops(), "amount", contamination=0.1, **DAILY)["is_outlier"].sum() == 17


def test_best_bin_first_without_a_limit_is_exact(collective):
    frame = shops(30, 40, 30)
    options = {"against": "all", "volume": False, **DAILY}
    exact = collective(frame, "amount", search="exact", **options)
    assert_frame_equal(
        collective(frame, "amount", search="bbf", max_backtracks=10**12, **options), exact
    )
    assert not collective(frame, "amount", search="bbf", max_backtracks=0, **options).equals(exact)


def test_windows_from_5_to_50000_rows_are_left_alone():
    random = np.random.default_rng(0)
    sizes = np.geomspace(5, 50_000, 400).astype(int)
    for layout in (random.permutation(sizes).reshape(4, 100), sizes[::20, None].repeat(20, axis=1)):
        result = po.collective(shop_rows(random, layout), ["amount", "ts"], **DAILY)
        assert result["is_outlier"].mean() <= 0.005


def test_a_scan_is_read_in_batches_and_only_at_collect(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "_BATCH_ROWS", 1000)
    heights, locate = [], grid._locate
    monkeypatch.setattr(grid, "_locate", lambda *a: heights.append(len(a[0])) or locate(*a))
    spiked().write_parquet(tmp_path / "tx.parquet")
    plan = po.collective(pl.scan_parquet(tmp_path / "tx.parquet"), cs.float(), **DAILY)
    assert heights == []
    result = plan.filter(pl.col("key") == 0).select("outlier_score").collect()
    assert max(heights) == 1000
    monkeypatch.undo()
    assert_frame_equal(result, po.collective(spiked(), "amount", **DAILY)[:56, ["outlier_score"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": None}, "time and every go together"),
        ({"every": "daily"}, "every='daily'"),
        ({"every": "0d"}, "every"),
        ({"direction": "left"}, "direction must be one of"),
        ({"time": None, "every": None, "holidays": "GB"}, "holidays needs windows"),
        ({"time": "amount"}, "'amount' has type Float64, but must be a Date or Datetime"),
        ({"time": "when"}, "time names 'when'"),
        ({"group_by": "shop"}, "group_by names 'shop'"),
        ({"group_by": None, "against": "peers"}, "give group_by"),
        ({"time_zone": "Europe/Paris"}, "has no zone"),
        ({"end": "soon"}, "end takes a date"),
        ({"end": str(datetime(2026, 3, 1, tzinfo=UTC))}, "end has a time zone"),
        ({"start": "2026-03-01", "end": "2026-02-01"}, "must be before end"),
        ({"distance": "cosine"}, "distance must be one of"),
        ({"bins": 999}, "past the limit of 256"),
    ],
)
def test_bad_options(collective, options, message):
    with refused(message):
        collective(shops(5), "amount", **DAILY | options)


def test_bad_columns(collective):
    frame = shops(5).with_columns(tags=[1], n_rows=1)
    with refused("'tags' has type List"):
        collective(frame, "tags", **DAILY)
    with refused("'n_rows'.*suffix"):
        collective(frame, "amount", output="rows", **DAILY)
    assert collective(frame, "n_rows", **DAILY).columns == ["key", *VERDICT]


def test_the_chart_shows_the_window_beside_the_usual_shares():
    window = po.collective(spiked(), "amount", **DAILY).filter("is_outlier").row(0, named=True)
    chart = po.window_chart(spiked(), "amount", window=window, **DAILY)
    assert chart.to_dict()["title"] == window["outlier_reason"]
    shares = chart.data.pivot("variable", index="bin")
    assert shares.select("usual", "this window").sum().row(0) == pytest.approx((1, 1))
    assert shares["this window"].max() > 0.4 > 0.15 > shares["usual"].max()
    with pytest.raises(po.OptionError, match="no window"):
        po.window_chart(spiked(), "amount", window=window | {"key": 99}, **DAILY)
