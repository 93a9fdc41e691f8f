"""Workbooks as people save them."""

import sys
from datetime import date
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from polars_outliers.errors import OutliersError
from tests.support.reading import read, write
from tests.support.running import invoke
from tests.support.shipping import from_parquet, sales, verdicts

HEADER = ["day", "shop", "amount"]
CLEAN = [(date(2026, 1, 2), "007", 1.234), (date(2026, 1, 31), "010", 1e-11)]


def save(name="book.xlsx", **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "dd/mm/yy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for place, row in enumerate(rows):
                sheet.write_row(place, 0, row)
    return name


def test_verdicts_are_those_of_parquet():
    rows = sales()
    save(Notes=[["by hand"]], Sales=[["Sales, 2026"], [], rows.columns, *rows.rows()])
    assert verdicts(source="book.xlsx", sheet="Sales") == from_parquet()
    assert invoke("init", "book.xlsx", "--sheet", "Sales", "-o", "new.toml").exit_code == 0
    assert invoke("backtest", "new.toml").exit_code == 0


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *CLEAN],
        [[], ["Report"], ["Made", date(2026, 2, 1)], [], HEADER, CLEAN[0], [], CLEAN[1], [" "]],
        [[None, None, *row] for row in [[], HEADER, *CLEAN]],
        [HEADER, *CLEAN, ["Total", None, 1.234]],
        [HEADER, ["02.01.2026", "007 ", "1,234"], ["31.01.2026", "010", "0,00000000001"]],
        [HEADER, ["2 Jan 2026", "007", 1.234], ["31 Jan 2026", "010", "1e-11"]],
        [HEADER, CLEAN[0], ["2026-01-31", *CLEAN[1][1:]]],
    ],
)
def test_untidy_sheets_give_the_same_rows(rows):
    assert read(save(Empty=[], Data=rows), day="time", amount="quantity").rows() == CLEAN


def test_skip_rows_counts_as_the_sheet_does():
    book = save(Data=[[], ["a", "b", "c"], HEADER, *CLEAN])
    assert read(book, {"skip_rows": 2}).rows() == CLEAN


@pytest.mark.parametrize(
    ("sheets", "spelling", "cause"),
    [
        ({"A": [HEADER], "B": [HEADER]}, {}, "several sheets: 'A', 'B'. Give sheet"),
        ({"Sales": [HEADER]}, {"sheet": "sale"}, "Did you mean 'Sales'"),
        ({"A": [["day"], ["01/02/2026"]]}, {}, "day or the month first"),
        ({"A": [["day"], [date(2026, 1, 2)], ["13/02/2026"]]}, {}, "'13/02/2026' in row 2"),
    ],
)
def test_a_refusal_names_its_cause(sheets, spelling, cause):
    with pytest.raises(OutliersError, match=cause):
        read(save(**sheets), spelling, day="time")


def test_a_damaged_workbook_and_a_missing_extra(monkeypatch):
    write("book.xlsx", "not a workbook")
    with pytest.raises(OutliersError, match="Cannot read the workbook"):
        read("book.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(OutliersError, match=r"polars-outliers\[excel\]"):
        read("book.xlsx")


def test_a_folder_gives_its_workbooks_only_if_it_has_no_other_table():
    Path("in").mkdir()
    save("in/a.xlsx", Data=[HEADER, *CLEAN])
    write("in/~$a.xlsx", "a lock")
    assert read().rows() == CLEAN
    write("in/b.csv", {"x": [1]})
    assert read().equals(pl.DataFrame({"x": [1]}))
