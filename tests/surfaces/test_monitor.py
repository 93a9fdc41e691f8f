"""`monitor` gives one answer on every surface."""

from datetime import date
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.feeds import BROKEN, CENTS, EMPTY, NO_COUNTRY, NO_TAGS
from tests.support.running import invoke
from tests.support.surfaces import eager, lazy, refused, sql

DAILY = {"time": "ts", "every": "1d"}
FLAGS = ("-m", "monitor", "--time", "ts", "--every", "1d")
CALLS = {
    "defaults": {},
    "groups": {"group_by": "shop", "suffix": "_m"},
    "metrics": {"features": ["amount", "country"], "output": "metrics"},
    "kinds": {"kinds": ["nulls", "volume"], "roles": {"id": "identifier"}, "direction": "down"},
    "dates": {"exclude": [NO_COUNTRY, EMPTY], "accept": [CENTS], "end": "2026-02-16"},
    "ranges": {"exclude": [["2026-02-01", "2026-02-06"]], "holidays": "GB", "min_change": 0.25},
    "nothing": {"kinds": "format"},
}


@pytest.fixture(params=[eager, lazy, sql], ids=["eager", "lazy", "sql"])
def monitor(request):
    return lambda frame, **options: request.param("monitor", frame, **DAILY | options)


def test_every_column_is_watched_by_default(monitor):
    found = monitor(BROKEN).select(pl.col("since").dt.date(), "kind", "column").rows()
    assert {*found} >= {
        (CENTS, "scale", "amount"),
        (NO_COUNTRY, "nulls", "country"),
        (EMPTY, "volume", None),
        (NO_TAGS, "nulls", "tags"),
    }


@pytest.mark.parametrize("name", CALLS)
def test_lazy_and_sql_answer_as_eager_does_in_any_order_of_rows(name):
    expected = po.monitor(BROKEN, **DAILY, **CALLS[name])
    assert expected.is_empty() == (name == "nothing")
    for surface in (lazy, sql):
        shuffled = BROKEN.sample(fraction=1, shuffle=True, seed=0)
        assert_frame_equal(surface("monitor", shuffled, **DAILY, **CALLS[name]), expected)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns")], ids=str)
def test_times_in_the_result_have_the_time_columns_type(monitor, dtype):
    found = monitor(BROKEN.cast({"ts": dtype}), kinds="scale")
    assert found.select("window_start", "since").dtypes == [dtype, dtype]
    assert found.cast({dtype: pl.Date}).select("window_start", "since").rows()[:2] == [
        (CENTS, CENTS),
        (date(2026, 2, 3), CENTS),
    ]


def test_sql_cuts_zoned_times_in_the_connections_zone(con):
    rows = BROKEN.with_columns(pl.col("ts").dt.replace_time_zone("Asia/Tokyo"))
    con.execute("SET TimeZone = 'Asia/Tokyo'").register("sales", rows)
    found = con.sql("FROM outliers_monitor('sales', time := 'TS', every := '1d')").pl()
    assert_frame_equal(found, po.monitor(rows, **DAILY))


def test_sql_takes_options_unquoted_and_columns_of_any_type(con):
    con.register("sales", BROKEN).execute("""CREATE TABLE wide AS SELECT *, uuid() AS key,
        amount::DECIMAL(12, 2) AS price, id::HUGEINT AS big, {'a': id} AS pair, ts::TIME AS at_time,
        MAP {'k': 1} AS pairs, to_seconds(id % 7) AS wait, shop::BLOB AS raw, NULL AS nothing,
        country::ENUM('DE', 'FR', 'GB') AS land, to_json(shop) AS doc FROM sales""")
    found = con.sql("""SELECT "column" FROM outliers_monitor('wide', time := 'ts', every := '1d',
        exclude := ['2026-02-08', '2026-02-09/2026-02-11'], kinds := ['nulls', 'volume'])""")
    assert {*found.pl()["column"]} & {"country", "land", "tags", None} in (
        {"country"},
        {"land"},
        {"country", "land"},
    )


@pytest.mark.parametrize("options", [{}, {"group_by": "shop", "output": "metrics"}])
def test_an_empty_table_gives_the_same_columns(monitor, options):
    expected = po.monitor(BROKEN, **DAILY, **options).clear()
    assert_frame_equal(monitor(BROKEN.clear(), **options), expected)


def test_mistakes_are_refused_alike(monitor):
    for options, message in [
        ({"time": "tz"}, "time names 'tz'"),
        ({"every": None}, "needs time and every"),
        ({"kinds": ["volumes"]}, "kinds must be among"),
        ({"output": "rows"}, "output must be one of"),
    ]:
        with refused(message):
            monitor(BROKEN, **options)


def test_it_has_no_expression_and_no_model():
    with refused("returns a table"):
        pl.col("amount").outliers.monitor(**DAILY)
    with refused("has no model"):
        po.fit(BROKEN, "monitor", **DAILY)


@pytest.mark.usefixtures("in_empty_folder")
class TestScan:
    @pytest.mark.parametrize("name", ["sales.parquet", "sales.csv"])
    def test_it_writes_the_findings_and_shows_each_episode_once(self, name):
        rows = BROKEN.drop("tags")
        (rows.write_csv if name.endswith("csv") else rows.write_parquet)(name)
        ran = invoke("scan", name, *FLAGS, "-g", "shop", "-o", "found.parquet")
        expected = po.monitor(rows, **DAILY, group_by="shop")
        assert_frame_equal(pl.read_parquet("found.parquet"), expected)
        assert ran.exit_code == 0
        assert f"{len(expected)} findings in 68 judged windows: " in ran.output
        lines = [line.split()[1:5] for line in ran.output.splitlines()]
        assert sorted(line for line in lines if line[3:] == ["scale"]) == [
            [shop, str(CENTS), "2", "scale"] for shop in "ab"
        ]

    def test_the_shared_options_are_flags(self):
        BROKEN.write_parquet("sales.parquet")
        flags = "--exclude 2026-02-04/2026-02-06,2026-02-10 --accept 2026-02-02 --holidays GB "
        flags += "--direction down --min-change 0.2 --set output=metrics -o found.parquet"
        assert invoke("scan", "sales.parquet", *FLAGS, *flags.split()).exit_code == 0
        options = {"exclude": [("2026-02-04", "2026-02-06"), NO_TAGS], "accept": CENTS}
        options |= {"holidays": "GB", "direction": "down", "min_change": 0.2, "output": "metrics"}
        assert_frame_equal(pl.read_parquet("found.parquet"), po.monitor(BROKEN, **DAILY, **options))

    @pytest.mark.parametrize(("rows", "code"), [(0, 3), (360, 3), (1200, 0)])
    def test_no_findings_is_a_success_only_if_a_window_was_judged(self, rows, code):
        BROKEN.head(rows).write_parquet("sales.parquet")
        ran = invoke("scan", "sales.parquet", *FLAGS, "--set", "kinds=nulls", "-o", "found.parquet")
        found = pl.read_parquet("found.parquet")
        assert (ran.exit_code, len(found), "kind" in found) == (code, 0, True)

    @pytest.mark.parametrize("method", ["series", "monitor"])
    def test_fit_refuses_before_it_reads(self, method):
        ran = invoke("fit", "absent.csv", "-m", method, "-o", "a.model")
        assert (ran.exit_code, Path("a.model").exists()) == (2, False)
        assert f"has no model. Use scan -m {method}." in ran.output
