"""From `init` to a team that is told what is new, and can answer."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.listener import listening
from tests.support.project import ROOT
from tests.support.running import ROWS, Ran, changed, check, day, feed, invoke, save, write_checks
from trials.feeds import DAY, FIRST_DAY, orders

NUMBER = (DAY - FIRST_DAY).dt.total_days()
ORDERS = orders(np.random.default_rng(0).poisson(300, 60))
MONITOR = {"source": "data.parquet", "method": "monitor", "time": "ts", "every": "1d"}
PRICE = pl.col("price")
KILLED = """
import os
from polars_outliers.command import notify
from polars_outliers.command.evidence import records
{} = lambda *_: os._exit(9)
from polars_outliers.command.app import start
start()"""


@pytest.fixture
def listener(monkeypatch):
    with listening() as server:
        monkeypatch.setenv("SLACK_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def notify():
    file = Path("checks.toml")
    file.write_text('notify = ["${SLACK_URL}"]\n' + file.read_text())


def night(number):
    result = invoke("check", "checks.toml", "--as-of", day(number), "--json", "results.json")
    return Ran(
        result.exit_code, result.output, json.loads(Path("results.json").read_text())["checks"]
    )


def killed_in(function, number):
    arguments = ["check", "checks.toml", "--as-of", day(number), "--junit", "junit.xml"]
    command = [sys.executable, "-c", KILLED.format(function), *arguments]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True)
    assert done.returncode == 9, done.stderr


def states(ran):
    return [(one["kind"], one["finding_state"]) for one in ran.only["findings"]]


def accept(ran, *options, place=0):
    result = invoke("accept", "checks.toml", ran.only["findings"][place]["finding_id"], *options)
    assert result.exit_code == 0, result.output


def having(first, last=999, rows=ORDERS, where=True, **columns):
    inside = NUMBER.is_between(first, last) & where
    return rows.with_columns(
        pl.when(inside).then(new).otherwise(name).alias(name) for name, new in columns.items()
    )


def test_the_whole_story(listener):
    def load(days, rows=ORDERS):
        save(rows.filter(days > NUMBER))

    load(40)
    assert "0 alerts in 34 nights" in invoke("init", "data.parquet").output
    notify()
    assert (night(40).code, listener.take()) == (0, [])

    killed_in("records.as_junit", 41)  # the feed is late
    assert states(night(41)) == [("volume", "new")]
    assert states(night(41)) == [("volume", "ongoing")]
    (message,) = listener.take()
    assert "no rows, expected about" in message

    load(42, having(40, 40, price=PRICE * 100))  # it arrives, in cents
    listener.is_up = False
    ran = night(42)
    assert (ran.code, states(ran)) == (1, [("scale", "new")])
    assert "Could not notify receiver 1" in ran.output
    listener.is_up = True
    assert states(night(42)) == [("scale", "ongoing")]
    (message,) = listener.take()
    assert "1 new, 1 resolved" in message
    assert "price is 100 times its usual size" in message

    load(43)  # it is mended
    killed_in("notify.send", 43)
    assert night(43).code == 0
    (message,) = listener.take()
    assert f"resolved {ran.only['findings'][0]['finding_id']} - scale in price" in message

    dearer = having(43, price=(PRICE * 1.8).round(2))  # prices rise for good
    load(60, dearer)
    ran, again = night(44), night(45)
    assert (states(ran), states(again)) == ([("scale", "new")], [("scale", "ongoing")])
    assert ran.only["findings"][0]["finding_id"] == again.only["findings"][0]["finding_id"]
    assert len(listener.take()) == 1
    accept(ran, "--new-normal", "--note", "the new price list")
    assert [night(number).code for number in (45, 46, 55)] == [0, 0, 0]
    assert listener.take() == []

    load(60, dearer.drop("discount"))
    ran = night(56)
    assert (ran.code, states(ran)) == (1, [("schema", "new")])
    assert states(night(57)) == [("schema", "ongoing")]
    (message,) = listener.take()
    assert "the column discount is gone" in message
    accept(ran)
    assert (night(58).only["findings"], listener.take()) == ([], [])

    stored = Path("checks.history.sqlite").read_bytes()
    assert not any(text in stored for text in (b"s3cr3t", b"Germany", b"S1001"))


def test_an_accepted_finding_passes_until_it_is_undone_or_grows_worse():
    rows = having(40, where=pl.col("order_id") % 10 == 0, price=None)
    save(having(44, rows=rows, price=None))
    accept(ran := check(MONITOR, as_of=41), "--note", "a new till")
    assert "a new till" in invoke("accept", "checks.toml", "--list").output
    assert (night(42).code, states(night(42))) == (0, [("nulls", "accepted")])
    accept(ran, "--undo")
    assert "Nothing" in invoke("accept", "checks.toml", "--list").output
    assert night(43).code == 1
    accept(ran)
    assert night(44).code == 0
    ran = night(45)
    assert (states(ran), ran.code) == ([("nulls", "new")], 1)
    assert "no finding 'abcd1234'" in invoke("accept", "checks.toml", "abcd1234").output


def test_a_new_normal_excuses_no_other_fault_of_its_night():
    save(having(40, price=PRICE * 100, quantity=None))
    ran = check(MONITOR, as_of=41)
    accept(ran, "--new-normal", place=states(ran).index(("scale", "new")))
    assert states(night(43)) == [("nulls", "ongoing")]


def test_a_new_normal_is_for_its_own_group():
    factor = pl.col("country").replace_strict({"Germany": 4, "France": 100}, default=1)
    save(having(40, price=PRICE * factor))
    ran = check(MONITOR | {"group_by": "country"}, as_of=41)
    accept(
        ran, "--new-normal", place=[one["country"] for one in ran.only["findings"]].index("Germany")
    )
    assert [one["country"] for one in night(48).only["findings"]] == ["France"]


def test_what_a_silent_run_saw_is_told_by_the_next(listener):
    save(having(40, price=None))
    write_checks(MONITOR)
    notify()
    invoke("check", "checks.toml", "--as-of", day(41), "--no-notify")
    assert (states(night(42)), len(listener.take())) == ([("nulls", "ongoing")], 1)


def test_a_window_from_before_the_first_run_is_watched_for_rewrites():
    save(ORDERS)
    assert check(MONITOR, as_of=41).code == 0
    save(having(35, 35, price=PRICE * 100))
    assert states(night(42)) == [("scale", "new")]


def test_init_watches_each_metric_of_a_daily_table_and_joins_daily_files():
    daily = ORDERS.group_by(DAY, "country").agg(pl.mean("price")).filter(pl.col("country") < "N")
    daily = having(59, rows=daily, where=pl.col("country") == "France", price=PRICE * 100)
    Path("in").mkdir()
    for (start,), part in daily.group_by("ts"):
        part.write_csv(f"in/{start}.csv")
    output = invoke("init", *Path("in").iterdir()).output
    assert "in: 1 alert in" in output
    assert "times its usual size" in output


def test_a_fault_outlasts_the_baseline_and_its_end_is_no_finding():
    save(having(40, 190, orders([60] * 300), price=PRICE * 100))
    assert check(MONITOR, as_of=41).code == 1
    assert [night(number).code for number in (100, 150, 191)] == [1, 1, 1]
    assert [night(number).code for number in (192, 250, 290)] == [0, 0, 0]


def test_a_fault_at_the_start_of_the_baseline_is_not_learned_with_no_history():
    save(having(100, 140, orders([60] * 240), price=PRICE * 100))
    assert [check(MONITOR, as_of=n, extra=["--no-history"]).code for n in (200, 220)] == [0, 0]


def test_a_night_with_no_rows_resolves_nothing():
    save(having(39, price=None).filter(NUMBER % 7 < 5))
    ran = [check(MONITOR, as_of=number) for number in range(40, 44)]
    assert [(one.code, one.only["new"], one.only["resolved"]) for one in ran] == [
        (1, 1, []),
        (0, 0, []),
        (0, 0, []),
        (1, 0, []),
    ]


def test_rows_of_a_rewritten_window_are_judged_again_and_can_be_accepted(listener):
    save(feed(30))
    write_checks(ROWS | {"time": "ts"})
    notify()
    assert [night(number).code for number in (27, 28)] == [0, 0]
    save(changed(feed(30), [26], pl.when(pl.col("id") == 2650).then(9000).otherwise("amount")))
    ran = night(29)
    assert (ran.code, [one["id"] for one in ran.only["findings"]]) == (1, [2650])
    assert f"judged again: {day(26)}" in ran.output
    assert "amount 9000" in listener.take()[0]
    accept(ran)
    assert (night(29).code, night(30).code, listener.take()) == (0, 0, [])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda rows: rows.with_columns(tax=0.2), "tax is a new column"),
        (
            lambda rows: rows.cast({"price": pl.String}),
            "price holds text, and used to hold numbers",
        ),
    ],
)
def test_a_changed_schema_is_a_finding_until_it_changes_back(change, reason):
    save(ORDERS)
    assert check(MONITOR, as_of=40).code == 0
    save(change(ORDERS))
    assert (reason in (ran := night(41)).output, ran.code) == (True, 1)
    save(ORDERS.cast({"quantity": pl.Int32}))
    assert (len((ran := night(42)).only["resolved"]), ran.code) == (1, 0)


def test_a_message_is_short_and_its_values_stay_text(listener):
    hostile = "<!channel> @here *x* [a](http://b.c) _y_\n# z"
    save(having(40, country=pl.lit(hostile), where=pl.col("order_id") % 5 == 0))
    write_checks(*[MONITOR] * 14)
    notify()
    night(41)
    (message,) = listener.take()
    assert "channel" in message
    assert not any(mark in message for mark in ("<", "@", "*", "[", "://", " _", "#"))
    assert len(message.splitlines()) <= 12


def test_a_check_or_a_file_that_cannot_run_is_told_of(listener):
    write_checks(MONITOR)
    notify()
    assert night(41).code == 2
    assert "could not run" in listener.take()[0]
    write_checks(MONITOR | {"evry": "1d"})
    notify()
    assert invoke("check", "checks.toml").exit_code == 2
    assert "unknown key 'evry'" in listener.take()[0]
    invoke("check", "checks.toml", "--no-notify")
    assert listener.take() == []


def test_only_the_receiver_that_missed_a_message_gets_it_later(listener, monkeypatch):
    save(having(40, 40, price=None))
    write_checks(MONITOR)
    file = Path("checks.toml")
    file.write_text('notify = ["${SLACK_URL}", "${OTHER}"]\n' + file.read_text())
    monkeypatch.setenv("OTHER", "nothing://hunter2secret")
    ran = night(41)
    assert "receiver 2" in ran.output
    assert "hunter2" not in ran.output + Path("results.json").read_text()
    assert len(listener.take()) == 1
    with listening() as other:
        monkeypatch.setenv("OTHER", other.url)
        assert night(41).code == 1
        assert (len(listener.take()), len(other.take())) == (0, 1)
    with closing(sqlite3.connect("checks.history.sqlite")) as history:
        assert history.execute("SELECT count(*) FROM outbox").fetchone() == (0,)


@pytest.mark.parametrize(
    "keys", [MONITOR, ROWS | {"features": "price", "time": "ts", "max_count": 20}]
)
def test_backtest_agrees_with_the_nights_and_touches_no_history(keys):
    rows = having(104, 105, orders([80] * 112), price=PRICE * 100).filter(NUMBER != 108)
    save(rows)
    write_checks(keys)
    result = invoke("backtest", "checks.toml", "--nights", 12, "--json", "-")
    (replayed,) = json.loads(result.stdout)["checks"]
    assert not Path("checks.history.sqlite").exists()
    assert (result.exit_code, replayed["alerts_per_100_nights"]) == (0, 25)
    nightly = [night(number).only["status"] for number in range(101, 113)]
    assert [one["status"] for one in replayed["nights"]] == nightly


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            ORDERS.with_columns(updated_at=pl.col("ts").max()).select(
                "updated_at", pl.exclude("updated_at")
            ),
            'time = "ts"\nevery = "1d"',
        ),
        (
            ORDERS.with_columns(ts=DAY.dt.to_string("%Y%m%d").cast(int)).rename({"ts": "day"}),
            'time = "day"',
        ),
        (ORDERS.filter(NUMBER < 4), 'every = "1h"'),
        (ORDERS.filter(NUMBER % 7 == 0), 'every = "1w"'),
        (ORDERS.rename({"ts": 'a "${B}" time'}), 'time = "a \\"$${B}\\" time"'),
        (ORDERS.with_columns(pl.col("ts").dt.to_string("%Y-%m-%dT%H:%M:%S")), 'time = "ts"'),
        (ORDERS.drop("ts"), 'method = "detect"'),
    ],
)
def test_init_finds_the_time_and_the_window(rows, expected):
    save(rows)
    result = invoke("init", "data.parquet", "-o", "quality/checks.toml")
    assert (result.exit_code, "could not run" in result.output) == (0, False), result.output
    text = Path("quality/checks.toml").read_text()
    assert expected in text
    assert "exists already" in invoke("init", "data.parquet", "-o", "quality/checks.toml").output
    assert Path("quality/checks.toml").read_text() == text


def test_init_takes_several_sources_and_writes_no_secret():
    save(ORDERS)
    ORDERS.with_columns(pl.col("ts").dt.to_string("%d.%m.%Y %H:%M")).write_csv(
        "data.csv", separator=";"
    )
    assert invoke("init", "data.parquet", "data.csv").output.count("0 alerts") == 2
    result = invoke(
        "init", "postgresql://me:hunter2@127.0.0.1/shop", "--table", "t", "-o", "b.toml"
    )
    assert (result.exit_code, "hunter2" in result.output, Path("b.toml").exists()) == (
        2,
        False,
        False,
    )


def test_defaults_reach_the_checks_that_can_use_them_and_variables_are_filled_in(monkeypatch):
    save(ORDERS.filter(NUMBER != 42))
    Path("checks.toml").write_text(
        """\ufeff[defaults]
        source = "${FEED}.parquet"
        holidays = "US"
        max_share = 0.05
        k = 8
        [[check]]
        name = "feed $${FEED}"
        method = "monitor"
        time = "ts"
        every = "1d"
        [[check]]
        name = "rows"
        method = "knn"
        features = ["price"]
        max_count = 500""",
        "utf-8",
    )
    assert "environment variable FEED" in invoke("check", "checks.toml").output
    monkeypatch.setenv("FEED", "data")
    ran = night(43)
    assert (ran.code, [one["name"] for one in ran.checks]) == (0, ["feed ${FEED}", "rows"])


def test_a_column_that_the_latest_file_lacks_is_gone():
    Path("in").mkdir()
    ORDERS.filter(NUMBER < 40).write_parquet("in/1.parquet")
    assert check(MONITOR | {"source": "in"}, as_of=40).code == 0
    ORDERS.filter(NUMBER >= 40).drop("price").write_parquet("in/2.parquet")
    ran = night(41)
    assert "the column price is gone" in ran.output
    accept(ran)
    assert night(42).only["findings"] == []
