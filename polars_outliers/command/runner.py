"""Run one check, and set its findings against its history."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from itertools import compress, islice

import polars as pl

from polars_outliers.checks.judging import bind_rule, judge, judge_periods
from polars_outliers.checks.outcome import Outcome, Status, without, worst
from polars_outliers.checks.schedule import Period, Timeline
from polars_outliers.columns.names import by_name
from polars_outliers.columns.results import SINCE
from polars_outliers.command.config import Check
from polars_outliers.command.history import outbox, schemas
from polars_outliers.command.history.fingerprints import Fingerprint
from polars_outliers.command.history.lives import Life, Lives, State, is_mended
from polars_outliers.command.history.rewrites import Rewrites
from polars_outliers.command.history.sightings import as_change, identify, sightings
from polars_outliers.command.history.store import History, Run, stamp
from polars_outliers.command.messages import news_of
from polars_outliers.command.result import ANY_FAILURE, Report, Result
from polars_outliers.errors import cause_of
from polars_outliers.sources.reading import reading
from polars_outliers.windows.clock import DAY

_MOST_PERIODS, _MOST_CHEAP_PERIODS = 62, 700  # two months of nights; a week of quarter hours
_LASTING = 2  # windows from first to last: three of the first six could pass for what is usual


class CheckRun:
    """`judge` takes its time. `follow` and `remember` need the history's turn."""

    def __init__(self, check: Check, history: History) -> None:
        self.result, self._check, self._history = Result(check), check, history
        self._rewrites, self._schemas = (
            Rewrites(history, check.name),
            schemas.Schemas(history, check.name),
        )
        self._outcomes: list[Outcome] = []  # by period, the latest first
        self._timeline: Timeline | None = None
        self._period_end: int | None = None
        self._differences: list[schemas.Difference] = []
        self._fingerprints: list[Fingerprint] = []
        self._ended: list[Life] = []

    def judge(self, as_of: datetime) -> None:
        result, began = self.result, time.perf_counter()
        try:
            with reading(self._check.source):
                self._outcomes = self._judge(as_of)
            result.outcome = worst(self._outcomes)
            self._fingerprints = identify(result.outcome, self._check.id)
            result.notes += result.outcome.notes
        except ANY_FAILURE as error:  # the other checks must still run
            result.outcome, self._outcomes = Outcome(Status.ERROR, cause_of(error)), []
            self._period_end = None
        result.seconds = time.perf_counter() - began

    def follow(self, as_of: datetime) -> None:
        result, history, name = self.result, self._history, self._check.name
        if self._outcomes:
            lives, are_new = Lives(history, name), history.are_new(name, self._fingerprints)
            seen = lives.follow(
                sightings(result.outcome, self._fingerprints, are_new, self._timeline)
            )
            accepted = (life.state == State.ACCEPTED for life in seen)
            outcome = worst(
                [
                    without(one, self._check.rule, list(islice(accepted, len(one.findings))))
                    for one in self._outcomes
                ]
            )
            fails = outcome.status is Status.FAILED
            if fails and self._check.severity == "warn":
                outcome = replace(outcome, status=Status.WARNED)
            if SINCE in outcome.added:  # an episode is one finding, as its latest window shows it
                is_first = pl.Series(
                    [life.id for life in seen], dtype=pl.String
                ).is_first_distinct()
                outcome, seen = (
                    replace(outcome, findings=outcome.findings.filter(is_first)),
                    list(compress(seen, is_first)),
                )
                if len(self._outcomes) > 1 and fails:
                    count = f"{len(seen):,} finding{'s' * (len(seen) > 1)}"
                    outcome = replace(
                        outcome, period="", verdict=f"{count} in {len(self._outcomes):,} periods"
                    )
            result.outcome = outcome
            result.lives = [
                life._replace(
                    has_failed=life.has_failed or (fails and life.state != State.ACCEPTED)
                )
                for life in seen
            ]
            self._end_lives(lives, seen, fails)
        result.previous_status = history.last_status(name)
        counts = (result.outcome.judged, len(result.lives), result.count(State.NEW))
        history.record(
            name, Run(stamp(as_of), self._period_end, result.outcome.status.value, *counts)
        )
        result.trend = history.trend(name)

    def remember(self, notifies: bool) -> None:
        history, name, lives = self._history, self._check.name, self.result.lives
        history.mark_reported(name, self._period_end, self._fingerprints)
        if self._outcomes:
            is_news = self.result.is_news
            lives = [
                life._replace(is_told=True) if notifies and is_news(life) else life
                for life in lives
            ]
            Lives(history, name).store([*lives, *self._ended])
            self._rewrites.store()
            self._schemas.store(zip(self._differences, (life.id for life in lives), strict=False))

    def _judge(self, as_of: datetime) -> list[Outcome]:
        check, lives = self._check, Lives(self._history, self._check.name)
        rule, schedule = check.rule, check.schedule
        self.result.subject = str(rule)
        rows, self.result.notes, lacking = check.read()
        schema = rows.collect_schema()
        bound = bind_rule(rule, schema, bool(schedule))
        if not schedule:
            return [judge(rule, bound, rows)]

        normal = [
            one.life for one in lives.accepted.values() if one.is_new_normal and one.life.since
        ]
        changes = [as_change(one) for one in normal if one.kind]
        dates = (one.since for one in normal if not one.kind)
        self._timeline = timeline = Timeline(
            replace(schedule, accept=(*schedule.accept, *dates)), schema
        )
        due = self._periods_due(timeline, as_of)
        rewritten = []
        if due[-1].start is not None:
            rewritten = self._rewrites.find(
                rows, bound.reads, timeline, Period(due[-1].start, due[0].end)
            )
        if bound.aspects and not rule.features and (gone := self._gone(rows, lacking, timeline)):
            rows = rows.select(by_name(name) for name in schema if name not in gone)
            bound = bind_rule(rule, schema := rows.collect_schema(), True)
        episodes = lives.episodes(_LASTING * timeline.clock.length)
        outcomes = list(
            judge_periods(rule, bound, rows, timeline, due + rewritten, changes, episodes)
        )
        again = [one for one in outcomes[len(due) :] if one.status is not Status.NOT_EVALUATED]
        if again:
            windows = ", ".join(timeline.show(period.start or 0) for period in rewritten[::-1])
            self.result.notes.append(
                f"Rows came late or changed, so these were judged again: {windows}."
            )
        if bound.aspects and not rows.head(1).collect().is_empty():
            named = list(map(str, rule.features))
            self._differences = self._schemas.compare(schema, named, lives.accepted)
            outcomes[0] = schemas.with_differences(outcomes[0], self._differences, timeline, due[0])
        return outcomes[: len(due)] + again

    def _gone(self, rows: pl.LazyFrame, lacking: Iterable[str], timeline: Timeline) -> list[str]:
        """Of the columns that some file lacks, those with no value in the latest rows."""
        names, start = list(lacking), self._rewrites.latest_filled
        if not names or start is None:
            return []
        latest = rows.filter(timeline.within(Period(start, self._period_end)))
        counts = latest.select(by_name(name).count() for name in names).collect().row(0)
        return [name for name, count in zip(names, counts, strict=True) if not count]

    def _periods_due(self, timeline: Timeline, as_of: datetime) -> list[Period]:
        """The last one, and those that earlier runs missed."""
        periods = [timeline.period_ending(end := timeline.closed_by(as_of))]
        if (start := periods[0].start) is not None:
            since = self._history.owe(self._check.name, start, end)
            most = _MOST_PERIODS
            if self._check.rule.method.is_causal:  # its periods cost little
                most = min(max(most, 7 * DAY // timeline.clock.length), _MOST_CHEAP_PERIODS)
            while start > since and len(periods) < most:
                periods.append(timeline.period_ending(start))
                start = periods[-1].start or 0
            if start > since:
                self.result.notes.append(
                    f"No run judged {timeline.show(since)} until {timeline.show(start)}, which is "
                    "too far back to catch up on. Use --as-of for that time."
                )
        self._period_end = end
        return periods

    def _end_lives(self, lives: Lives, seen: list[Life], fails: bool) -> None:
        """A window with no rows, or one that was not judged, shows nothing to have ended."""
        outcome, windows, end = self.result.outcome, self._rewrites.windows, self._period_end
        if not outcome.judged or outcome.status is Status.NOT_EVALUATED:
            return
        filled = {window.start for window in windows if window.n_rows}

        def was_judged(start: int | None) -> bool:
            return start is None or (start in filled if windows else start < (end or 0))

        self._ended = lives.ended(seen, was_judged, max(filled, default=None))
        # Yesterday's rows are no better for today's being wrong too.
        self.result.resolved = [
            life
            for life in self._ended
            if life.has_failed
            and life.id not in lives.accepted
            and (life.kind or is_mended(life) or not fails)
        ]


def publish(
    runs: list[CheckRun],
    report: Report,
    history: History,
    write: Callable[[Report], list[Result]],
    notifies: bool,
) -> None:
    """A finding becomes known only once it has been shown, so a killed run loses none.

    `write` returns the results whose evidence is complete.
    """
    with history.turn():
        for run in runs:
            run.follow(report.as_of)
        complete = {result.check.name for result in write(report)}
        for run in runs:
            if run.result.check.name in complete:
                run.remember(notifies)
        if notifies:
            outbox.add(history, news_of(report))
