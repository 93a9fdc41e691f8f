"""A real PostgreSQL server."""

import math
import re
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest
from adbc_driver_postgresql import dbapi

from polars_outliers.errors import OutliersError
from polars_outliers.sources.parts import Need, Needs
from polars_outliers.sources.source import Source
from tests.support.running import check, day, invoke
from tests.support.servers import PASSWORD, postgres
from tests.support.shipping import DAYS, MONITOR, from_parquet, sales, verdicts

SETUP = """
CREATE SCHEMA "Shop"; CREATE SEQUENCE numbers; CREATE TYPE mood AS ENUM ('glad');
CREATE TABLE "Shop"."Sales" AS SELECT id, ts, shop, amount::numeric(12, 2) FROM sales;
CREATE VIEW zoned AS SELECT ts AT TIME ZONE 'UTC' AS ts, amount FROM sales;
CREATE VIEW dated AS SELECT ts::date AS ts, amount FROM sales;
CREATE TABLE odd AS SELECT '2026-03-01 12:00+02'::timestamptz AS "When", 1e-12::numeric AS tiny,
    'NaN'::numeric(5, 2) AS nan, 12345678901234567891::numeric(20) AS key, 'glad'::mood AS mood,
    '00000000-0000-0000-0000-00000000000a'::uuid AS id, '{"a": 1}'::jsonb AS extra"""


@pytest.fixture(scope="module")
def server():
    with postgres() as (url, log):
        with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("sales", sales().to_arrow())
            for statement in SETUP.split(";"):
                cursor.execute(statement)
        yield url, log


@pytest.fixture
def url(server):
    return server[0]


def read(url, roles=None, **keys):
    return Source(Path(), database=url, **keys).read(Needs(roles or {})).rows.collect()


@pytest.mark.parametrize("keys", [{"table": "Shop.Sales"}, {"query": "SELECT * FROM sales;"}])
def test_verdicts_are_those_of_parquet(url, keys):
    where = "Shop = 'a' AND ts >= '2026-02-01'"
    assert verdicts(database=url, where=where, **keys) == from_parquet(where=where)


def test_types_keep_their_values(url):
    when, tiny, nan, *rest = read(url, table="odd").row(0)
    assert (when, tiny, math.isnan(nan)) == (datetime(2026, 3, 1, 10, tzinfo=UTC), 1e-12, True)
    assert rest == [12345678901234567891, "glad", f"00000000-0000-0000-0000-{10:012x}", '{"a": 1}']


def test_text_is_typed_with_its_own_rows(url):
    query = "SELECT id, id::text AS copy FROM sales ORDER BY random()"
    rows = read(url, {"copy": Need.QUANTITY}, query=query)
    assert rows["id"].equals(rows["copy"])


@pytest.mark.parametrize("table", ["sales", "zoned", "dated"])
def test_a_night_asks_once_for_its_columns_and_period(server, table):
    url, log = server
    keys = MONITOR | {"database": url, "table": table, "features": ["amount"]}
    before = log.stat().st_size
    assert check(keys, as_of=DAYS - 1).code == 0
    asked = re.findall(rf'COPY \((.* FROM "{table}".*)\) TO', log.read_text()[before:])
    asked = [one for one in asked if not one.endswith(("LIMIT 1", "1 = 0"))]
    sent = pl.concat([read(url, query=one) for one in asked], how="diagonal")
    assert 140 <= len(sent) / 60 <= 170
    assert str(sent["ts"].min()) > day(DAYS - 170)
    assert "shop" not in sent.columns or sent["shop"].count() <= 60


def test_where_reaches_the_server(server):
    url, log = server
    assert len(read(url, table="sales", where="id < 17")) == 17
    assert 'WHERE "id" < 17' in log.read_text()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"query": "SELECT nextval('numbers')"}, "read-only transaction"),
        (
            {"query": "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone"},
            "one SELECT",
        ),
        ({"query": "SELECT 1; COMMIT; DELETE FROM sales"}, "one SELECT"),
        ({"table": "absent"}, "absent"),
        ({"query": "SELECT absent FROM sales"}, "absent"),
    ],
)
def test_a_bad_query_is_refused_and_changes_nothing(url, keys, cause):
    with pytest.raises(OutliersError, match=cause):
        read(url, **keys)
    assert len(read(url, table="sales")) == len(sales())


def test_scan_and_init(url, monkeypatch):
    monkeypatch.setenv("SHOP", url)
    where = ["--table", "Shop.Sales", "--where", "shop = 'a'"]
    assert "of 6,000 rows flagged" in invoke("scan", url, "-m", "knn", *where).output
    assert invoke("init", "${SHOP}", *where).exit_code == 0
    assert "shop = 'a'" in Path("checks.toml").read_text()
    assert invoke("check", "checks.toml", "--as-of", day(DAYS)).exit_code == 1


@pytest.mark.parametrize(
    ("password", "code"),
    [(quote(PASSWORD, safe=""), 1), ("wrong%2Fs3cr", 2), ("s3cr%zz", 2), ("a b/s3cr", 2)],
)
def test_no_password_is_shown_or_kept(url, password, code):
    url = f"postgresql://tester:{password}@{url.rpartition('@')[2]}"
    ran = check(MONITOR | {"database": url, "table": "sales"}, as_of=DAYS, extra=["-o", "out"])
    Path("checks.toml").unlink()
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert ran.code == code
    assert b"s3cr" not in written + ran.output.encode()
