"""Run the checks of a file, and tell new findings from known ones."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

import polars as pl

from polars_outliers.checks.judging import bind_rule, judge, judge_period
from polars_outliers.checks.outcome import Outcome, Status, worst
from polars_outliers.checks.schedule import Timeline
from polars_outliers.columns.names import by_name
from polars_outliers.command.config import Check
from polars_outliers.command.history import Fingerprint, History, Run, fingerprints, stamp
from polars_outliers.command.needs import needs_of
from polars_outliers.errors import cause_of
from polars_outliers.sources.parts import Need
from polars_outliers.sources.reading import reading

ANY_FAILURE = (Exception, pl.exceptions.PanicException)
_MOST_PERIODS = 62
_EXIT_CODES = {Status.FAILED: 1, Status.ERROR: 2, Status.NOT_EVALUATED: 3}


@dataclass
class Result:
    check: Check
    outcome: Outcome = field(default_factory=lambda: Outcome(Status.ERROR, "did not run"))
    subject: str = ""
    notes: list[str] = field(default_factory=list)
    period_end: int | None = None
    seconds: float = 0.0
    fingerprints: list[Fingerprint] = field(default_factory=list)
    is_new: list[bool] = field(default_factory=list)  # per finding
    trend: list[Run] = field(default_factory=list)

    def findings(self, limit: int) -> tuple[pl.DataFrame, list[bool]]:
        """The new ones first, then the strangest; and which of them are new."""
        findings = self.outcome.findings
        places = sorted(range(len(findings)), key=lambda place: not self.is_new[place])[:limit]
        return findings[places] if places else findings.clear(), [self.is_new[i] for i in places]


@dataclass
class Report:
    """What the evidence tells of a run."""

    results: list[Result]
    as_of: datetime
    errors: list[str] = field(default_factory=list)  # of the run itself, or of its evidence

    @property
    def exit_code(self) -> int:
        statuses = [result.outcome.status for result in self.results]
        statuses += [Status.ERROR] * bool(self.errors)
        return _EXIT_CODES.get(max(statuses, key=list(Status).index), 0)


def run_check(check: Check, as_of: datetime, history: History) -> Result:
    result, began = Result(check), time.perf_counter()
    try:
        with reading(check.source):
            outcome = _judge(result, as_of, history)
        result.fingerprints = fingerprints(_known_by(check, outcome), check.id)
        if outcome.status is Status.FAILED and check.severity == "warn":
            outcome = replace(outcome, status=Status.WARNED)
        result.outcome, result.notes = outcome, result.notes + outcome.notes
    except ANY_FAILURE as error:  # the other checks must still run
        result.outcome, result.period_end = Outcome(Status.ERROR, cause_of(error)), None
    result.seconds = time.perf_counter() - began
    return result


def _known_by(check: Check, outcome: Outcome) -> pl.DataFrame:
    if not check.id or not outcome.per_row:
        return outcome.findings[outcome.identity]
    has_no_id = pl.all_horizontal(by_name(name).is_null() for name in check.id)
    others = [name for name in outcome.identity if name not in check.id]
    return outcome.findings.select(
        *map(by_name, check.id), *(pl.when(has_no_id).then(by_name(name)) for name in others)
    )


def _judge(result: Result, as_of: datetime, history: History) -> Outcome:
    check = result.check
    rule, schedule = check.rule, check.schedule
    result.subject = str(rule)
    needs = needs_of(rule.method, rule.fitted)
    roles = dict.fromkeys(check.id, Need.KEY) | dict(needs.roles)
    roles |= {schedule.time: Need.TIME} if schedule else {}
    rows, result.notes = check.source.read(needs._replace(roles=roles))
    bound = bind_rule(rule, rows.collect_schema(), bool(schedule))
    if not schedule:
        return judge(rule, bound, rows)

    timeline = Timeline(schedule, rows.collect_schema())
    periods = [timeline.period_ending(end := timeline.closed_by(as_of))]
    if (start := periods[0].start) is not None:
        since = history.owe(check.name, start, end)
        while start > since and len(periods) < _MOST_PERIODS:
            periods.append(timeline.period_ending(start))
            start = periods[-1].start or 0
        if start > since:
            result.notes.append(
                f"No run judged {timeline.show(since)} until {timeline.show(start)}, which is too "
                "far back to catch up on. Use --as-of for that time."
            )
    result.period_end = end
    return worst([judge_period(rule, bound, rows, timeline, period) for period in periods])


def publish(report: Report, history: History, write: Callable[[Report], list[Result]]) -> None:
    """A finding becomes known only once it has been shown, so a killed run loses none.

    `write` returns the results whose evidence is complete.
    """
    with history.turn():
        for result in report.results:
            name, outcome = result.check.name, result.outcome
            result.is_new = history.are_new(name, result.fingerprints)
            counts = (outcome.judged, len(result.is_new), sum(result.is_new))
            run = Run(stamp(report.as_of), result.period_end, outcome.status.value, *counts)
            history.record(name, run)
            result.trend = history.trend(name)
        for result in write(report):
            history.mark_reported(result.check.name, result.period_end, result.fingerprints)
