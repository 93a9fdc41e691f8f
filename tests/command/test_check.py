"""The checks file, verdicts and exit status."""

from pathlib import Path

import duckdb
import polars as pl
import pytest

import polars_outliers as po
from tests.support.running import DAYS, ROWS, check, feed, invoke, save, write_checks

CLEAN = feed(20)
DIRTY = CLEAN.with_columns(amount=pl.when(pl.col("id") == 77).then(9000).otherwise("amount"))


@pytest.mark.parametrize(
    ("rows", "keys", "code", "status"),
    [
        (CLEAN, {}, 0, "passed"),
        (DIRTY, {}, 1, "failed"),
        (DIRTY, {"max_count": 1}, 0, "passed"),
        (DIRTY, {"severity": "warn"}, 0, "warned"),
        (CLEAN.clear(), {"severity": "warn"}, 3, "not evaluated"),
        (CLEAN, {"features": ["amont"]}, 2, "error"),
    ],
)
def test_verdicts(rows, keys, code, status):
    save(rows)
    ran = check(ROWS | keys)
    assert (ran.code, ran.only["status"]) == (code, status)


@pytest.mark.parametrize("keys", [ROWS, DAYS, ROWS | {"time": "ts"}, DAYS | {"baseline": "4w"}])
@pytest.mark.parametrize("form", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("rows", "as_of"),
    [
        (CLEAN.clear(), 20),
        (CLEAN.head(3), 1),
        (CLEAN.with_columns(amount=pl.lit(None, pl.Float64)), 20),
        (CLEAN.with_columns(amount=pl.when(pl.col("id") % 4 == 0).then("amount")), 20),
    ],
    ids=["empty", "short", "null", "mostly null"],
)
def test_too_little_is_not_evaluated(rows, as_of, form, keys):
    getattr(rows, f"write_{form}")(f"data.{form}")
    ran = check(keys | {"source": f"data.{form}"}, as_of=as_of)
    assert (ran.code, ran.only["status"]) == (3, "not evaluated"), ran.output


@pytest.mark.parametrize(
    ("rows", "keys", "cause"),
    [
        (CLEAN.with_columns(b=pl.lit(None, pl.Int64)), ROWS | {"features": ["amount", "b"]}, "'b'"),
        (CLEAN.with_columns(ts=pl.when(pl.col("id") % 2 == 0).then("ts")), DAYS, "have no 'ts'"),
        (feed(20, per_day=1), DAYS | {"min_rows": 1}, "a row method"),
        (CLEAN[:1], ROWS, "only 1 row"),
        (CLEAN[:1], ROWS | {"max_unjudged_share": 1}, "only 1 row"),
    ],
)
def test_the_message_says_what_was_too_little(rows, keys, cause):
    save(rows)
    ran = check(keys, as_of=20)
    assert (ran.code, cause in ran.output) == (3, True), ran.output


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"baseline": "9000y"}, "which is too far"),
        ({"exclude": [["2026-02-01", "9999-12-31"]], "id": ["id", "id"]}, "PASSED"),
        ({"model": "~nobody-at-all/m.model"}, "Cannot read the model"),
    ],
)
def test_far_fetched_keys_get_a_verdict_or_a_plain_error(keys, message):
    save(CLEAN)
    assert message in check(ROWS | {"time": "ts"} | keys, as_of=20).output


def test_a_certain_failure_is_not_hidden_by_unjudged_rows():
    save(DIRTY.with_columns(amount=pl.when(pl.col("id") < 500).then("amount")))
    assert check(ROWS).code == 1
    assert check(ROWS | {"max_count": None, "max_share": 0.001}).code == 3


