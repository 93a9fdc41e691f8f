"""Only the rows that are wanted are read: those of a period, and those that meet `where`."""

from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source

from polars_outliers.errors import OutliersError
from polars_outliers.sources import database
from polars_outliers.sources.fetching import fetched_once
from polars_outliers.sources.parts import Needs
from polars_outliers.sources.source import Source
from tests.support.reading import write
from tests.support.running import check
from tests.support.shipping import DAYS, MONITOR, by_day, footer_only, from_parquet, sales, verdicts


@pytest.mark.parametrize(("time", "mark"), [("ts", "="), ("day", "="), ("ts", "-")])
def test_a_night_reads_no_rows_of_old_files(time, mark):
    for number, (name, rows) in enumerate(by_day(sales()).items()):
        write(path := Path("in", name.replace("=", mark)), rows)
        if 20 <= number < DAYS - 170:  # the first files show that there are rows at all
            path.write_bytes(footer_only(path.read_bytes()))
    ran = check(MONITOR | {"source": "in", "time": time, "where": "shop = 'a'"}, as_of=DAYS)
    assert ran.code == 1, ran.output
    assert check(MONITOR | {"source": "in", "time": time}, as_of=60).code == 2


def test_delta_gives_the_verdicts_of_parquet():
    sales().write_delta("table")
    assert verdicts(source="table") == from_parquet()


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS"])
def test_a_duckdb_table_is_read_once_and_by_period(kind, monkeypatch):
    expected, counts, scan = from_parquet(), [], database.scan_table
    with duckdb.connect("shop.db") as connection:
        connection.sql(
            f"CREATE TABLE t AS SELECT * REPLACE (ts::{kind} AS ts) FROM 'plain.parquet'"
        )
    assert verdicts(database="shop.db", table="t") == expected
    monkeypatch.setattr(database, "scan_table", lambda *given: counting(scan(*given), counts))
    assert check(MONITOR | {"database": "shop.db", "table": "t"}, as_of=DAYS).code == 1
    assert 140 <= sum(counts) / 60 <= 170
    duckdb.connect("shop.db").close()  # a writer is not locked out


def counting(rows, counts):
    def source(columns, predicate, most, _):
        found = rows.head(most or 10**9).filter(True if predicate is None else predicate).collect()
        counts.append(len(found))
        yield found.select(columns or pl.all())

    return register_io_source(source, schema=rows.collect_schema())


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Asia/Tokyo")])
def test_any_filter_gives_the_plain_answer_and_no_row_is_fetched_twice(dtype):
    random, time, counts = np.random.default_rng(0), pl.col("t"), []
    days = pl.Series("t", [datetime(2026, 1, 1) + timedelta(n) for n in range(40)]).cast(dtype)
    rows = days.extend_constant(None, 3).to_frame().with_row_index("n")
    held = fetched_once(counting(rows.lazy(), counts), "t", ["n", "t"])

    def edge():
        return pl.lit(days[int(random.integers(40))]).cast(dtype)

    def period():
        return (time >= edge()) & (time < edge())

    narrow = [period, period, time.is_null, lambda: period() | time.is_null()]
    wide = [lambda: period() | period(), lambda: ~period(), lambda: period() | (pl.col("n") > 30)]
    for make in narrow * 5 + [lambda: time <= edge(), lambda: edge() < time, *wide] * 3:
        assert held.filter(test := make()).collect().equals(rows.filter(test))
    assert held.select(pl.len()).collect().item() == sum(counts) == len(rows)


def read(source, where):
    return Source(Path(), source, where=where).read(Needs({})).rows.collect()


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("sales_channel = 'web'", [1]),
        ("\"Sales Channel\" <> 'web' -- a null is neither", [2]),
        ("ts >= '2026-01-02' AND n IN (1, 3)", [3]),
        ("n / 2 = 1.5 OR sales_channel LIKE 'w%'", [1, 3]),
    ],
)
def test_where_means_the_same_on_every_file(ending, where, kept):
    times = [datetime(2026, 1, day) for day in (1, 2, 3)]
    write(name := f"a.{ending}", {"n": [1, 2, 3], "Sales Channel": ["web", "a", None], "ts": times})
    assert read(name, where).equals(read(name, None).filter(pl.col("n").is_in(kept)))


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("shop = web", "'web', which is no column. Text goes in single quotes"),
        ("n = 1; SELECT 2", "one SQL condition"),
        ("n = 1 LIMIT 0", "one SQL condition"),
        ("", "one SQL condition"),
        ("n", "Boolean"),
        ("shop > 1", "cannot compare"),
    ],
)
def test_a_bad_where_names_its_cause(where, cause):
    write("a.parquet", {"n": [1], "shop": ["web"]})
    with pytest.raises(OutliersError, match=cause):
        read("a.parquet", where)
