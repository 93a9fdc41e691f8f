"""Outputs keep every name and value, and no message shows a secret."""

import csv
import json
import sqlite3
import traceback
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import polars_outliers as po
from polars_outliers.command.app import main
from tests.support.odd import NAMES, ROLES, odd_columns, renamed
from tests.support.running import DAYS, ROWS, changed, check, feed, invoke, save

IDS = ["decimal", "cents", "u64", "i128", "float", "ns"]
FAR = {"never": "infinity", "zoned": "-infinity", "bc": "-0043-03-15", "low": "-inf"}
FAR |= {"farthest": "5000000-01-01"}
NESTED = {"at": ["infinity", None, "2020-01-01"], "x": [1.5, "inf"], "by": {"1": "-infinity"}}


def odd(wild):
    rows = feed(2).hstack(odd_columns(200))
    return rows.with_columns(amount=pl.when(pl.col("id") == wild).then(9000).otherwise("amount"))


def exact_ids(row):
    return {
        "decimal": f"1234567890123456789012345678901234{1000 + row}",
        "cents": f"12345678901234567890.{row:02}",
        "u64": str(18446744073709500000 + row),
        "i128": f"{18446744073709500000 + row}000001",
        "float": str(1234567890123456 + row),
        "ns": f"22:13:20.{row + 1:09}",
    }


def assert_intact(row):
    for name, text in exact_ids(7).items():
        assert text in str(row[name])
    assert {name: row[name] for name in FAR} == FAR
    assert row["nan"].lower() == "nan"
    assert row["far"].startswith("+12000-01-01")
    assert row["last"].startswith("+10000-01-01T00:59:59")
    nested = json.loads(row["nested"]) if isinstance(row["nested"], str) else row["nested"]
    assert {key: nested[key] for key in NESTED} == NESTED


@pytest.mark.parametrize("ending", ["csv", "jsonl", "json", "parquet"])
@pytest.mark.parametrize("name", ["scan", "sql"])
def test_a_written_table_keeps_every_value(name, ending):
    rows, command = odd(7), ("scan", "data.parquet", "-f", "amount")
    if name == "sql":  # DuckDB cannot read Polars' 128-bit integers
        rows = rows.cast({"i128": pl.Decimal(38, 0)})
        command = ("sql", "SET TimeZone = 'Europe/Paris'; FROM 'data.parquet'")
    save(rows)
    result = invoke(*command, "-o", f"out.{ending}")
    assert result.exit_code == 0, result.output
    if ending == "parquet":
        assert pl.read_parquet("out.parquet")[[*IDS, *FAR]].equals(rows[[*IDS, *FAR]])
        return
    lines = Path(f"out.{ending}").read_text().splitlines()
    if ending == "csv":
        assert_intact(list(csv.DictReader(lines))[7])
    else:
        strict = [json.loads(line, parse_constant=pytest.fail) for line in lines]
        assert_intact(strict[0][7] if ending == "json" else strict[7])


def test_empty_and_missing_nested_values_stay_apart():
    query = "FROM (VALUES (['inf'::DOUBLE], {'a': 'nan'::DOUBLE}), ([], {'a': 1}), (NULL, NULL))"
    invoke("sql", query, "-o", "out.json")
    rows = [list(row.values()) for row in json.loads(Path("out.json").read_text())]
    assert rows == [[["inf"], {"a": "nan"}], [[], {"a": 1}], [None, None]]


def test_the_terminal_shows_every_value():
    save(odd(7).cast({"i128": pl.Decimal(38, 0)}))
    output = invoke("sql", "FROM 'data.parquet' WHERE id = 7").output
    for text in (*exact_ids(7).values(), *FAR.values(), "at: [infinity, None, 2020-01-01]"):
        assert text in output


def test_the_evidence_keeps_every_value():
    save(odd(7))
    ran = check(ROWS, extra=["-o", "out"])
    assert ran.code == 1, ran.output
    assert_intact(ran.only["findings"][0])


@pytest.mark.parametrize("name", IDS)
def test_ids_that_differ_in_the_last_digit_are_two_findings(name):
    for wild, new in ((0, 1), (1, 1), (1, 0)):
        save(odd(wild)[["amount", name]])
        ran = check(ROWS | {"id": name}, extra=["-o", "out"])
        assert ran.only["new"] == new
    for text in (ran.output, *(Path("out", f).read_text() for f in ("report.html", "junit.xml"))):
        assert exact_ids(1)[name] in text


