from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import polars_outliers as po
from trials.feeds import DAY, FIRST_DAY, Feed, clean_feeds, orders
from trials.incidents import broken, incidents, monitor

ROWS = orders(np.random.default_rng(0).poisson(400, 60))
FEED = Feed("orders", ROWS, "price", "country", "Germany")
INCIDENTS = list(incidents(FEED, None))
PRICE, COUNTRY = pl.col("price"), pl.col("country")


def days(first, count=1):
    return [FIRST_DAY + timedelta(first + number) for number in range(count)]


def nights(findings):
    return sorted((day - FIRST_DAY).days for day in findings["window_start"].dt.date())


def changed(first, count=1, where=True, rows=ROWS, **columns):
    inside = DAY.is_in(days(first, count)) & where
    return rows.with_columns(
        pl.when(inside).then(value).otherwise(name).alias(name) for name, value in columns.items()
    )


def some(share):
    return pl.col("order_id") * 37 % 100 < 100 * share


@pytest.mark.parametrize("name", INCIDENTS)
@pytest.mark.parametrize("seed", [0, 1])
def test_an_incident_gives_one_finding_for_its_cause(name, seed):
    tamper, kind, column = incidents(FEED, np.random.default_rng(seed))[name]
    found = monitor(broken(ROWS, days(50), tamper))
    assert found.select("kind", "column").rows() == [(kind, column)]
    assert nights(found) == [50]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (
            changed(50, where=COUNTRY == "Germany", price=PRICE * 100),
            "price is 100 times its usual size where country=Germany",
        ),
        (changed(50, price=PRICE / 100), "price is 1/100 of its usual size"),
        (changed(50, where=some(0.2), price=-1), "price is -1 in 21% of rows, usually 0%"),
        (changed(50, where=some(0.2), price=None), "price is null in 21% of rows, usually 0%"),
        (changed(50, where=COUNTRY == "France", price=None), "nearly all where country=France"),
        (changed(50, where=some(0.3), price=None, sku=None), "; so is "),
        (changed(50, where=some(0.1), country=pl.lit("Italy")), "new value 'Italy' in 10% of"),
        (ROWS.filter(~DAY.is_in(days(50)) | (COUNTRY != "France")), "lacks the value 'France'"),
        (changed(50, country=COUNTRY.str.to_lowercase()), "country has another letter case"),
        (changed(50, where=some(0.3), price=-PRICE), "price"),
    ],
)
def test_a_reason_is_in_the_users_words(rows, reason):
    (found,) = monitor(rows)["outlier_reason"]
    assert reason in found


def test_a_second_load_is_found_with_new_identifiers_and_load_times():
    rows = ROWS.with_columns(loaded=pl.col("ts") + pl.duration(hours=1))
    again = rows.filter(DAY.is_in(days(50)), some(0.2)).with_columns(
        pl.col("order_id") + 10**6, pl.col("loaded") + pl.duration(hours=3)
    )
    assert monitor(pl.concat([rows, again]))["kind"].to_list() == ["duplicates"]


@pytest.mark.parametrize("name", ["nulls", "another unit", "a sentinel", "some rows again"])
def test_a_fault_stays_a_finding(name):
    def tamper(day):
        return incidents(FEED, np.random.default_rng(0))[name][0](day)

    found = monitor(broken(ROWS, days(25, 30), tamper))
    assert nights(found) == list(range(25, 55))
    assert found["since"].dt.date().unique().to_list() == days(25)


def test_a_feed_that_died_is_reported_until_the_end():
    assert nights(monitor(ROWS, end=days(90)[0])) == list(range(60, 90))


def test_a_lasting_change_of_volume_or_of_categories_becomes_normal():
    assert nights(monitor(ROWS.filter((days(30)[0] > DAY) | some(0.4)))) == list(range(30, 37))
    italy = changed(30, 30, some(0.1), country=pl.lit("Italy"))
    assert nights(monitor(italy)) == list(range(30, 37))


