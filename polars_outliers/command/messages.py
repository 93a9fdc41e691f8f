"""What is news in a run, and the one short message that tells it."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from polars_outliers.checks.outcome import Status
from polars_outliers.command.evidence.cells import describe_findings, harmless
from polars_outliers.command.history.lives import Life, State
from polars_outliers.command.history.outbox import News
from polars_outliers.command.result import ANY_FAILURE, Report

RESOLVED, COULD_NOT_RUN = "resolved", "could not run"
_OF_A_CHECK, _LINES, _LINE_LENGTH = 3, 10, 240
_LIVE_FINDINGS = 200
# Look-alikes for what some chat service reads as a mention, a link or markup.
_LOOK_ALIKES = str.maketrans(
    "<>@*`~[]#&|\\", "\u2039\u203a\uff20\u2217\u02cb\u223c\uff3b\uff3d\uff03\uff06\u2223\u2216"
)


def news_of(report: Report) -> Iterator[News]:
    for result in report.results:
        name, status = result.check.name, result.outcome.status
        had_verdicts = result.previous_status not in (None, Status.NOT_EVALUATED)
        if status is Status.ERROR or (status is Status.NOT_EVALUATED and had_verdicts):
            yield News(name, COULD_NOT_RUN, "", f"{status} as of {report.as_of:%Y-%m-%d %H:%M}")
        yield from _of_lives(
            name, State.NEW, list(filter(result.is_news, result.findings(len(result.lives))[1]))
        )
        yield from _of_lives(name, RESOLVED, [life for life in result.resolved if life.is_told])
    if report.errors:
        yield News("", COULD_NOT_RUN, "", "some evidence could not be written")


def _of_lives(name: str, state: str, lives: list[Life]) -> Iterator[News]:
    lives = list({life.id: life for life in lives}.values())
    yield from (News(name, state, life.id, life.ending) for life in lives[:_OF_A_CHECK])
    if rest := lives[_OF_A_CHECK:]:
        yield News(name, state, "", f"and {len(rest):,} more", len(rest))


def compose(news: list[News], report: Report) -> tuple[str, str]:
    """A title and a body. The history keeps no reasons, so any come from this run."""
    details, counts = _details(report), Counter[str]()
    lines = []
    for one in sorted(news, key=lambda one: one.state == RESOLVED):
        counts[one.state] += one.findings
        text = details.get((one.name, one.state, one.id), one.text)
        lines.append(
            plain(
                " ".join(filter(None, (f"{one.name or 'The run'}:", one.state, one.id, "-", text)))
            )
        )
    if len(lines) > _LINES:
        lines[_LINES - 1 :] = [f"and {len(lines) - _LINES + 1} more lines, in the run's report"]
    if counts[State.NEW]:
        lines.append(plain(f"If it is fine: polars-outliers accept {report.file.name} ID"))
    title = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    return f"Data checks: {title}", "\n".join(lines)


def _details(report: Report) -> dict[tuple[str, str, str], str]:
    details = {("", COULD_NOT_RUN, ""): "; ".join(report.errors)} if report.errors else {}
    for result in report.results:
        name = result.check.name
        if result.outcome.status in (Status.ERROR, Status.NOT_EVALUATED):
            details[name, COULD_NOT_RUN, ""] = result.outcome.message
        with suppress(*ANY_FAILURE):  # a finding that cannot be shown is still told of
            for life, line in reversed(describe_findings(result, _LIVE_FINDINGS)):
                details[name, State.NEW, life.id] = line
    return details


def plain(text: str) -> str:
    text = " ".join(harmless(text).split()).translate(_LOOK_ALIKES).replace("://", ":\u2215\u2215")
    text = re.sub(r"(?<![^\W_])_|_(?![^\W_])", "\uff3f", text)  # inside a word, it is no emphasis
    return text[:_LINE_LENGTH] + "\N{HORIZONTAL ELLIPSIS}" * (len(text) > _LINE_LENGTH)
