import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from tests.support.project import ROOT
from tests.support.running import DAYS, ROWS, changed, check, day, feed, save, write_checks

NIGHTLY = DAYS | {"baseline": "4w"}


def wild(*ids):
    return feed(5).with_columns(
        amount=pl.when(pl.col("id").is_in(ids)).then(9000).otherwise("amount")
    )


def tally(ran):
    return ran.code, ran.only["flagged"], ran.only["new"]


def start(prelude=""):
    code = f"{prelude}\nfrom polars_outliers.command.app import start\nstart()"
    command = [sys.executable, "-c", code, "check", "checks.toml", "--junit", "junit.xml"]
    return subprocess.Popen(
        [*command, "--as-of", day(21)],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )


def test_a_rerun_has_the_same_verdict_and_nothing_new():
    save(wild(7))
    assert [tally(check(ROWS)) for _ in range(2)] == [(1, 1, 1), (1, 1, 0)]
    assert tally(check(ROWS, extra=["--no-history"])) == (1, 1, 1)


def test_a_finding_is_known_in_any_order_format_or_type():
    save(wild(7))
    check(ROWS)
    wild(7, 8).reverse()[:, ::-1].cast({"day": pl.Float64}).write_csv("data.csv")
    ran = check(ROWS | {"source": "data.csv"})
    assert [(one["id"], one["is_new"]) for one in ran.only["findings"]] == [(8, True), (7, False)]


def test_another_copy_of_a_known_row_is_new():
    save(wild(7).select("amount"))
    check(ROWS)
    save(wild(7, 8).select("amount"))
    assert tally(check(ROWS)) == (1, 2, 1)


@pytest.mark.parametrize("keys", [ROWS, ROWS | {"time": "ts"}])
def test_an_id_outlasts_a_reload(keys):
    for load, new in ((1, 1), (2, 0)):
        save(wild(450).with_columns(load=load))
        assert tally(check(keys | {"id": "id"}, as_of=5)) == (1, 1, new)


def test_nights_without_a_run_are_judged_by_the_next():
    save(changed(feed(25), [21], 500))
    assert check(NIGHTLY, as_of=20).code == 0
    assert check(NIGHTLY | {"source": "gone.csv"}, as_of=22).code == 2
    assert [tally(check(NIGHTLY, as_of=24)) for _ in range(2)] == [(1, 1, 1), (1, 1, 0)]
    assert check(NIGHTLY, as_of=25).code == 0


@pytest.mark.parametrize("as_of", [21, 22])
def test_a_run_killed_while_it_reports_loses_nothing(as_of):
    save(changed(feed(25), [20], 500))
    write_checks(NIGHTLY)
    killer = """
import os
from polars_outliers.command.evidence import records
records.as_junit = lambda _: os._exit(9)"""
    with start(killer) as process:
        assert process.wait() == 9
    assert tally(check(NIGHTLY, as_of=as_of)) == (1, 1, 1)


def test_of_overlapping_runs_exactly_one_reports_a_finding_as_new():
    save(changed(feed(25), [20], 500))
    write_checks(NIGHTLY)
    outputs = [process.communicate()[0] for process in [start() for _ in range(3)]]
    assert sorted("(1 new, 0 known)" in output for output in outputs) == [False, False, True]
    assert all(output.startswith("FAILED") for output in outputs)


def test_a_finding_stays_new_until_its_evidence_is_written():
    save(wild(7))
    assert check(ROWS, extra=["--html", "data.parquet/report.html"]).code == 2
    assert tally(check(ROWS)) == (1, 1, 1)


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/histories/*.sql")), ids=lambda p: p.stem)
def test_every_format_version_still_knows_its_findings(stored):
    """These files are never rewritten. Each recorded the two checks below, as of day 20."""
    with closing(sqlite3.connect("checks.history.sqlite")) as connection:
        connection.executescript(stored.read_text())
    rows = changed(feed(20, 8, spread=0), [19], 500.5).with_columns(shop=pl.lit("café"))
    save(rows)
    ran = check(ROWS | {"time": "ts"}, NIGHTLY, as_of=20)
    assert [(one["flagged"], one["new"]) for one in ran.checks] == [(8, 0), (1, 0)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 99", "Upgrade"), ("PRAGMA application_id = 5", "not a run history")],
)
def test_a_newer_or_foreign_store_is_left_alone(statement, message):
    save(wild(7))
    check(ROWS)
    with closing(sqlite3.connect("checks.history.sqlite")) as connection:
        connection.execute(statement)
    before = Path(shutil.copy("checks.history.sqlite", "copy")).read_bytes()
    ran = check(ROWS)
    assert (ran.code, message in ran.output) == (2, True)
    assert Path("checks.history.sqlite").read_bytes() == before
