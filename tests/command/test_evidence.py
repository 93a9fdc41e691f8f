import json
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from polars_outliers.command import notify
from polars_outliers.command.evidence import findings
from tests.support.running import DAYS, ROWS, changed, check, day, feed, invoke, save, write_checks

HOSTILE = "<img src=//example.invalid/x onerror=alert(1)></td>]]>&\x01{{ 7 * 7 }}"
SHOWN = HOSTILE.replace("\x01", "\\x01")
MONITOR = {"source": "data.parquet", "method": "monitor", "time": "ts", "every": "1d"}
OUT = ["-o", "out"]
# With everything unfolded: what reaches past the screen, or hides some of its content.
CLIPPED = """() => {
    const folded = [...document.querySelectorAll("details:not([open])")];
    folded.forEach(one => one.open = true);
    const clipped = [...document.querySelectorAll("body *:not(svg *)")].filter(one =>
        one.getBoundingClientRect().right > innerWidth || (
            getComputedStyle(one).overflow != "visible"
            && (one.scrollWidth > one.clientWidth || one.scrollHeight > one.clientHeight + 1)));
    folded.forEach(one => one.open = false);
    return clipped.map(one => one.outerHTML.slice(0, 80));
}"""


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
    """The page on a phone, once it is seen to lead with what is wrong and fit on both screens."""

    def load():
        for width, height in ((1280, 720), (390, 700)):
            requests.clear()
            page.set_viewport_size({"width": width, "height": height})
            page.goto(Path("out/report.html").resolve().as_uri())
            assert len(requests) == 1
            assert complaints == []
            assert page.locator("img, script").count() == 0
            for first in page.locator("nav a, .trouble, section.check .reason").all()[:1]:
                box = first.bounding_box()
                assert box["y"] + box["height"] < height
            assert page.evaluate(CLIPPED) == []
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


@pytest.mark.parametrize("keys", [MONITOR, DAYS])
def test_a_windows_rows_are_those_of_the_checks_own_zone(keys):
    rows = feed(22).with_columns(pl.col("ts").dt.replace_time_zone("Asia/Tokyo"))
    rows = changed(rows, [20], pl.col("amount") * 100).drop("day")
    save(rows.with_columns(pl.col("ts").dt.convert_time_zone("UTC")))
    assert check(keys | {"time_zone": "Asia/Tokyo"}, as_of=21, extra=OUT).code == 1
    assert pl.read_parquet("out/check 0.parquet")["id"].to_list() == list(range(2000, 2100))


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


def texts(within, selector):
    return [" ".join(text.split()) for text in within.locator(selector).all_text_contents()]


def three_faults():
    """One began on day 28, and two on day 29."""
    rows, is_last = feed(30, shops=("a", "b", "c")), pl.col("day") == 29
    in_cents = pl.when(shop="b").then(pl.col("amount") * 100).otherwise("amount")
    rows = changed(rows, [28, 29], in_cents).with_columns(
        kind=pl.when(~is_last | (pl.col("id") % 4 > 0)).then(pl.lit("sale")),
        weight=pl.when(is_last & (pl.col("id") % 5 == 1)).then(-1).otherwise(pl.col("id") % 37),
    )
    save(rows.drop("day"))
    check(MONITOR, as_of=29)


def test_the_report_shows_every_kind_of_verdict_and_keeps_cells_as_text(open_report):
    hostile_run()
    page = open_report()
    assert texts(page, "h1") == ["1 check failed, 1 could not run, 1 not evaluated"]
    verdicts = texts(page, "h2 .badge, summary .badge")
    assert verdicts == ["failed", "error", "not evaluated", "passed"]
    first = page.locator("#check-1")
    assert f"shop={SHOWN}" in texts(first, ".facts b")
    assert SHOWN in texts(first, ".samples td")
    assert texts(first, ".samples mark") == ["500"] * 3
    assert first.locator(".shape .bins .strange").count() > 1
    assert "gone.csv" in texts(page, "#check-2 .trouble")[0]


def test_a_hostile_column_name_stays_text(open_report):
    name = f'"{HOSTILE}' + "x" * 400
    save(changed(feed(21), [20], pl.col("amount") * 100).rename({"amount": name}))
    check(MONITOR, as_of=21, extra=OUT)
    page, shown = open_report(), name.replace(HOSTILE, SHOWN)
    assert texts(page, ".reason") == [f"{shown} is 100 times its usual size"]
    assert page.locator("td:has(mark)").first.get_attribute("data-name") == shown


def test_each_finding_has_its_own_metric_its_rows_and_its_command(open_report):
    three_faults()
    check(MONITOR, as_of=30, extra=OUT)
    page = open_report()
    assert texts(page, ".counts") == ["3 findings: 2 new, 1 ongoing."]
    assert texts(page, "article .badge") == ["new", "new", "ongoing"]
    assert page.locator("nav a").last.bounding_box()["y"] < 400
    assert sorted(texts(page, "article:not(.ongoing) mark")) == ["-1"] * 3 + ["null"] * 3
    cents = page.locator("article.ongoing")
    assert texts(cents, ".facts b") == ["shop=b", day(28), day(29)]
    assert texts(cents, "figcaption") == ["amount: typical size where shop=b (logarithmic axis)"]
    assert texts(cents, "td[data-name=shop]") == ["b"] * 3
    assert min(map(float, texts(cents, "mark"))) > 9000
    for card, flagged in zip(page.locator("article").all(), (1, 1, 2), strict=True):
        assert card.locator("path.observed").get_attribute("d").count(",") == 30
        assert card.locator("path.flagged").get_attribute("d").count(",") == flagged
        assert card.locator("path.band").count() == 1
    assert not page.locator(".background figure").first.is_visible()


