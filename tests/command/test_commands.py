"""demo, scan, fit and sql."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.project import ROOT
from tests.support.running import invoke

PAYMENTS = po.make_transactions(2000)


@pytest.fixture(autouse=True)
def payments_file(in_empty_folder):
    PAYMENTS.write_parquet("pay.parquet")


def test_demo_finds_what_it_planted():
    output = invoke("demo").output
    assert "items 778, expected about" in output
    assert "corner cafe  2026-02-03" in output


def test_scan_shows_the_columns_and_the_reasons():
    output = invoke("scan", "pay.parquet", "-g", "merchant", "--top", "2").output
    assert "features: ts, amount, items, checkout_seconds; group by: merchant" in output
    assert "payment_id (identifier)" in output
    assert output.count("expected about") == 2


@pytest.mark.parametrize(
    ("arguments", "method", "options"),
    [
        ("-m lof -k 9 --set metric=manhattan", "lof", {"k": 9, "metric": "manhattan"}),
        ("--set suffix=_a --set seed=3", "detect", {"suffix": "_a", "seed": 3}),
        ("-m conditional --given merchant", "conditional", {"given": "merchant"}),
        ("-m collective --time ts --every 1w", "collective", {"time": "ts", "every": "1w"}),
    ],
)
def test_scan_writes_what_the_library_returns(arguments, method, options):
    invoke("scan", "pay.parquet", "-f", "amount", "-o", "out/all.parquet", *arguments.split())
    expected = getattr(po, method)(PAYMENTS, "amount", **options)
    assert_frame_equal(pl.read_parquet("out/all.parquet"), expected)


def test_fit_then_score_keys_that_only_look_like_numbers():
    keyed = PAYMENTS.with_columns(pl.col("merchant").replace("corner cafe", "12"))
    keyed.write_csv("history.csv")
    keyed.filter(merchant="12").write_csv("today.csv")
    invoke("fit", "history.csv", "-g", "merchant", "-o", "m.model")
    invoke("scan", "today.csv", "--model", "m.model", "-o", "out.parquet")
    expected = keyed.filter(merchant="12").outliers.score("m.model")
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)


@pytest.mark.parametrize("path", sorted(ROOT.glob("sql/*.sql")), ids=lambda path: path.name)
def test_sql_runs_each_ready_made_file(path):
    result = invoke("sql", path, "-t", "payments=pay.parquet")
    assert (result.exit_code, result.output.splitlines()[-1][0] != "0") == (0, True)


def test_a_database_is_read_and_cannot_be_changed():
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("CREATE TABLE t AS FROM 'pay.parquet'")
    invoke("sql", "FROM outliers_knmod('t')", "-d", "shop.duckdb", "-o", "a.parquet")
    invoke("scan", "shop.duckdb", "--table", "t", "-m", "knmod", "-o", "b.parquet")
    for name in ("a.parquet", "b.parquet"):
        assert_frame_equal(pl.read_parquet(name), PAYMENTS.outliers.knmod())
    assert "read-only" in invoke("sql", "DROP TABLE t", "-d", "shop.duckdb").output


@pytest.mark.parametrize(
    "arguments",
    [
        ["scan", "pay.parquet", "-o", "./pay.parquet"],
        ["scan", "pay.parquet", "-o", "link.parquet"],
        ["scan", "*.parquet", "-o", "new.parquet"],
        ["fit", "pay.parquet", "-o", "pay.parquet"],
        ["sql", "FROM 'p*.parquet' LIMIT 1", "-o", "pay.parquet"],
        ["sql", "FROM pay.parquet LIMIT 1", "-o", "pay.parquet"],
        ["sql", "FROM t LIMIT 1", "-t", "t=pay.parquet", "-o", "pay.parquet"],
    ],
)
def test_an_output_never_overwrites_an_input(arguments):
    Path("link.parquet").symlink_to("pay.parquet")
    result = invoke(*arguments)
    assert (result.exit_code, "Write elsewhere" in result.output) == (2, True)
    assert_frame_equal(pl.read_parquet("pay.parquet"), PAYMENTS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scan", "gone.csv"], "No file matches gone.csv"),
        (["scan", "pay.parquet", "--role", "items=number"], "roles must be"),
        (["scan", "pay.parquet", "--set", "sed=3"], "Did you mean 'seed'"),
        (["scan", "pay.parquet", "-o", "out.xlsx"], "must end in"),
        (["scan", "gone.duckdb", "--table", "t"], "no database"),
        (["sql", "gone.sql"], "gone.sql"),
        (["sql", "FROM outliers_knmod('payments')"], "--table NAME=FILE"),
        (["sql", "FROM outliers_knmod('payments', 'amont')", "--demo"], "Did you mean 'amount'"),
        (["check", "gone.toml"], "Cannot read gone.toml"),
        (["check", "gone.toml", "--as-of", "yesterday"], "--as-of takes"),
    ],
)
def test_user_errors_name_their_cause(arguments, message):
    result = invoke(*arguments)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert ".py" not in result.output


def test_text_stays_text_in_a_spreadsheet_and_a_terminal():
    notes = ["=1+1", "+x", "-x", "@x", "\tx", "\x1b[2J[red]x"]
    rows = pl.DataFrame({"=note": notes, "n": [-1, -2, -3, -4, -5, -9000]})
    rows.write_parquet("odd.parquet")
    assert "\\x1b[2J[red]x" in invoke("scan", "odd.parquet", "-o", "out.csv").output
    written = pl.read_csv("out.csv")
    assert written["'=note"].to_list() == [f"'{note}" for note in notes[:5]] + notes[5:]
    assert written["n"].equals(rows["n"])


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal_only():
    command = [sys.executable, "-m", "polars_outliers", "scan", "pay.parquet"]
    options = {"env": os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm"}, "check": True}
    assert subprocess.run(command, capture_output=True, **options).stderr == b""
    ours, theirs = os.openpty()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, **options)
    assert b"Scoring with detect" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
