"""Numbers as the time column."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pytest

from polars_outliers.errors import ColumnError
from tests.support.reading import read, scan_rows, write, write_column
from tests.support.running import DAYS, changed, check, feed

DAY, TWO = date(2026, 3, 1), datetime(2026, 3, 1, 2)
IN_UTC = TWO.replace(tzinfo=UTC)
SECONDS = int(IN_UTC.timestamp())


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "text.parquet", "float.parquet"])
@pytest.mark.parametrize(
    ("number", "date_format", "expected"),
    [
        (20260301, None, DAY),
        (20260301, "%Y%m%d", DAY),
        (20260301, "%d/%m/%Y", DAY),
        (1032026, "%d%m%Y", DAY),
        (202603, "%Y%m", DAY),
        (2026030102, None, TWO),
        (2026030102, "%Y%m%d%H", TWO),
        (202603010200, None, TWO),
        (20260301020000, None, TWO),
        (20260301020000000, "%Y%m%d%H%M%S%3f", TWO),
        (SECONDS, None, IN_UTC),
        (SECONDS + 0.25, None, IN_UTC.replace(microsecond=250_000)),
        (SECONDS, "%s", TWO),
        *((SECONDS * 1000**power, None, IN_UTC) for power in (1, 2, 3)),
        (0, "epoch_ms", datetime(1970, 1, 1, tzinfo=UTC)),
        (46082.08333, None, TWO),
        (20513.5, "epoch_days", datetime(2026, 3, 1, 12)),
    ],
)
def test_numbers_are_times(number, date_format, expected, form):
    dtype = {"text.parquet": pl.String, "float.parquet": pl.Float64}.get(form)
    column = pl.Series([number, None])
    write(f"in/a.{form}", {"n": [1, 2], "t": column.cast(dtype or column.dtype)})
    assert read(spelling={"date_format": date_format}, t="time")["t"].to_list() == [expected, None]


@pytest.mark.parametrize(
    ("text", "date_format"),
    [("2026.03", "%Y.%m"), ("01032026", "%d%m%Y"), ("20260301000000000000", "%Y%m%d%H%M%S%6f")],
)
def test_text_that_a_number_would_change_is_read_by_its_format(text, date_format):
    write_column(text)
    assert read(spelling={"date_format": date_format}, c="time")["c"].dt.date().item() == DAY


def test_each_file_may_have_its_own_kind():
    write_column([20260301], [46082], [Decimal(20260301)], "20260301", "2026-03-01", [DAY])
    assert read(c="time")["c"].to_list() == [DAY] * 6


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, 3], "give date_format"),
        ([260301], "give date_format"),
        ([20513], "epoch_days"),
        ([SECONDS, SECONDS * 1000], "not clearly one kind"),
        ([0, 20260301], "from 0 to 20260301"),
        ([2096030102, 2096030199], "not clearly one kind"),
        ([20260227, 20260230, 20260301], "20260230 is not a time"),
        ([20260301.0, 20260301.5, 20260303.0], "20260301.5 is not a time"),
        ([20260301.0, float("inf")], "not clearly one kind"),
        (pl.Series([20260301], dtype=pl.Float32), "too few digits"),
        ("20260301|20260302|soon", "'soon' in row 3"),
    ],
)
def test_numbers_that_are_not_clearly_times_are_refused(values, message):
    write_column(values)
    with pytest.raises(ColumnError, match=message):
        read(c="time")


def test_parquet_stays_lazy():
    write_column([20260301])
    assert "Parquet SCAN" in scan_rows(c="time").explain()


def test_a_check_on_a_query_with_day_keys_finds_the_bad_day():
    rows = changed(feed(30), [29], 500.0).with_columns(pl.col("ts").dt.strftime("%Y%m%d").cast(int))
    with duckdb.connect("shop.duckdb") as connection:
        connection.from_arrow(rows.to_arrow()).create("sales")
    keys = DAYS | {"source": None, "database": "shop.duckdb", "query": "FROM sales"}
    assert [check(keys, as_of=day, extra=["--no-history"]).code for day in (29, 30)] == [0, 1]
