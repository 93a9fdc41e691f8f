"""For `monitor`, a column that changes is something to report, and no reason not to read."""

from pathlib import Path

import polars as pl
import pytest

from polars_outliers.command.needs import needs_of
from polars_outliers.errors import ColumnError
from polars_outliers.methods import make_method
from polars_outliers.sources.source import Source
from tests.support.reading import write
from tests.support.running import feed


def read(latest, ending, features=None):
    days = feed(3, per_day=4).drop("id").partition_by("day", include_key=False)
    for number, rows in enumerate([*days[:2], latest(days[2])]):
        write(f"in/{number}.{ending}", rows)
    method = make_method("monitor", features, time="ts", every="1d")
    return Source(Path(), "in").read(needs_of(method, None))


@pytest.mark.parametrize("features", [None, ["amount"]])
@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_column_that_came_or_went_is_lacking(ending, features):
    table = read(lambda rows: rows.rename({"amount": "price"}), ending, features)
    assert (table.lacking, table.notes) == (("amount", "price"), [])
    assert table.rows.collect().null_count().row(0) == (0, 0, 4, 8)


@pytest.mark.parametrize(
    ("ending", "features"), [("parquet", None), ("csv", None), ("parquet", ["amount"])]
)
@pytest.mark.parametrize("value", ["free", "C12"])
def test_numbers_and_text_are_text(ending, features, value):
    table = read(lambda rows: rows.with_columns(amount=pl.lit(value)), ending, features)
    amounts = table.rows.collect()["amount"]
    assert (table.lacking, table.notes, amounts.null_count(), amounts[-1]) == ((), [], 0, value)


def test_every_file_needs_the_time():
    with pytest.raises(ColumnError, match=r"2\.parquet has no column 'ts'"):
        read(lambda rows: rows.drop("ts"), "parquet")
