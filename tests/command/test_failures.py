"""What is left when a run, a check or a write fails."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

import polars_outliers as po
from polars_outliers.command import outputs
from polars_outliers.command.evidence import cells
from tests.support.project import ROOT
from tests.support.running import ROWS, changed, check, feed, invoke, save, write_checks

RUN = ("check", "checks.toml", "-o", "out")


@pytest.fixture
def passed():
    """The evidence of a run that passed with one finding."""
    save(changed(feed(10, 1), [9], 1e9))
    write_checks(ROWS | {"max_count": 1})
    assert invoke(*RUN).exit_code == 0


def in_process(prelude, *arguments, **options):
    code = f"{prelude}\nfrom polars_outliers.command.app import start\nstart()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, "-c", code, *arguments], env=environment, **options)


def assert_withdrawn(cause):
    run = json.loads(Path("out/results.json").read_text())
    assert (run["exit_code"], run["checks"], cause in run["errors"][0]) == (2, [], True), run
    assert ElementTree.parse("out/junit.xml").getroot().get("errors") == "1"
    assert "Exit status 2" in Path("out/report.html").read_text()
    assert pl.read_parquet("out/check 0.parquet").is_empty()


@pytest.mark.parametrize(
    ("file", "extra", "cause"),
    [
        ("checks.toml", [], "not valid TOML"),
        ("checks.history.sqlite", [], "run history"),
        (None, ["--as-of", "soon"], "--as-of takes"),
        (None, ["--as-of", "0001-01-01T00:00+05:00"], "--as-of must"),
        (None, ["--only", "other"], "no check 'other'"),
        (None, ["--onyl", "other"], "No such option"),
        (None, ["--as-of"], "requires an argument"),
    ],
)
def test_a_run_that_cannot_start_leaves_no_older_pass(passed, file, extra, cause):
    if file:
        Path(file).write_text("junk" * 999)
    assert invoke(*RUN, *extra).exit_code == 2
    assert_withdrawn(cause)


def test_nor_does_one_that_is_interrupted(passed, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("polars_outliers.command.runner.judge", interrupt)
    assert invoke(*RUN).exit_code == 130
    assert_withdrawn("stopped")


def test_nor_does_one_that_is_killed(passed):
    killer = "import os, polars_outliers.command.runner as r\nr.judge = lambda *_: os._exit(9)"
    assert in_process(killer, *RUN).returncode == 9
    assert_withdrawn("not finished")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_full_disk_is_named_and_leaves_no_older_pass(passed):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))"
    for arguments in ((*RUN, "--no-history"), ("demo", "-o", "a.csv")):
        ran = in_process(limit, *arguments)
        assert (ran.returncode, "File too large" in ran.stderr) == (2, True), ran.stderr
    assert list(Path("out").iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("ending", ["csv", "jsonl", "json", "parquet"])
def test_a_failed_write_names_its_cause(ending):
    Path(f"full.{ending}").symlink_to("/dev/full")
    with pytest.raises(po.SourceError, match="No space left"):
        outputs.write_table(feed(20).lazy(), Path(f"full.{ending}"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_log_that_cannot_be_written_costs_no_evidence(passed):
    with open("/dev/full", "w") as full:
        assert in_process("", *RUN, stdout=full).returncode == 2
    run = json.loads(Path("out/results.json").read_text())
    assert (run["exit_code"], run["checks"][0]["status"]) == (2, "passed")


@pytest.mark.parametrize("junk", ["", "\n="], ids=["valid", "not valid"])
def test_a_failed_run_touches_no_input_and_no_other_file(passed, junk):
    shutil.copy("out/check 0.parquet", "out/kept.parquet")
    write_checks(ROWS | {"source": "out/check 0.parquet"})
    Path("checks.toml").write_text(Path("checks.toml").read_text() + junk)
    files = [*Path("out").glob("*.parquet"), Path("data.parquet"), Path("checks.toml")]
    before = [path.read_bytes() for path in files]
    assert invoke(*RUN, "--html", "data.parquet", "--junit", "checks.toml").exit_code == 2
    assert [path.read_bytes() for path in files] == before


def test_private_evidence_stays_private(passed):
    Path("out/results.json").chmod(0o600)
    assert [invoke(*RUN, *extra).exit_code for extra in (["--only", "x"], [])] == [2, 0]
    assert Path("out/results.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("blocked", "new_again"),
    [("check 0.parquet", [1, 0]), ("report.html", [1, 1]), ("junit.xml", [1, 1])],
)
def test_a_file_that_cannot_be_written_costs_no_other(blocked, new_again):
    save(changed(feed(10, 1), [9], 1e9))
    Path("out", blocked).mkdir(parents=True)
    ran = check(ROWS, ROWS, extra=["-o", "out"])
    run = json.loads(Path("results.json").read_text())
    assert (ran.code, run["exit_code"], len(list(Path("out").iterdir()))) == (2, 2, 4)
    assert run["errors"] == [f"Cannot write {Path('out', blocked)}: Is a directory."]
    assert [len(one["findings"]) for one in ran.checks] == [1, 1]
    assert [one["new"] for one in check(ROWS, ROWS).checks] == new_again


def test_findings_that_cannot_be_shown_cost_no_other_checks(monkeypatch):
    rows = changed(feed(10, 1), [9], 1e9)
    save(rows)
    rows.with_columns(cursed=1).write_parquet("cursed.parquet")
    to_rows = cells.to_rows
    monkeypatch.setattr(cells, "to_rows", lambda rows: 1 / 0 if "cursed" in rows else to_rows(rows))
    cursed = ROWS | {"source": "cursed.parquet", "id": "cursed"}
    ran = check(cursed, ROWS, extra=["-o", "out"])
    assert (ran.code, [one["status"] for one in ran.checks]) == (2, ["failed"] * 2)
    for text in (ran.output, *(Path("out", f).read_text() for f in ("report.html", "junit.xml"))):
        assert "ZeroDivisionError" in text
        assert "amount 1000000000" in text
    assert [one["new"] for one in check(cursed, ROWS).checks] == [1, 0]


def test_thousands_of_outputs_are_compared_with_the_inputs_quickly():
    inputs = [f"{number}.csv" for number in range(3000)]
    for name in inputs:
        Path(name).touch()
    began = time.process_time()
    outputs.refuse_overwrites([Path(f"{name}.parquet") for name in inputs], inputs)
    assert time.process_time() - began < 5  # each against each takes minutes
