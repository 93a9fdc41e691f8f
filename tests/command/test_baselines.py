"""A check learns no fault, and passes no broken feed."""

import polars as pl
import pytest

from tests.support.running import DAYS, ROWS, changed, check, day, feed, save

MONITOR = {"source": "data.parquet", "method": "monitor", "time": "ts", "every": "1d"}
KNMOD = ROWS | {"time": "ts", "baseline": "8w", "max_count": None, "max_share": 0.02}
EVERY = pytest.mark.parametrize(
    "keys", [MONITOR, KNMOD, DAYS | {"baseline": "8w"}], ids=["monitor", "knmod", "collective"]
)
FORGET = ["--no-history"]
HALF = pl.when(pl.col("id") % 2 == 0)


@pytest.mark.parametrize("keys", [MONITOR, KNMOD, KNMOD | {"method": "detect"}])
@pytest.mark.parametrize("fault", [HALF.then(-999).otherwise("amount"), pl.col("amount") * 100])
def test_a_fault_fails_on_every_night_until_it_is_accepted(keys, fault):
    save(changed(feed(90), list(range(60, 90)), fault))
    assert [check(keys, as_of=night, extra=FORGET).code for night in (60, 61, 62, 90)] == [
        0,
        1,
        1,
        1,
    ]
    assert check(keys | {"accept": day(70)}, as_of=90, extra=FORGET).code == 0


def test_a_slow_drift_and_a_new_group_are_learned():
    rows = feed(60).with_columns(pl.col("amount") + pl.col("day") / 8)
    other = rows.filter(pl.col("day") >= 45).with_columns(pl.col("amount") * 7, shop=pl.lit("b"))
    save(pl.concat([rows, other]))
    assert check(KNMOD | {"group_by": "shop"}, as_of=60).code == 0


@EVERY
def test_a_nearly_empty_day_fails(keys):
    save(feed(60).filter((pl.col("day") < 59) | (pl.col("id") % 20 == 0)))
    ran = check(keys, as_of=60)
    assert ran.code == 1
    assert "5 rows, expected about 100" in ran.output


@EVERY
def test_a_surge_of_nulls_fails(keys):
    rows = feed(60).with_columns(items=pl.col("id") % 7)
    save(changed(rows, [59], pl.when(pl.col("id") % 20 == 0).then("amount")))
    ran = check(keys | ({} if keys is MONITOR else {"features": ["amount", "items"]}), as_of=60)
    assert ran.code == 1
    assert "amount is null in 95% of rows" in ran.output


@EVERY
def test_rows_with_no_time_are_told_of(keys):
    save(feed(60).with_columns(ts=pl.when(pl.col("id") < 5970).then("ts")))
    assert "30 rows have no 'ts'" in check(keys, as_of=60).only["notes"][0]


@EVERY
def test_a_day_that_is_excluded_a_holiday_or_usually_empty_passes(keys):
    save(feed(50).filter(pl.col("day") != 42))  # the third Monday of February
    for more, code in [({}, 1), ({"exclude": [day(42)]}, 0), ({"holidays": "US"}, 0)]:
        assert check(keys | more, as_of=43, extra=FORGET).code == code
    assert check(keys | {"exclude": [day(42)]}, as_of=44, extra=FORGET).code == 0
    save(feed(60).filter(pl.col("day") % 2 == 0))
    assert [check(keys, as_of=night, extra=FORGET).code for night in (59, 60, 61)] == [0, 0, 1]


def test_monitor_judges_the_last_closed_window_and_keeps_the_rows_to_blame():
    save(
        changed(
            feed(31, shops="ab"),
            [29],
            pl.when(shop="b").then(pl.col("amount") * 100).otherwise("amount"),
        )
    )
    assert check(MONITOR, as_of=3, extra=FORGET).code == 3
    ran = check(MONITOR, as_of=30, extra=[*FORGET, "--rows", "rows"])
    (finding,) = ran.only["findings"]
    assert (ran.code, finding["kind"], finding["segment"]) == (1, "scale", "shop=b")
    assert pl.read_parquet("rows")["shop"].to_list() == ["b"] * 100
    assert check(MONITOR, as_of=31, extra=FORGET).code == 0


def test_series_judges_the_last_point_and_misses_a_row_that_did_not_come():
    keys = {"source": "data.parquet", "method": "series", "value": "amount", "time": "ts"}
    save(changed(feed(40, 1), [38], 10))
    codes = [check(keys, as_of=night, extra=FORGET).code for night in (38, 39, 40, 41)]
    assert codes == [0, 1, 0, 1]