def test_the_commands_work_as_shown_and_what_ended_comes_after(open_report):
    three_faults()
    name = "-it's $HOME.toml"
    Path("checks.toml").rename(name)
    run = ["check", f"./{name}", "--as-of", day(30), *OUT]
    invoke(*run)
    page = open_report()
    command = texts(page, "article:has-text('weight is -1') .command code")[0]
    assert invoke(*shlex.split(command)[1:]).exit_code == 0
    save(pl.read_parquet("data.parquet").with_columns(kind=pl.lit("sale")))
    invoke(*run)
    page = open_report()
    assert texts(page, "h2")[1:] == ["Resolved in check 0", "Accepted in check 0"]
    assert texts(page, ".counts") == ["2 findings: 1 ongoing, 1 accepted."]
    assert texts(page, ".finding .badge") == ["ongoing", "accepted"]
    assert "nulls in kind" in texts(page, "section.resolved p")[0]
    for command in texts(page, ".command code")[1:]:
        assert command.endswith(("--new-normal", "--undo"))
        assert invoke(*shlex.split(command)[1:]).exit_code == 0


def test_a_passing_run_is_folded_away_and_reads_no_rows_again(open_report, monkeypatch):
    monkeypatch.setattr(findings, "read_samples", lambda *_: pytest.fail("read the source"))
    save(feed(21))
    check(MONITOR, ROWS | {"time": "ts"}, as_of=21, extra=OUT)
    page = open_report()
    assert texts(page, "h1") == ["2 checks passed"]
    assert page.locator(".finding, figure:visible").count() == 0
    page.locator("#check-2 summary").click()
    assert page.locator(".scores rect.usual").first.bounding_box()["height"] > 0
    assert texts(page, "#check-1 figcaption")[:2] == ["rows", "amount: typical size"]


@pytest.mark.parametrize("count", [500, 5000])
def test_many_rows_are_a_table_that_stays_small(open_report, count):
    save(changed(feed(2, per_day=count), [1], pl.col("amount") * 9))
    ran = check(ROWS | {"time": "ts"}, as_of=2, extra=OUT)
    assert ran.only["new"] == pl.read_parquet("out/check 0.parquet").height == count
    assert Path("out/report.html").stat().st_size < 250_000
    page = open_report()
    assert texts(page, ".counts") == [f"{count:,} new findings."]
    assert f"{count:,} of {count:,} rows flagged" in texts(page, ".verdict")[0]
    assert len(set(texts(page, ".finding .id"))) == page.locator("mark").count() == 500
    assert ("last 4,500 findings" in page.content()) == (count > 500)


def test_hundreds_of_one_cause_do_not_hide_another(open_report):
    rows = changed(feed(21, 20, shops=list(map(str, range(200)))), [20], pl.col("amount") * 100)
    save(rows.filter((pl.col("day") < 20) | (pl.col("shop") != "7")).drop("day"))
    check(MONITOR | {"group_by": "shop"}, as_of=21, extra=OUT)
    page = open_report()
    assert texts(page, ".counts") == ["200 new findings."]
    assert texts(page, ".causes span") == ["scale in amount 199", "volume 1"]
    assert page.locator(".finding").count() == 200
    empty = page.locator("article:has-text('no rows')")
    assert texts(empty, "figcaption") == ["rows, shop=7"]
    assert len(texts(empty, ".command")) == 1
    for card in page.locator("article:has(.samples)").all():
        (shop,) = set(texts(card, "td[data-name=shop]"))
        assert texts(card, ".facts b")[0] == f"shop={shop}"


def test_a_window_of_nulls_is_not_counted_as_rows(open_report):
    save(changed(feed(21), [20], pl.when(pl.col("id") % 2 == 0).then("amount")))
    check(ROWS | {"time": "ts", "max_unjudged_share": 0.9}, as_of=21, extra=OUT)
    page = open_report()
    assert "1 new finding. About whole windows, not single rows: 1." in texts(page, ".check > p")
    assert texts(page, "article figcaption") == ["amount: share null"]


def test_a_failed_delivery_is_shown_without_reading_the_rows_again(open_report, monkeypatch):
    three_faults()
    reads, read = [], findings.read_samples
    monkeypatch.setattr(findings, "read_samples", lambda *own: reads.append(1) or read(*own))
    monkeypatch.setattr(notify, "deliver", lambda *_: [f"Could not notify: {HOSTILE}"])
    check(MONITOR, as_of=30, extra=OUT)
    page = open_report()
    assert texts(page, ".trouble") == [f"not delivered Could not notify: {SHOWN}"]
    assert (len(reads), page.locator(".samples").count()) == (1, 3)


def test_findings_stand_without_their_rows(open_report, monkeypatch):
    three_faults()
    monkeypatch.setattr(findings, "read_samples", lambda *_: 1 / 0)
    assert check(MONITOR, as_of=30, extra=OUT).code == 1
    page = open_report()
    assert page.locator("article").count() == 3
    assert page.get_by_text("Could not read sample rows").is_visible()


def test_a_withdrawn_run_shows_no_verdict(open_report):
    save(feed(10))
    check(ROWS, extra=OUT)
    check(ROWS | {"method": "nothing"}, extra=OUT)
    page = open_report()
    assert texts(page, "h1") == ["The run gave no verdict"]
    assert "nothing" in texts(page, ".trouble")[0]