def test_the_shared_options():
    dear, thin = changed(40, 20, price=PRICE * 2), ROWS.filter(~DAY.is_in(days(40)) | some(0.5))
    assert len(monitor(dear)) == 20
    assert nights(monitor(dear, accept=days(43))) == [40, 41, 42]
    assert nights(monitor(dear, exclude=[[*days(40), *days(58)]])) == [59]
    for options in ({"direction": "down"}, {"min_change": 1.5}, {"kinds": "nulls"}):
        assert monitor(dear, **options).is_empty()
    assert [len(monitor(thin, direction=side)) for side in ("down", "up")] == [1, 0]
    closed = ROWS.filter(~DAY.is_in(days(42)))  # the third Monday of February
    assert [len(monitor(closed, holidays=code)) for code in ("GB", "US")] == [1, 0]
    assert len(monitor(changed(42, price=None), holidays="US")) == 1


def test_appending_rows_never_changes_an_earlier_verdict():
    rows, random = ROWS, np.random.default_rng(3)
    for place, (tamper, *_) in enumerate(incidents(FEED, random).values()):
        rows = broken(rows, days(12 + 4 * place, 1 + place % 2), tamper)
    for options in ({}, {"group_by": "country"}):
        whole = monitor(rows, **options)
        assert len(whole) > 10
        for (end,) in (days(20), days(33), days(47)):
            early = monitor(rows.filter(end > DAY), end=end, **options)
            assert early.equals(whole.filter(pl.col("window_start") < end))


def test_the_order_of_rows_and_columns_changes_nothing():
    rows = changed(50, where=some(0.1), price=9999, rows=orders([3000] * 52))
    shuffled = rows.sample(fraction=1, shuffle=True, seed=0).select(rows.columns[::-1])
    assert monitor(rows, output="metrics").equals(
        monitor(shuffled.lazy(), output="metrics").collect()
    )


def test_measurements_are_those_of_a_plain_group_by():
    rows = pl.concat([ROWS, ROWS.filter(some(0.05))])
    plain = (
        rows.group_by(DAY)
        .agg(
            rows=pl.len(),
            nulls=pl.col("discount").is_null().mean(),
            repeated=1 - pl.struct(pl.all()).n_unique() / pl.len(),
        )
        .sort("ts")
    )
    metrics = monitor(rows, output="metrics")
    for name, wanted in {
        "rows": {"metric": "rows"},
        "nulls": {"metric": "share null", "column": "discount"},
        "repeated": {"metric": "share repeated by identifiers"},
    }.items():
        np.testing.assert_allclose(metrics.filter(**wanted)["observed"], plain[name], atol=1e-9)
    flagged = metrics.filter("is_outlier").select(monitor(rows).columns)
    assert flagged.equals(monitor(rows))


GERMAN = COUNTRY == "Germany"


@pytest.mark.parametrize(
    ("rows", "kind", "plain"),
    [
        (
            changed(50, where=GERMAN, price=PRICE * 100),
            "scale",
            PRICE.filter(GERMAN).log().mean().exp(),
        ),
        (changed(50, where=some(0.2), price=-1), "sentinel", (PRICE == -1).mean()),
        (ROWS.filter(~DAY.is_in(days(50)) | ~GERMAN), "lost_value", GERMAN.mean()),
        (changed(50, where=some(0.4), country=pl.lit("Germany")), "distribution", GERMAN.mean()),
        (ROWS.filter(~DAY.is_in(days(50)) | (COUNTRY != "UK") | some(0.1)), "volume", None),
        (
            changed(50, sku=pl.col("sku").str.to_lowercase()),
            "format",
            pl.col("sku").str.starts_with("s").mean(),
        ),
    ],
)
def test_metrics_have_the_whole_lane_of_a_finding(rows, kind, plain):
    metrics = monitor(rows, output="metrics")
    found = metrics.filter("is_outlier")
    assert found["kind"].to_list() == [kind]
    assert found.select(monitor(rows).columns).equals(monitor(rows))
    lane = metrics.join(found, ["column", "metric", "segment"], "semi", nulls_equal=True)
    assert nights(lane) == list(range(60))
    plain = (COUNTRY == "UK").sum() if plain is None else plain
    wanted = rows.group_by(DAY).agg(wanted=plain).sort("ts")["wanted"]
    # A typical size is a robust mean.
    tolerance = 0.25 if kind == "scale" else 1e-6
    np.testing.assert_allclose(lane.sort("window_start")["observed"], wanted, tolerance, 1e-9)


