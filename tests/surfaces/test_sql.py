"""Behaviour of DuckDB that would otherwise give silent wrong results."""

import gc

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from polars_outliers.surfaces import sql_blocks, sql_macros
from tests.support.scenes import flagged, payments
from tests.support.surfaces import refused


@pytest.fixture
def tx(con):
    frame = payments()
    con.execute("CREATE TABLE tx AS FROM frame")
    return frame


@pytest.mark.parametrize(
    ("setup", "query"),
    [
        ("CREATE TEMP TABLE t AS FROM tx", "FROM outliers_knmod('t')"),
        ("CREATE VIEW v AS FROM tx", "FROM outliers_knmod('v')"),
        ("CREATE VIEW v AS FROM outliers_knmod('tx')", "FROM v"),
        ("CREATE SCHEMA s; CREATE TABLE s.t AS FROM tx", "FROM outliers_knmod('s.t')"),
        ('CREATE TABLE "my t" AS FROM tx', "FROM outliers_knmod('\"my t\"')"),
        ("BEGIN; CREATE TABLE t AS FROM tx", "FROM outliers_knmod('t')"),
        ("COPY tx TO 'tx.parquet'", "FROM outliers_knmod('./tx.parquet')"),
        ("COPY tx TO 'tx.csv'", "FROM outliers_knmod('tx.csv')"),
        ("SET threads = 1", "WITH src AS (FROM tx) FROM outliers_knmod('src')"),
        ("SET threads = 1", "FROM outliers_knmod('tx', ['ITEMS', 'Amount'])"),
    ],
)
def test_sources(con, tx, setup, query, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    con.execute(setup)
    assert_frame_equal(con.sql(query).pl(), tx.outliers.knmod())


def test_a_polars_frame_by_its_variable_name(con):
    sales = payments()
    assert_frame_equal(con.sql("FROM outliers_knmod('sales')").pl(), sales.outliers.knmod())


def test_a_read_only_database(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as writer:
        writer.execute("CREATE TABLE t AS FROM (VALUES (1), (2), (3), (4), (1000)) v(x)")
    with duckdb.connect(tmp_path / "shop.duckdb", read_only=True) as reader:
        po.register(reader)
        assert flagged(reader.sql("FROM outliers_knmod('t')").pl()) == [4]


def test_prepared_parameters(con, tx):
    query = "FROM outliers_knmod(?, ?, k := ?, suffix := ?)"
    result = con.sql(query, params=["tx", ["amount"], 7, "_a"]).pl()
    assert_frame_equal(result, tx.outliers.knmod(["amount"], k=7, suffix="_a"))


def test_many_row_groups_are_fitted_as_one_and_keep_their_order(con):
    frame = payments(300_000).with_row_index()
    con.execute("SET threads = 4; CREATE TABLE big AS FROM frame")
    assert_frame_equal(con.sql("FROM outliers_knmod('big')").pl(), frame.outliers.knmod())


def test_rows_that_arrive_out_of_order_get_their_own_results(con, tx, monkeypatch):
    source = "query_table(source)"
    shuffling = sql_macros._MACRO.replace(source, f"{source} ORDER BY random()")
    monkeypatch.setattr(sql_macros, "_MACRO", shuffling)
    monkeypatch.setattr(sql_blocks, "_MOST_ROWS", 250)
    po.register(con)
    result = con.sql("FROM outliers_knmod('tx')").pl()
    assert_frame_equal(result, tx.outliers.knmod(), check_row_order=False)


def test_a_later_filter_or_limit_does_not_run_first(con, tx):
    result = con.sql("FROM outliers_knmod('tx') WHERE items > 3 LIMIT 20").pl()
    assert_frame_equal(result, tx.outliers.knmod().filter(pl.col("items") > 3).head(20))


def test_a_column_that_is_all_null_still_has_every_row(con, tx):
    query = "SELECT outlier_reason FROM outliers_knmod('tx', threshold := 1e9)"
    assert con.sql(query).fetchall() == [(None,)] * len(tx)


def test_types_that_polars_lacks_pass_through(con, tx):
    con.execute(
        """CREATE TABLE odd AS SELECT amount::HUGEINT AS amount, uuid() AS u,
        INTERVAL 1 MONTH AS i, MAP {1: INTERVAL 1 DAY} AS m, union_value(a := 1) AS un,
        'a'::ENUM('a') AS e, '01'::BIT AS b, 1::VARIANT AS v, '10:00:00+02'::TIMETZ AS t,
        1::BIGNUM AS n, [1.5]::DECIMAL(4, 1)[] AS l FROM tx"""
    )
    result = con.sql("FROM outliers_knmod('odd', group_by := 'e')")
    assert result.types[:11] == con.sql("FROM odd").types
    assert result.filter("is_outlier").select("amount").fetchall() == [(912,)]


def test_a_zoned_time_is_shown_in_the_connections_zone(con):
    con.execute(
        """SET TimeZone = 'Asia/Tokyo'; CREATE TABLE t AS
        SELECT to_timestamp(if(range = 0, 0, 1.7e9 + range)) AS ts FROM range(99)"""
    )
    reasons = con.sql("SELECT outlier_reason FROM outliers_knmod('t', 'ts') WHERE is_outlier")
    assert reasons.fetchall()[0][0].startswith("ts 1970-01-01 09:00:00, ")


def test_an_infinite_date_is_flagged(con):
    con.execute(
        """CREATE TABLE t AS SELECT DATE '2026-01-01' + range::INT AS day FROM range(99)
        UNION ALL SELECT DATE 'infinity'"""
    )
    reasons = con.sql("SELECT outlier_reason FROM outliers_knmod('t', 'day') WHERE is_outlier")
    assert [reason[:23] for (reason,) in reasons.fetchall()] == ["day infinity, expected "]


@pytest.mark.parametrize(("name", "message"), [("__po_row", "reserved"), ("IS_OUTLIER", "suffix")])
def test_clashing_names_are_refused(con, tx, name, message):
    with refused(message):
        con.sql(f"WITH t AS (SELECT *, 1 AS {name} FROM tx) FROM outliers_knmod('t')").pl()


def test_a_misspelled_column_is_refused_on_an_empty_table(con, tx):
    with refused("amont"):
        con.sql("WITH t AS (FROM tx LIMIT 0) FROM outliers_knmod('t', 'amont')").pl()


def test_registering_again_and_through_a_cursor_that_closes():
    connection = duckdb.connect()
    cursor = connection.cursor()
    po.register(cursor)
    cursor.close()
    del cursor
    gc.collect()
    sales = payments()
    for user in (connection, connection, connection.cursor()):
        po.register(user)
        assert_frame_equal(user.sql("FROM outliers_knmod('sales')").pl(), sales.outliers.knmod())


@pytest.mark.parametrize("ending", ["ROLLBACK", "COMMIT"])
def test_registering_inside_transactions(ending):
    connection, sales = duckdb.connect(), payments()
    users = (connection, connection.cursor())
    for user in users:
        user.execute("BEGIN; CREATE TEMP TABLE t AS SELECT sin(1)")
    for step in ("SELECT 1", ending, "SELECT 1"):
        for user in users:
            user.execute(step)
            po.register(user)
            assert flagged(user.sql("FROM outliers_knn('sales')").pl()) == flagged(po.knn(sales))


def test_each_outer_row_of_a_correlated_call_gets_its_own_answer(con, tx):
    query = """SELECT n, outlier_score FROM (VALUES (3), (9), (20)) v(n),
        LATERAL (FROM outliers_knn('tx', k := n)) ORDER BY ALL"""
    expected = [tx.outliers.knn(k=k).select("outlier_score", n=k) for k in (3, 9, 20)]
    expected = pl.concat(expected).select("n", "outlier_score").sort(pl.all())
    assert_frame_equal(con.sql(query).pl(), expected)

    query = """SELECT (WITH few AS (FROM tx WHERE items <= n)
        SELECT max(outlier_score) FROM outliers_knn('few')) FROM (VALUES (-1), (2), (4)) v(n)
        ORDER BY n"""
    tops = [po.knn(tx.filter(pl.col("items") <= n))["outlier_score"].max() for n in (-1, 2, 4)]
    assert con.sql(query).fetchall() == [(top,) for top in tops]
