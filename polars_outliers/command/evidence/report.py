"""One HTML page that leads with what is wrong. It needs no network and runs no script."""

import shlex
from collections import Counter
from functools import cache
from itertools import chain, zip_longest
from typing import NamedTuple

import jinja2

from polars_outliers.checks.outcome import Status
from polars_outliers.columns.results import SINCE
from polars_outliers.command.evidence import charts
from polars_outliers.command.evidence.cells import harmless, show
from polars_outliers.command.evidence.findings import Card, Findings, Listing
from polars_outliers.command.evidence.lines import Line, Metrics
from polars_outliers.command.history.lives import State
from polars_outliers.command.result import Report, Result

_URGENCY = (Status.FAILED, Status.ERROR, Status.NOT_EVALUATED, Status.WARNED, Status.PASSED)
_LEADS = 4  # as many as a phone shows at once


class Room(NamedTuple):
    """How much is shown, so that the page stays small enough to attach to a message."""

    cards: int
    listed: int
    healthy_charts: int


_OF_A_CHECK, _OF_THE_PAGE, _AT_LEAST = Room(8, 500, 12), Room(40, 1500, 60), Room(1, 10, 1)
_LISTED_IF_FINE = 50  # of accepted findings, and of those that a check tolerates


class Section(NamedTuple):
    number: int
    result: Result
    states: Counter[str]
    verdict: str
    notes: list[str]
    windows_among_rows: int
    causes: dict[str, int]
    cards: list[Card]
    rest: Listing | None
    accepted: Listing | None
    healthy_columns: list[str]
    lines: list[Line]
    scores: charts.Chart | None
    trend: charts.Chart | None


class Lead(NamedTuple):
    """A line of the summary at the top."""

    section: Section
    card: Card | None


def as_html(report: Report) -> bytes:
    results = sorted(
        enumerate(report.results, 1),
        key=lambda one: (_URGENCY.index(one[1].outcome.status), not one[1].count(State.NEW)),
    )
    statuses = Counter(result.outcome.status for _, result in results)
    wrong = len(results) - statuses[Status.PASSED]
    sections = [
        _section(number, result, _room(wrong if place < wrong else len(results)))
        for place, (number, result) in enumerate(results)
    ]
    file = str(report.file)
    page = _template().render(
        report=report,
        as_of=report.as_of.replace(microsecond=0),
        statuses=statuses,
        sections=sections,
        wrong=sections[:wrong],
        passed=sections[wrong:],
        states=sum((one.states for one in sections[:wrong]), Counter[str]()),
        allowed=sum(one.states.total() for one in sections[wrong:]),
        leads=_leads(sections[:wrong]),
        accept=shlex.join(["polars-outliers", "accept", "./" * file.startswith("-") + file]),
    )
    return page.encode()


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else harmless(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"show": show, "count": "{:,}".format, "percent": "{:.2%}".format}
    environment.filters["of"] = lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}"
    return environment.get_template("report.html.jinja")


def _room(checks: int) -> Room:
    limits = zip(_OF_A_CHECK, _OF_THE_PAGE, _AT_LEAST, strict=True)
    return Room(*(max(min(own, shared // checks), least) for own, shared, least in limits))


def _section(number: int, result: Result, room: Room) -> Section:
    outcome, is_monitor = result.outcome, SINCE in result.outcome.added
    was_monitored = is_monitor and outcome.status is not Status.NOT_EVALUATED
    has_passed = outcome.status is Status.PASSED
    metrics = None if outcome.metrics is None else Metrics(outcome.metrics)
    findings, few = Findings(result, metrics), min(room.listed, _LISTED_IF_FINE)
    cards, rest = findings.split(0 if has_passed else room.cards)
    blamed = {life.column for life in result.lives if life.column}
    shown = [card.line.title for card in cards if card.line]
    # Such a verdict only counts findings, and of several periods it counts the worst one's.
    is_a_count = was_monitored and result.lives
    has_a_past = any(run.flagged or run.status != Status.PASSED for run in result.trend[:-1])
    return Section(
        number,
        result,
        Counter(str(life.state) for life in result.lives),
        "" if is_a_count else outcome.message,
        result.notes + findings.notes,
        findings.windows_among_rows,
        findings.causes(),
        cards,
        findings.listing(rest, few if has_passed else room.listed),
        findings.listing(findings.accepted, few),
        [name for name in outcome.columns if name not in blamed] if was_monitored else [],
        metrics.others(blamed, shown, room.healthy_charts) if metrics else [],
        None if is_monitor else charts.score_chart(outcome),
        charts.trend_chart(result.trend) if has_a_past else None,
    )


def _leads(wrong: list[Section]) -> list[Lead]:
    """One for each cause. Each check has its turn before any has a second."""
    each = []
    for section in wrong:
        firsts: dict[str, Lead] = {}
        for card in section.cards:
            firsts.setdefault(card.cause, Lead(section, card))
        each.append([*firsts.values()] or [Lead(section, None)])
    order = [one.number for one in wrong]
    leads = [lead for lead in chain(*zip_longest(*each)) if lead][:_LEADS]
    # One alone needs no summary.
    return sorted(leads, key=lambda lead: order.index(lead.section.number)) * (len(leads) > 1)