def test_two_faults_in_a_window_are_the_same_findings_among_the_metrics():
    rows = changed(50, price=PRICE * 100).filter(~DAY.is_in(days(50)) | ~GERMAN)
    found = monitor(rows)
    assert set(found["kind"]) == {"scale", "lost_value"}
    assert monitor(rows, output="metrics").filter("is_outlier").select(found.columns).equals(found)


def test_clean_feeds_are_quiet():
    for name, rows, options in clean_feeds(70, seed=5):
        found = [day for day in nights(monitor(rows, **options)) if day > 31]
        assert not found, name
        if name == "30 rows a day":
            break


def test_an_unfinished_last_window_is_no_finding_unless_it_should_be_whole():
    rows = ROWS.filter(pl.col("ts") < datetime(2026, 3, 5, 12))
    assert monitor(rows).is_empty()
    assert monitor(rows, end="2026-03-06")["window_start"].to_list() == [datetime(2026, 3, 5)]


def test_rows_with_no_time_are_a_finding_and_one_stray_time_hides_nothing():
    found = monitor(changed(50, where=some(0.07), ts=None))
    assert found.select("window_start", "kind", "column").rows() == [(None, "nulls", "ts")]
    stray = ROWS.head(1).with_columns(ts=datetime(1970, 1, 1))
    assert nights(monitor(pl.concat([stray, ROWS.filter(~DAY.is_in(days(50)))]))) == [50]


@pytest.mark.parametrize("count", [0, 1, 500])
def test_few_rows_and_odd_columns(count):
    rows = ROWS.gather_every(48).with_columns(
        nothing=None,
        nested=pl.concat_list("price"),
        huge=PRICE * 1e306,
        wait=pl.duration(seconds="quantity"),
        exact=PRICE.cast(pl.Decimal(12, 2)),
        flag=PRICE > 10,
    )
    assert monitor(rows.head(count)).is_empty()


def test_what_is_refused():
    with pytest.raises(po.OptionError, match="needs time and every"):
        po.monitor(ROWS, time="ts", every=None)
    with pytest.raises(po.OptionError, match="kinds must be among"):
        monitor(ROWS, kinds=["size"])
    with pytest.raises(po.OptionError, match="holidays must be a country code"):
        monitor(ROWS, holidays="Narnia")


@pytest.mark.parametrize(
    ("name", "value"), [("order_id", 0), ("email", "x@y.z"), ("paid", datetime(1970, 1, 1))]
)
def test_one_value_that_fills_an_identifier_a_text_or_a_second_time(name, value):
    rows = ROWS.with_columns(
        email=pl.format("a{}@b.c", "order_id"), paid=pl.col("ts") + pl.duration(minutes=5)
    )
    found = monitor(changed(50, rows=rows, **{name: pl.lit(value)}))
    assert found.select("kind", "column").rows() == [("sentinel", name)]


def test_columns_that_follow_the_calendar_or_the_day_are_quiet():
    day = (DAY - FIRST_DAY).dt.total_days()
    rate = pl.lit(pl.Series(np.exp(np.random.default_rng(0).normal(0, 0.005, 60).cumsum()))).gather(
        day
    )
    assert monitor(ROWS.with_columns(mnth=pl.col("ts").dt.month(), load=day, rate=rate)).is_empty()


def test_a_few_rows_in_another_unit_are_told_as_such():
    (reason,) = monitor(changed(50, where=some(0.1), price=PRICE * 100))["outlier_reason"]
    assert "the highest 5% of price is about" in reason


def test_two_incidents_on_one_day_hide_neither():
    rows = changed(50, sku=pl.col("sku").str.to_lowercase()).filter(
        ~DAY.is_in(days(50)) | (COUNTRY != "France")
    )
    assert set(monitor(rows).select("kind", "column").rows()) == {
        ("format", "sku"),
        ("lost_value", "country"),
    }
    rows = changed(50, where=COUNTRY == "Germany", price=PRICE * 100).filter(
        ~DAY.is_in(days(50)) | some(0.2)
    )
    assert set(monitor(rows)["kind"]) == {"volume", "scale"}
