import polars as pl
import pytest

import polars_outliers as po
from polars_outliers.methods import METHODS
from tests.support.running import DAYS, ROWS, changed, check, day, feed, save

TRAILING = [ROWS | {"time": "ts", "baseline": "4w"}, DAYS | {"baseline": "4w"}]
TIMED = pytest.mark.parametrize(
    "keys", [*TRAILING, DAYS, DAYS | {"recent": "1d"}], ids=["rows", "days", "all days", "last day"]
)


def keys_for(method):
    own = {"conditional": {"given": "shop"}, "collective": {"every": "1d"}}.get(method, {})
    return ROWS | {"method": method} | own


@pytest.mark.parametrize("method", [name for name in METHODS if not METHODS[name].is_causal])
@pytest.mark.parametrize("per_day", [1, 6, 30])
@pytest.mark.parametrize(("spread", "last"), [(1, 1e9), (0, 100.01)], ids=["1e9", "flat"])
def test_nine_steady_days_and_then_a_change_fail(method, per_day, spread, last):
    steady, keys = feed(10, per_day, spread=spread), keys_for(method) | {"time": "ts"}
    save(changed(steady, [9], last))
    assert check(keys, as_of=10).code == 1
    assert check(keys | {"baseline": "2w"}, as_of=10).code == 1
    if per_day == 1 and method != "collective":
        assert check(keys_for(method)).code == 1
    save(feed(10, per_day, spread=0))
    assert check(keys, as_of=10).code == (3 if (per_day, method) == (1, "collective") else 0)


def test_a_flat_column_that_changes_is_seen_beside_others_in_any_unit():
    rows = feed(10).with_columns(fee=pl.when(pl.col("day") < 9).then(0.002).otherwise(0.003))
    save(rows)
    ran = check(ROWS | {"features": ["amount", "fee"], "time": "ts"}, as_of=10)
    assert ran.only["flagged"] == 100
    assert ran.only["findings"][0]["outlier_reason"] == "fee 0.003, expected about 0.002"


@TIMED
@pytest.mark.parametrize("per_day", [6, 200])
@pytest.mark.parametrize("days", [9, 30])
def test_a_closed_day_with_no_rows_fails_whatever_the_tolerance(keys, per_day, days):
    save(feed(days, per_day))
    keys = keys | {"max_count": 50}
    assert check(keys, as_of=f"{day(days)}T23:59").code == 0
    ran = check(keys, as_of=days + 1)
    assert (ran.code, ran.only["new"]) == (1, 1)
    assert f"no rows for {day(days)}" in ran.output


@pytest.mark.parametrize("keys", [DAYS, TRAILING[1]])
def test_one_small_shop_that_falls_silent(keys):
    save(feed(12, 15, shops="abc").filter((pl.col("shop") != "b") | (pl.col("day") < 11)))
    ran = check(keys | {"group_by": "shop"}, as_of=12)
    assert ran.code == 1
    assert [(one["shop"], one["n_rows"]) for one in ran.only["findings"]] == [("b", 0)]


@TIMED
def test_a_weekend_that_is_always_empty_is_no_failure(keys):
    save(feed(28).filter(pl.col("day") % 7 < 5))
    assert check(keys, as_of=26).code == 0
    assert [check(keys, as_of=number).code for number in (27, 28)] == [0, 0]
    assert check(keys, as_of=29).code == 1


@TIMED
def test_an_open_window_waits_and_so_does_the_delay(keys):
    save(changed(feed(21), [20], 500))
    assert check(keys, as_of=f"{day(20)}T18:00").code == 0
    assert check(keys | {"delay": "2h"}, as_of=f"{day(21)}T01:59").code == 0
    assert check(keys | {"delay": "2h"}, as_of=f"{day(21)}T02:00").code == 1


@pytest.mark.parametrize("keys", TRAILING)
def test_the_baseline_reaches_back_only_so_far_and_can_leave_incidents_out(keys):
    save(changed(feed(41), [*range(0, 20), 40], pl.col("amount") + 20))
    assert check(keys | {"baseline": "40d"}, as_of=41).code == 0
    assert check(keys | {"baseline": "20d"}, as_of=41).code == 1
    assert check(keys | {"baseline": "40d", "exclude": [[day(0), day(19)]]}, as_of=41).code == 1


def test_an_excluded_incident_no_longer_fails_a_check_of_all_days():
    save(changed(feed(30), [9], 500).filter(pl.col("day") != 17))
    assert check(DAYS, as_of=30).only["flagged"] == 2
    assert check(DAYS | {"exclude": [day(9), day(17)]}, as_of=30).code == 0


@pytest.mark.parametrize("method", ["knmod", "collective"])
def test_a_saved_model_judges_the_recent_days(method):
    daily = {"time": "ts", "every": "1d"} if method == "collective" else {}
    po.fit(feed(28), method, "amount", **daily).save("m.model")
    save(changed(feed(33), [30], 500).filter(pl.col("day") >= 24))
    keys = {"source": "data.parquet", "model": "m.model", "max_count": 0, "time": "ts"}
    assert check(keys, as_of=33).code == 1
    assert check(keys | {"recent": "2d"}, as_of=33).code == 0
    assert check(keys | {"recent": "3d"}, as_of=33).code == 1
    assert check(keys | {"recent": "1d"}, as_of=34).code == 1


@TIMED
@pytest.mark.parametrize("zoned", [False, True])
def test_a_day_closes_at_midnight_in_its_own_zone(keys, zoned):
    rows = changed(feed(21), [20], 500)
    if zoned:
        rows = rows.with_columns(
            pl.col("ts").dt.replace_time_zone("Asia/Tokyo").dt.convert_time_zone("UTC")
        )
    save(rows)
    keys = keys | {"time_zone": "Asia/Tokyo"}
    assert check(keys, as_of=f"{day(20)}T14:59Z").code == 0
    assert check(keys, as_of=f"{day(20)}T15:00Z").code == 1


@TIMED
@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Europe/Paris")])
def test_any_type_of_time_column(keys, dtype):
    rows = changed(feed(90, 24), [89], 500).with_columns(pl.col("ts").dt.truncate("1d"))
    save(rows.cast({"ts": dtype}))  # the clocks change on day 83
    assert [check(keys, as_of=number).code for number in (84, 85, 90, 91)] == [0, 0, 1, 1]


@pytest.mark.parametrize("keys", [DAYS, TRAILING[1]])
def test_a_sensor_stuck_at_zero_where_days_differ_a_lot(keys):
    rows = feed(29, 24).with_columns(amount=pl.col("amount") + 30 * (pl.col("day") * 1.7).sin())
    save(changed(rows, [28], 0))
    assert [check(keys, as_of=number).code for number in (28, 29)] == [0, 1]


def test_a_feed_like_clockwork_that_shrinks_for_days():
    save(feed(60, 144).filter((pl.col("day") < 52) | (pl.col("id") % 144 == 0)))
    assert check(DAYS, as_of=60).only["flagged"] == 7  # and then it is the new normal


@pytest.mark.parametrize("keys", TRAILING)
def test_an_hour_that_the_clocks_skip_is_not_missed(keys):
    skipped = (pl.col("day") == 62) & (pl.col("ts").dt.hour() == 2)
    save(feed(63, 240).filter(~skipped))
    keys = keys | {"every": "1h", "recent": "4h"}
    assert check(keys, as_of=f"{day(62)}T05:00").code == 1
    assert check(keys | {"time_zone": "America/New_York"}, as_of=f"{day(62)}T05:00").code == 0