def test_a_finding_that_was_recorded_rounded_is_still_known():
    save(odd(7)[["amount", "cents", "ns"]].with_columns(outlier_note=pl.lit("x")))
    check(ROWS | {"name": "another"})
    with closing(sqlite3.connect("checks.history.sqlite")) as history, history:
        history.execute(
            "INSERT INTO findings VALUES ('check 0', x'65f0ec5e8dc2ed357e3084249d5f7f1a', 1)"
        )
    assert [check(ROWS).only["new"] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("role", ROLES)
def test_any_name_can_be_a_columns(role, name):
    rows = feed(12, 30, shops=["a", "b"]).filter((pl.col("day") != 11) | (pl.col("shop") == "a"))
    rows, names = renamed(changed(rows, [11], 300), role, name)
    save(rows)
    keys = {"features": names["amount"], "group_by": names["shop"], "time": names["ts"]}
    checks = [ROWS | keys | {"id": names["id"]}, DAYS | keys, DAYS | keys | {"baseline": "all"}]
    if role == "shop" and name in ("n_rows", "window_start"):  # as the library refuses these keys
        del checks[1:]
    ran = check(*checks, as_of=12, extra=["-o", "out"])
    assert [one["new"] for one in ran.checks] == [30, 2, 2][: len(checks)], ran.output
    assert ran.code == 1, ran.output
    shown = f"{name}=" in ran.output.splitlines()[1]
    assert shown or role == "day"
    for number in range(len(checks)):
        saved = pl.read_parquet(f"out/check {number}.parquet")
        kept = saved[f"{name} (source)" if f"{name} (source)" in saved else name]
        assert sorted(kept.to_list()) == sorted(rows[name].to_list()[-30:])
    for ending in ("csv", "jsonl"):
        scan = ["-f", names["amount"], "-g", names["shop"], "-o", f"all.{ending}"]
        assert invoke("scan", "data.parquet", *scan).exit_code == 0
        assert name in Path(f"all.{ending}").read_text().splitlines()[0]


@pytest.mark.parametrize(
    "url",
    [
        "madeup://ann:hunter2@127.0.0.1/a.csv",
        "madeup://ann@corp:p@ss/#hunter2@127.0.0.1/a.csv",
        "madeup://:hunter2 hunter2@127.0.0.1/a.csv",
        "madeup://127.0.0.1/a?X-Amz-Signature=hunter2&sig=hunter2&password=hunter2&a.csv",
    ],
)
def test_no_message_shows_a_secret(url):
    save(feed(2))
    padding = "1 AS a_long_name, " * 9
    queries = [f"FROM '{url}'", f"SELECT '{url}'::INT"]
    queries += [f"SELECT {padding} '{url}', {' ' * n} x, {padding} 1" for n in range(0, 60, 6)]
    queries += [f"SELECT {padding} x, {' ' * n} '{url}', {padding} 1" for n in range(0, 60, 6)]
    commands = [("scan", url), ("scan", url, "--table", "t"), ("scan", "data.parquet", url), (url,)]
    commands += [("scan", "data.parquet", option, url) for option in ("--model", "-o", "-m")]
    commands += [("check", url), ("demo", "-o", url), ("fit", "data.parquet", "-o", url)]
    for command in [*commands, *(("sql", query) for query in queries)]:
        result = invoke(*command)
        assert (result.exit_code, "hunt" in result.output) == (2, False), result.output
        assert "ter2" not in result.output
    bare = ROWS | {"source": None}
    checks = [ROWS | {"source": url}, ROWS | {"model": url}, bare | {"query": queries[0]}]
    ran = check(*checks, bare | {"database": url, "table": "t"}, extra=["-o", "out"])
    assert "127.0.0.1" in ran.checks[0]["message"]
    written = [path.read_bytes() for path in Path().rglob("*.*") if path.name != "checks.toml"]
    assert b"hunter2" not in b"".join([ran.output.encode(), *written])
    with pytest.raises(po.ModelError) as caught:
        po.load(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_traceback_shows_no_secret(monkeypatch):
    monkeypatch.setattr("polars_outliers.command.scan.scan", lambda source, *_: {}[str(source)])
    result = CliRunner().invoke(main, ["scan", "madeup://ann:hunter2@127.0.0.1/a.csv"])
    assert "KeyError: 'madeup://ann:***@127.0.0.1/a.csv'" in result.output
