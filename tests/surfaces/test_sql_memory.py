"""Tables past the memory_limit, and what a query leaves behind."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from polars_outliers.surfaces import sql_blocks, sql_call, sql_leases
from tests.support.surfaces import literal, refused

FEED = """SELECT range AS id, ['a', 'b', 'c'][range % 3 + 1] AS shop,
    TIMESTAMP '2026-01-05' + to_microseconds(range * (2592000000000 // {0})) AS ts,
    sin(range) + if(range > 0.9 * {0}, 3, 0) AS v FROM range({0})"""
DAILY = {"group_by": "shop", "time": "ts", "every": "1d"}
IN_SQL = ", ".join(f"{name} := '{value}'" for name, value in DAILY.items())


@pytest.fixture
def files(con, tmp_path, monkeypatch):
    """Blocks are small, and all go to disk. These are their files."""
    opened, make = [], sql_blocks._nameless_file
    monkeypatch.setattr(sql_blocks, "_MOST_ROWS", 5000)
    monkeypatch.setattr(sql_call, "_SHARE_OF_MEMORY", 2**62)
    monkeypatch.setattr(
        sql_blocks, "_nameless_file", lambda folder: opened.append(make(folder)) or opened[-1]
    )
    con.execute(f"SET temp_directory = {literal(str(tmp_path / 'spilled'))}")
    con.execute(f"CREATE TABLE t AS {FEED.format(18_000)}")
    return opened


def test_blocks_on_disk_give_the_answers_of_polars(con, files, tmp_path):
    rows = con.sql("FROM t").pl()
    po.fit(rows[:3000], "knn", "v", group_by="shop").save(knn := tmp_path / "knn")
    po.fit(rows[:12_000], "collective", "v", **DAILY).save(days := tmp_path / "days")
    calls = {
        f"score('t', {literal(str(knn))})": po.score(rows, knn),
        f"score('t', {literal(str(days))})": po.score(rows, days),
        f"score('t', {literal(str(days))}, output := 'rows')": po.score(rows, days, output="rows"),
        f"collective('t', 'v', {IN_SQL})": po.collective(rows, "v", **DAILY),
        f"monitor('t', {IN_SQL})": po.monitor(rows, **DAILY),
        "knn('t', 'v')": po.knn(rows, "v"),
    }
    for call, expected in calls.items():
        assert_frame_equal(con.sql(f"FROM outliers_{call}").pl(), expected)
    assert [file.closed for file in files] == [True] * len(calls)
    assert {path.name for path in tmp_path.iterdir()} == {"knn", "days"}


@pytest.mark.parametrize(
    "key",
    [
        "if(id < 6000, upper(shop), shop) COLLATE NOCASE",
        f"if(shop = 'a' AND id > 15000, '{10**50}', ascii(shop)::VARCHAR)::BIGNUM",
    ],
)
def test_a_key_means_the_same_in_every_block(con, files, key):
    con.execute(f"CREATE VIEW keyed AS SELECT * REPLACE ({key} AS shop) FROM t")
    windows = f"outliers_collective('keyed', 'v', {IN_SQL})"
    found = con.sql(f"SELECT sum(n_rows) FROM {windows} GROUP BY shop ORDER BY 1").fetchall()
    assert found == con.sql("SELECT count(*) FROM keyed GROUP BY shop ORDER BY 1").fetchall()


@pytest.mark.parametrize("threads", [1, 8])
def test_nothing_outlives_a_query_that_stops_early(con, files, threads, tmp_path):
    po.fit(con.sql("FROM t LIMIT 900").pl(), "ospca", ["id", "v"]).save(tmp_path / "m")
    con.execute(f"SET threads = {threads}")
    before, scored = set(sql_leases._held), f"outliers_score('t', {literal(str(tmp_path / 'm'))})"
    assert len(con.sql(f"FROM {scored} LIMIT 3").fetchall()) == 3
    with pytest.raises(duckdb.Error, match="mine"):
        con.sql(f"FROM {scored} WHERE if(outlier_score >= 0, error('mine'), true)").fetchall()
    con.execute("SELECT 1").fetchall()
    assert [file.closed for file in files] == [True, True]
    assert set(sql_leases._held) <= before


@pytest.mark.parametrize("setting", ["temp_directory = ''", "temp_file_encryption = true"])
def test_no_file_where_duckdb_would_write_no_plain_one(con, files, setting):
    con.execute(f"SET {setting}")
    assert len(con.sql("FROM outliers_knn('t', 'v')").pl()) == 18_000
    assert not files


def test_a_temp_directory_that_cannot_be_written_is_named(con, files, tmp_path):
    con.execute(f"SET temp_directory = {literal(str(tmp_path / 'no' / 'such'))}")
    with refused("need room in the temp_directory, .*such"):
        con.sql("FROM outliers_knn('t', 'v')").pl()


def test_many_threads_keep_the_order_however_the_result_is_taken(con, tmp_path):
    con.execute(f"SET threads = 8; CREATE TABLE t AS {FEED.format(700_000)}")
    rows, path = con.sql("FROM t").pl(), literal(str(tmp_path / "t.parquet"))
    po.fit(rows[:900], "ospca", ["id", "v"]).save(tmp_path / "m")
    expected = po.score(rows, tmp_path / "m").select("id", "outlier_score")
    query = f"SELECT id, outlier_score FROM outliers_score('{{}}', {literal(str(tmp_path / 'm'))})"
    con.execute(f"COPY t TO {path}")
    con.execute(f"CREATE TABLE scored AS {query.format(path[1:-1])}")
    assert_frame_equal(con.sql("FROM scored").pl(), expected)
    assert_frame_equal(con.sql(query.format("t")).pl(), expected)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak memory")
def test_a_table_of_ten_times_the_limit(tmp_path):
    """Each row has 450 bytes of text, which collective reads and the others only carry."""
    feed = "SELECT *, repeat(shop, 450) AS note FROM (" + FEED + ")"
    code = f"""
import duckdb, polars_outliers as po
from polars_outliers.surfaces import sql_blocks
def gigabytes(field):
    return int(open("/proc/self/status").read().split(field)[1].split()[1]) / 1e6
con = duckdb.connect(config=dict(memory_limit="45MB", threads=2, temp_directory="spilled"))
po.register(con)
sql_blocks._MOST_ROWS = 12_000  # small beside this table
po.fit(con.sql({FEED.format(9000)!r}).pl(), "conditional", "v", given="shop").save("m")
def run():
    for call in ("score('t', 'm')", "collective('t', ['v', 'note'], {IN_SQL})"):
        con.sql("SELECT max(COLUMNS(*)) FROM outliers_" + call).fetchall()
con.execute("CREATE VIEW t AS " + {feed.format(9000)!r})
run()
con.execute("CREATE OR REPLACE VIEW t AS " + {feed.format(1_000_000)!r})
open("/proc/self/clear_refs", "w").write("5")
before = gigabytes("VmRSS")
run()
growth = gigabytes("VmHWM") - before
con.sql("SELECT max(COLUMNS(*)) FROM outliers_ospca('t', ['v', 'id'])").fetchall()
print(growth)"""
    root = str(Path(__file__).parents[2])
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONPATH": root}
    )
    assert float(output.split()[-1]) < 0.3  # GB; the table has 0.5