def test_a_broken_check_does_not_stop_the_others():
    save(DIRTY)
    Path("bad.parquet").write_text("not Parquet")
    model = {"source": "data.parquet", "model": "gone.model", "max_count": 0}
    ran = check(ROWS | {"source": "gone/*.csv"}, ROWS | {"source": "bad.parquet"}, model, ROWS)
    assert [one["status"] for one in ran.checks] == ["error"] * 3 + ["failed"]
    assert ran.code == 2
    for cause in ("No file matches gone/*.csv", "Cannot read bad.parquet", "gone.model"):
        assert cause in ran.output


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_shares": 0.1}, "Did you mean 'max_share'"),
        ({"groupby": "shop"}, "Did you mean 'group_by'"),
        ({"method": "knmood"}, "Did you mean 'knmod'"),
        ({"method": None}, "Give a method"),
        ({"max_count": None}, "one tolerance"),
        ({"max_count": "3"}, "max_count must be"),
        ({"features": None}, "name its features"),
        ({"features": [1]}, "features must be"),
        ({"contamination": 0.1}, "fixed share"),
        ({"severity": "warning"}, "severity must be"),
        ({"source": None}, "Give either source"),
        ({"baseline": "4w"}, "baseline needs a time column"),
        ({"time": "ts", "baseline": "4 weeks"}, "baseline must be a duration"),
        ({"time": "ts", "exclude": ["8 Feb"]}, "exclude takes a date"),
        ({"time": "ts", "time_zone": "Paris"}, "time_zone must be"),
        ({"name": "check 0"}, "Another check"),
        ({"model": "\0"}, "model must be"),
    ],
)
def test_the_whole_file_is_validated_before_any_check_runs(keys, message):
    save(CLEAN)
    ran = check(ROWS, ROWS | keys)
    assert (ran.code, ran.checks) == (2, [])
    assert message in ran.output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no checks"),
        ("[check]\nname='a'", "[[check]]"),
        ("[[checks]]", "'check'"),
        ("=", "line 1"),
    ],
)
def test_a_file_of_the_wrong_shape(text, message):
    Path("c.toml").write_text(text)
    result = invoke("check", "c.toml")
    assert (result.exit_code, message in result.output) == (2, True)


def test_paths_are_relative_to_the_file(monkeypatch, tmp_path):
    save(DIRTY)
    po.fit(CLEAN, "knmod", "amount").save("m.model")
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("CREATE TABLE sales AS FROM 'data.parquet'")
    queried = ROWS | {"source": None, "database": "shop.duckdb"}
    write_checks(
        ROWS | {"source": "*.parquet", "model": "m.model"},
        queried | {"table": "sales"},
        queried
        | {"query": "SELECT s.amount, INTERVAL 1 DAY FROM sales s JOIN 'data.parquet' USING (id)"},
    )
    before = Path("shop.duckdb").read_bytes()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert invoke("check", "../checks.toml").output.endswith("3 failed\n")
    assert (tmp_path / "checks.history.sqlite").exists()
    assert (tmp_path / "shop.duckdb").read_bytes() == before


@pytest.mark.parametrize("query", ["DROP TABLE t", "COPY t TO 'x.csv'", "FROM t; FROM t"])
def test_a_query_can_only_read(query):
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS amount")
    ran = check(ROWS | {"source": None, "database": "shop.duckdb", "query": query})
    assert (ran.code, "one SELECT" in ran.output, Path("x.csv").exists()) == (2, True, False)


def test_only_runs_the_named_check():
    save(DIRTY)
    assert check(ROWS, ROWS | {"max_count": 9}, extra=["--only", "check 1"]).code == 0
    assert "Did you mean 'check 0'" in check(ROWS, extra=["--only", "chek 0"]).output


@pytest.mark.parametrize(
    ("source", "extra"),
    [
        ("data.parquet", ["--html", "checks.toml"]),
        ("data.parquet", ["--junit", "data.parquet"]),
        ("data.parquet", ["--junit", "checks.history.sqlite"]),
        ("*.parquet", ["--rows", "."]),
        (".", ["--rows", "evidence"]),
    ],
)
def test_an_output_is_never_an_input(source, extra):
    save(DIRTY)
    ran = check(ROWS | {"source": source}, extra=extra)
    assert (ran.code, ran.checks) == (2, [])
    assert pl.read_parquet("data.parquet").equals(DIRTY)
