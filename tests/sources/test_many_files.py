"""Files whose types and spellings differ."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from polars_outliers.errors import ColumnError
from tests.support.reading import read, write, write_column
from tests.support.running import invoke

BIG = 2**53 + 1
NOON, DAY = datetime(2026, 3, 1, 12), date(2026, 3, 1)
IN_UTC = NOON.replace(tzinfo=UTC)


def typed(dtype, *values):
    return pl.Series(values, dtype=dtype)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (([7], ["007", "A1", "7"]), ["7", "007", "A1", "7"]),
        (([7], "007|7"), ["7", "007", "7"]),
        (([7], "7|8"), [7, 7, 8]),
        (([7.0, 1.5, float("nan")], ["7"]), ["7", "1.5", None, "7"]),
        (([7.0], [7], "7"), [7, 7, 7]),
        (([1.5], "1.50"), [1.5, 1.5]),
        (([Decimal("7.00")], "7|A1"), ["7", "7", "A1"]),
        (([7], typed(pl.Categorical, "7"), typed(pl.Enum(["b"]), "b")), ["7", "7", "b"]),
        ((typed(pl.Float32, 1.1), [1.1]), [1.1, 1.1]),
        (("7|8|9", "7|A1"), ["7", "8", "9", "7", "A1"]),
        (("7", "007"), ["7", "007"]),
        (("7", "7.0|"), [7, 7, None]),
        (("7|A1", "7.0"), ["7", "A1", "7"]),
        (("1.0", "1.0|1.1", "1.10"), ["1.0", "1.0", "1.1", "1.10"]),
        ((["7"], "007"), ["7", "007"]),
        (([BIG, BIG - 1], [7.0]), [BIG, BIG - 1, 7]),
        (([BIG], [0.5]), [str(BIG), "0.5"]),
        ((typed(pl.UInt64, 2**64 - 1), [-1]), [2**64 - 1, -1]),
        (([True], "TRUE"), [True, True]),
        ((["e\N{COMBINING ACUTE ACCENT}"], "é"), ["é", "é"]),
    ],
)
def test_keys_neither_split_nor_merge(files, expected):
    write_column(*files)
    assert read(c="key")["c"].to_list() == expected


@pytest.mark.parametrize("role", [None, "quantity", "value"])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (("1,5", [1.125], [2]), [1.5, 1.125, 2]),
        (("1,5", "4.625", "1.234,5", "1,234.5"), [1.5, 4.625, 1234.5, 1234.5]),
        (("1,5", "1,234"), [1.5, 1.234]),
        (([1.5], typed(pl.String, None), "|n/a"), [1.5, None, None, None]),
        ((typed(pl.Float64, None), [BIG]), [None, BIG]),
        ((typed(pl.Float64, None), [NOON]), [None, NOON]),
        (([DAY], [NOON], "2026-03-01"), [datetime(2026, 3, 1), NOON, datetime(2026, 3, 1)]),
        ((typed(pl.Datetime("ms"), NOON), typed(pl.Datetime("ns"), NOON)), [NOON, NOON]),
        (([IN_UTC], pl.Series([IN_UTC]).dt.convert_time_zone("Asia/Tokyo")), [IN_UTC, IN_UTC]),
        (("01/03/2026", "31/03/2026"), [DAY, date(2026, 3, 31)]),
        (("01/03/2026", "2026-03-01", [DAY], "31/03/2026"), [DAY] * 3 + [date(2026, 3, 31)]),
        (("31/03/2026", "03/31/2026", "01.03.2026"), [date(2026, 3, 31)] * 2 + [DAY]),
    ],
)
def test_each_file_keeps_its_values(files, expected, role):
    write_column(*files)
    assert read(c=role)["c"].to_list() == expected


@pytest.mark.parametrize("spelling", [None, {"decimal": ","}])
def test_typed_numbers_are_not_read_with_another_files_decimal_mark(spelling):
    write("in/a.csv", "k;c\na;1,5\n")
    write("in/b.parquet", {"c": [1.125]})
    write("in/c.jsonl", '{"c": 2.375}\n{"c": "n/a"}\n')
    assert read(spelling=spelling, c="quantity")["c"].to_list() == [1.5, 1.125, 2.375, None]


def test_semicolon_files_settle_only_the_marks_that_they_use():
    write("in/a.csv", "k;c\na;1,5\n")
    write("in/b.csv", "k;c\nb;4.625\n")
    with pytest.raises(ColumnError, match=r"b\.csv.*Give decimal"):
        read()
    write("in/a.csv", "k;c\na;1.001,5\n")
    assert read()["c"].to_list() == [1001.5, 4625]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (([NOON], [IN_UTC]), r"0\.parquet, but .*UTC.* in in.1\.parquet"),
        (("2026-03-01 12:00:00", "2026-03-01 12:00:00Z"), "UTC"),
        (([DAY], [5]), "Date in .* but Int64"),
        (([[1]], [5]), "List"),
        (([1.5], ["x"]), "'x' in row 1|String"),
        (("1|2|3", "4|x"), r"1\.csv.*'x' in row 2"),
        (("$1", "€2"), r"in \$ and in €"),
        (("01/03/2026", "31/03/2026", "03/31/2026", "03/30/2026"), r"0\.csv.*month first"),
    ],
)
def test_a_column_that_no_type_fits_is_refused_if_named_and_else_text(files, message):
    write_column(*files)
    with pytest.raises(ColumnError, match=message):
        read(c="quantity")
    assert read()["c"].dtype == pl.String


def test_a_stated_date_format_leaves_iso_dates_readable():
    write_column("01/03/2026", "2026-03-01")
    assert read(spelling={"date_format": "%d/%m/%Y"}, c="time")["c"].to_list() == [DAY, DAY]


def test_a_file_with_only_a_header_is_noted_and_changes_no_type():
    write_column([1.5, 2.5])
    write("in/1.csv", "other\n")
    assert "1.csv has no rows." in invoke("scan", "in", "-f", "c").output
    assert read().schema == {"n": pl.Int64, "c": pl.Float64}
