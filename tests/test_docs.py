"""Every example in the docs, in sql/ and in examples/ runs."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

import polars_outliers as po
from tests.support.project import ROOT
from tests.support.running import invoke

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|sql)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
SESSION = re.compile(r"^```sh\n(polars-outliers.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)


def files(pattern):
    return pytest.mark.parametrize("path", sorted(ROOT.glob(pattern)), ids=lambda path: path.name)


@pytest.fixture
def shop(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    con.register("payments", po.make_transactions())
    return con


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_examples_in_a_page_run_and_print_what_it_shows(page, shop, capsys):
    names = {}
    for language, code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "sql":
            assert shop.sql(code).fetchall()
        else:
            exec(compile(code, page.name, "exec"), names)
            assert capsys.readouterr().out == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["command.md", "checks.md", "sources.md"])
def test_commands_in_a_page_run_and_print_what_it_shows(name, shop):
    page = (ROOT / "docs" / name).read_text("utf-8")
    shutil.copytree(ROOT / "sql", "sql")
    for text in re.findall(r"^```toml\n(.*?)^```", page, re.S | re.M):
        assert tomllib.loads(text)
        for file in re.findall(r"\A# (\S+\.toml)", text):
            Path(file).write_text(text)
    for lines, shown in SESSION.findall(page):
        results = [invoke(*shlex.split(line)[1:]) for line in lines.splitlines()]
        assert all(result.exit_code in (0, 1) for result in results), results[-1].output
        assert results[-1].output == shown or not shown


def test_the_example_checks_find_the_stuck_till(shop):
    shutil.copy(ROOT / "examples" / "nightly" / "checks.toml", ".")
    invoke("demo", "-o", "payments.parquet")
    days = ("2026-02-03", "2026-02-04")
    assert [invoke("check", "checks.toml", "--as-of", day).exit_code for day in days] == [0, 1]


@files("sql/*.sql")
def test_ready_made_queries_find_rows(path, shop):
    assert shop.sql(path.read_text()).fetchall()


@files("examples/*.py")
def test_example_scripts_print_their_findings(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))
    assert "outlier_reason" in capsys.readouterr().out
