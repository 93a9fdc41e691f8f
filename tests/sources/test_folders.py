"""Partitions, working folders and table formats."""

import sys
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from polars_outliers.errors import ColumnError, SourceError
from polars_outliers.sources.parts import Needs
from polars_outliers.sources.source import Source
from tests.support.reading import read, scan_rows, write

ONE = {"x": [1.5]}


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["007", "7"], ["007", "7"]),
        (["007", "7", "A1"], ["007", "7", "A1"]),
        (["01", "12", "__HIVE_DEFAULT_PARTITION__"], [1, 12, None]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1", "2.5"], [1.0, 2.5]),
        (["", "NA", "a%2Fb"], ["", "NA", "a/b"]),
        (["", "1"], [None, 1]),
        (["2026-03-01"], [date(2026, 3, 1)]),
        (["03-01-2026", "03-31-2026"], [date(2026, 3, 1), date(2026, 3, 31)]),
    ],
)
def test_a_partition_has_one_type_that_keeps_its_values_apart(folders, expected, ending):
    for value in folders:
        write(f"in/k={value}/a.{ending}", ONE)
    assert read(k="key")["k"].to_list() == read()["k"].to_list() == expected


@pytest.mark.parametrize("source", ["in", "in/x=5", "in/*/*/*.parquet", "in/x=5/k=1/a.parquet"])
def test_a_files_own_column_goes_before_a_folder(source):
    write("in/x=5/k=1/a.parquet", ONE)
    assert read(source, x="quantity", k="key").rows() == [(1.5, 1)]


@pytest.mark.parametrize("source", ["run=3/in", "run=3/in/*/*.parquet"])
def test_folders_above_the_source_are_columns_when_named(source):
    write("run=3/in/k=1/a.parquet", ONE)
    assert read(source).rows() == [(1.5, 1)]
    assert read(source, run="key").select("x", "k", "run").rows() == [(1.5, 1, 3)]
    assert read("run=3/in/k=1/a.parquet").columns == ["x"]


def test_a_check_keeps_the_columns_by_which_its_history_knows_findings():
    write("run=3/in/k=01/a.parquet", ONE)
    write("text/k=1/a.csv", ONE)
    rows = [
        Source(Path(), name).read(Needs({}, is_check=True)).rows for name in ("run=3/in", "text")
    ]
    assert [one.collect().to_dicts() for one in rows] == [
        [{"x": 1.5, "run": 3, "k": 1}],
        [{"x": 1.5}],
    ]


def test_partitioned_files_may_differ_in_columns_and_depth():
    write("in/k=007/a.parquet", ONE | {"y": ["new"]})
    write("in/k=8/j=2/a.parquet", {"x": [2]})
    write("in/old.parquet", ONE | {"k": ["007"]})
    rows = read().select("x", "y", "k", "j").rows()
    assert rows == [(1.5, "new", "007", None), (2, None, "8", 2), (1.5, None, "007", None)]


def test_a_filter_on_a_partition_opens_no_other_file():
    for day in ("2026-03-01", "2026-03-02"):
        write(f"in/day={day}/a.parquet", ONE)
    rows = scan_rows(day="time")
    write("in/day=2026-03-01/a.parquet", "gone")
    assert len(rows.filter(pl.col("day") > date(2026, 3, 1)).collect()) == 1


def test_working_and_hidden_folders_are_skipped_unless_asked_for():
    for folder in ("a", "_k=1", "_temporary/0", "a/_temporary", ".staging"):
        write(f"_in/{folder}/a.parquet", ONE)
    assert len(read("_in")) == len(read("_in/**/*.parquet")) == 2
    assert len(read("_in/_temporary")) == len(read("_in/*/_temporary/*")) == 1


@pytest.fixture
def delta():
    options = {"mode": "overwrite", "delta_write_options": {"partition_by": ["k"]}}
    for x in (1.0, 2.0):
        pl.DataFrame({"x": x, "k": ["007", "7"]}).write_delta("lake/sales", **options)


@pytest.mark.parametrize("source", ["lake/sales", "lake", "lake/*", "lake/**/*"])
def test_a_delta_table_has_its_current_rows(delta, source):
    assert sorted(read(source, k="key").rows()) == [(2.0, "007"), (2.0, "7")]


@pytest.mark.parametrize(
    "source", ["lake/sales/k=7", "lake/**/*.parquet", "lake/sales/*/*", "link"]
)
def test_a_part_of_a_delta_table_is_refused(delta, source):
    Path("link").symlink_to("lake/sales/k=7")
    with pytest.raises(SourceError, match="sales is a table in the Delta format"):
        read(source)


def test_delta_errors_name_the_cause(delta, monkeypatch):
    with pytest.raises(ColumnError, match="no column 'y'"):
        read("lake", y="key")
    write("lake/sales/_delta_log/00000000000000000002.json", "{broken")
    with pytest.raises(SourceError, match="Cannot read the Delta table"):
        read("lake")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(SourceError, match=r"polars-outliers\[delta\]"):
        read("lake")


@pytest.mark.parametrize("source", ["lake", "lake/t", "lake/t/data", "lake/**/*.parquet"])
@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Paimon", "schema/schema-0"),
        ("Lance", "_versions/1.manifest"),
        ("DuckLake", "data/ducklake-0198.parquet"),
    ],
)
def test_other_table_formats_are_refused_by_name(name, sign, source):
    write("lake/t/data/a.parquet", ONE)
    write(f"lake/t/{sign}", "{}")
    with pytest.raises(SourceError, match=name):
        read(source)


def test_folders_that_only_share_a_name_with_a_formats_own_are_read():
    write("in/metadata/a.csv", ONE)
    write("in/schema/schema-0.csv", ONE)
    assert len(read()) == 2
