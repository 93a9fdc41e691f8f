from datetime import UTC, date, datetime

import duckdb
import polars as pl
import pytest

import polars_outliers as po
from polars_outliers.checks.sql_check import failures_query
from polars_outliers.errors import OptionError

DAY = pl.col("ts").dt.date()
FEED = {"method": "monitor", "time": "ts", "every": "1d"}
ROWS = {"method": "knn", "features": ["amount", "items"]}
SERIES = {"method": "series", "value": "revenue", "time": "ts"}
WINDOWS = FEED | {"method": "collective", "value": "amount", "max_count": 0}


@pytest.fixture(scope="module")
def sales():
    """In cents on 20 February, and ending with 1 March."""
    sales = po.make_transactions(8000).filter(pl.col("merchant") != "corner cafe")
    factor = pl.when(DAY.eq(date(2026, 2, 20))).then(100).otherwise(1)
    return sales.select("ts", "merchant", "items", pl.col("amount") * factor)


@pytest.fixture
def failures(con):
    def run(table, arguments, as_of="2026-02-21"):
        con.register("tested", table)
        moment = datetime.fromisoformat(as_of)
        return con.sql(failures_query("tested", arguments, moment, "UTC")).pl()

    return run


def test_a_feed_fails_by_its_latest_closed_window_alone(failures, sales):
    late = FEED | {"delay": "2h"}
    times = ("2026-02-21T01:59", "2026-02-21T02:00", "2026-02-22T02:00")
    before, found, after = (failures(sales, late, time) for time in times)
    assert (len(before), len(after)) == (0, 0)
    expected = sales.outliers.monitor(time="ts", every="1d")
    assert found.select(expected.columns).rows() == expected.rows() != []


@pytest.mark.parametrize(("recent", "count"), [("2d", 0), ("1w", 1), ("all", 1)])
def test_recent_reaches_further_back(failures, sales, recent, count):
    assert len(failures(sales, FEED | {"recent": recent}, "2026-02-25")) == count


@pytest.mark.parametrize(
    "arguments",
    [FEED, SERIES, WINDOWS, ROWS | {"time": "ts", "baseline": "4w", "max_share": 0.05}],
    ids=lambda arguments: arguments["method"],
)
def test_each_kind_passes_a_clean_day_and_fails_a_broken_or_missing_one(failures, sales, arguments):
    if arguments is SERIES:
        sales = sales.group_by(DAY).agg(revenue=pl.col("amount").sum())
    days = ("2026-02-19", "2026-02-21", "2026-03-03", "2026-04-20")
    assert [len(failures(sales, arguments, day)) > 0 for day in days] == [False, True, True, True]


def test_a_zoned_column_is_cut_in_the_given_zone(failures, sales):
    zoned = sales.with_columns(pl.col("ts").dt.replace_time_zone("Asia/Tokyo"))
    for table in (zoned, sales):
        found = [
            failures(table, FEED | {"time_zone": "Asia/Tokyo"}, f"2026-02-20T{time}Z")
            for time in ("14:59", "15:00")
        ]
        assert [one["kind"].to_list() for one in found] == [[], ["scale"]]


def test_rows_fail_only_over_the_tolerance(failures, sales):
    flagged = sales.outliers.knn(["amount", "items"]).filter("is_outlier")
    count = len(flagged)
    assert failures(sales, ROWS | {"max_count": count}).is_empty()
    assert failures(sales, ROWS | {"max_share": (count + 0.5) / len(sales)}).is_empty()
    for tolerance in ({"max_count": count - 1}, {"max_share": (count - 0.5) / len(sales)}):
        assert sorted(failures(sales, ROWS | tolerance)["ts"]) == sorted(flagged["ts"])


def test_too_little_to_judge_fails_unless_the_day_is_excused(failures, sales):
    blank = sales.with_columns(pl.when(DAY.dt.day() > 9).then(pl.col("amount", "items")))
    for table, arguments, as_of, reason in [
        (sales.clear(), ROWS | {"max_count": 0}, "2026-02-21", "there are no rows to judge"),
        (sales.clear(), FEED, "2026-02-21", "2026-02-20 until 2026-02-21: there are no rows"),
        (sales, FEED, "2026-01-08", "too little could be judged"),
        (blank, ROWS | {"max_share": 0.5}, "2026-02-21", "too little could be judged"),
    ]:
        assert reason in failures(table, arguments, as_of)["outlier_reason"].item()
    assert failures(sales, FEED | {"exclude": [date(2026, 2, 20)]}).is_empty()


def test_names_stay_text(failures, sales):
    time, amount = 'it\'s "when" {0}', "amount'); --\\"
    renamed = sales.rename({"ts": time, "amount": amount})
    arguments = FEED | {"time": time, "features": [amount], "roles": {amount: "quantity"}}
    assert failures(renamed, arguments)["column"].to_list() == [amount]


def test_a_time_kept_as_text_is_refused(failures, sales):
    with pytest.raises(duckdb.Error, match="DATE or TIMESTAMP column, but it is VARCHAR"):
        failures(sales.cast({"ts": pl.String}), ROWS | {"time": "ts", "max_count": 0})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give a method"),
        (ROWS, "needs one tolerance"),
        (ROWS | {"max_count": 0, "top": 3}, "fixed share"),
        (ROWS | {"max_count": 0, "delay": "2h"}, "delay needs a time column"),
        (FEED | {"dealy": "2h"}, "Did you mean 'delay'"),
        (FEED | {"delay": "soon"}, "a duration"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(OptionError, match=message):
        failures_query("tested", arguments, datetime.now(UTC), "UTC")
