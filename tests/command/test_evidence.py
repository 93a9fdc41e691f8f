import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from tests.support.running import DAYS, ROWS, changed, check, feed, invoke, save, write_checks

HOSTILE = "<img src=//example.invalid/x onerror=alert(1)></td>]]>&\x01{{ 7 * 7 }}"
SHOWN = HOSTILE.replace("\x01", "\\x01")


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def open_report(browser):
    def load():
        page.goto(Path("out/report.html").resolve().as_uri())
        assert len(requests) == 1
        assert complaints == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    page, requests, complaints = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    yield load
    page.close()


def hostile_run():
    save(changed(feed(21, shops=[HOSTILE]), [20], 500))
    feed(1, per_day=2).write_csv("tiny.csv")
    checks = [DAYS | {"name": f"../{HOSTILE}", "group_by": "shop", "baseline": "4w"}]
    checks += [
        ROWS | {"source": "gone.csv"},
        ROWS | {"source": "tiny.csv"},
        ROWS | {"max_count": 999},
    ]
    check(*checks, as_of=20)
    return check(*checks, as_of=21, extra=["-o", "out"])


def test_junit_counts_what_was_not_evaluated_as_an_error():
    hostile_run()
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["4", "1", "2"]
    assert [case[0].tag for case in suite] == ["failure", "error", "error", "system-out"]
    assert f"shop={SHOWN}" in suite[0][0].text


def test_the_rows_of_a_flagged_window_are_saved_inside_the_folder():
    assert hostile_run().checks[0]["findings"][0]["shop"] == HOSTILE
    files = sorted(Path("out").glob("*.parquet"))
    assert len(files) == 4
    rows = pl.read_parquet(files[0])
    assert rows["id"].to_list() == list(range(2000, 2100))
    assert rows["outlier_reason"].null_count() == 0


def test_a_passing_run_replaces_yesterdays_rows():
    for rows, count in ((changed(feed(10, 1), [9], 1e9), 1), (feed(10), 0)):
        save(rows)
        check(ROWS, extra=["--rows", "out"])
        assert pl.read_parquet("out/check 0.parquet").height == count


def test_json_on_standard_output_is_strict_json():
    save(changed(feed(10, 1), [9], float("inf")))
    write_checks(ROWS)
    run = json.loads(
        invoke("check", "checks.toml", "--json", "-").stdout, parse_constant=pytest.fail
    )
    assert (run["exit_code"], run["checks"][0]["findings"][0]["outlier_score"]) == (1, "inf")


def test_the_report_shows_every_kind_of_verdict_and_keeps_cells_as_text(open_report):
    hostile_run()
    page = open_report()
    verdicts = page.locator("#verdicts .badge").all_inner_texts()
    assert verdicts == ["failed", "error", "not evaluated", "passed"]
    first = page.locator("#check-1")
    assert SHOWN in first.locator(".findings td").all_inner_texts()
    assert page.locator("img, script").count() == 0
    assert first.locator(".scores svg text", has_text="cut 4.5").is_visible()
    assert first.locator(".trend rect").count() == 2
    assert first.locator(".shape .strange").count() > 1


@pytest.mark.parametrize("findings", [0, 100_000])
def test_the_report_stays_small(open_report, findings):
    rows = feed(2, per_day=max(findings, 500))
    save(changed(rows, [1], pl.col("amount") * 9) if findings else rows)
    ran = check(ROWS | {"time": "ts"}, as_of=2, extra=["-o", "out"])
    assert ran.only["new"] == pl.read_parquet("out/check 0.parquet").height == findings
    assert Path("out/report.html").stat().st_size < 100_000
    page = open_report()
    assert page.locator(".findings tbody tr").count() == min(findings, 100)
    heading = "Findings: the first 100 of 100,000" if findings else "No findings"
    assert page.locator("h3").inner_text() == heading
    assert page.locator(".scores rect.usual").first.bounding_box()["height"] > 0
