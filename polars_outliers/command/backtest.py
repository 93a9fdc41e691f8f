"""`polars-outliers backtest`: what a file's checks would have said on past nights."""

import glob
import json
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_outliers.checks.judging import bind_rule, judge, judge_periods
from polars_outliers.checks.outcome import Outcome, Status
from polars_outliers.checks.schedule import Period, Timeline
from polars_outliers.command import outputs
from polars_outliers.command.check import moment_of
from polars_outliers.command.config import Check, read_config
from polars_outliers.command.evidence import terminal
from polars_outliers.command.evidence.files import STANDARD_OUTPUT
from polars_outliers.command.result import ANY_FAILURE
from polars_outliers.errors import cause_of, redact
from polars_outliers.sources.reading import reading
from polars_outliers.windows.monitor.feed import take_census

_ALERTS_SHOWN = 10
_UNFINISHED = 0.5  # of the usual rows: such a last window was cut short when the data was copied


class Night(NamedTuple):
    window: str  # the last one that it judged
    status: Status
    findings: int
    reason: str


class Replay(NamedTuple):
    name: str
    nights: list[Night]
    error: str | None = None
    unit: str = "nights"

    def having(self, *statuses: Status) -> list[Night]:
        return [night for night in self.nights if night.status in statuses]

    @property
    def judged(self) -> int:
        return len(self.having(Status.PASSED, Status.FAILED))

    @property
    def alerts_in_100(self) -> float:
        return 100 * len(self.having(Status.FAILED)) / max(self.judged, 1)


def run(
    file: Path, as_of: str | None, nights: int, only: tuple[str, ...], target: Path | None
) -> int:
    config, last = read_config(file), moment_of(as_of) if as_of else None
    to_output = target == STANDARD_OUTPUT
    if target and not to_output:
        outputs.refuse_overwrites(
            [target], [*(glob.escape(str(one)) for one in (file, config.history)), *config.inputs]
        )
    replays = [replay(check, last, nights) for check in config.chosen(only)]
    for one in replays:
        show(one, to_output)
    text = json.dumps({"checks": list(map(_record, replays))}, indent=2)
    if to_output:
        print(text)
    elif target:
        with outputs.writing(target) as out:
            out.write(text.encode() + b"\n")
    return 2 * any(one.error for one in replays)


def replay(check: Check, as_of: datetime | None, most: int) -> Replay:
    try:
        with terminal.progress(f"Replaying {check.name}"), reading(check.source):
            every = check.schedule.every if check.schedule else "1d"
            return Replay(
                check.name,
                _nights(check, as_of, most),
                None,
                "nights" if every == "1d" else f"runs {every} apart",
            )
    except ANY_FAILURE as error:  # the other checks must still run
        return Replay(check.name, [], cause_of(error))


def _nights(check: Check, as_of: datetime | None, most: int) -> list[Night]:
    rule, schedule, rows = check.rule, check.schedule, check.read().rows
    bound = bind_rule(rule, rows.collect_schema(), bool(schedule))
    if not schedule:
        return [_night("", judge(rule, bound, rows))]
    timeline = Timeline(schedule, rows.collect_schema())
    ends = _ends(rows, timeline, as_of, most)
    outcomes = judge_periods(rule, bound, rows, timeline, list(map(timeline.period_ending, ends)))
    return [
        _night(timeline.show(timeline.floor(end - 1)), one)
        for end, one in zip(ends, outcomes, strict=True)
    ]


def _ends(rows: pl.LazyFrame, timeline: Timeline, as_of: datetime | None, most: int) -> list[int]:
    """Of the windows from the first with rows. With no `as_of`, up to the last that is whole."""
    end = timeline.closed_by(as_of or datetime.now().astimezone())
    feed = take_census(
        rows.filter(timeline.within(Period(None, end))), timeline.schedule.time, timeline.clock, []
    )
    if not feed.calendar or not len(feed.rows):
        return []
    if not as_of:
        is_unfinished = len(feed.rows) > 1 and feed.rows[-1] < _UNFINISHED * np.median(feed.rows)
        end = int(feed.calendar.ends[feed.slots[-1 - is_unfinished]])
    ends, first = [end], feed.calendar.ends[feed.slots[0]]
    while len(ends) < most and ends[-1] > first:
        ends.append(timeline.floor(ends[-1] - 1))
    return ends[::-1]


def _night(window: str, outcome: Outcome) -> Night:
    reasons = outcome.findings["outlier_reason"]
    is_few = outcome.status is Status.FAILED and (len(reasons) == 1 or not outcome.per_row)
    more = f" (and {len(reasons) - 1:,} more)" * (len(reasons) > 1)
    return Night(
        window, outcome.status, len(reasons), reasons[0] + more if is_few else outcome.verdict
    )


def show(one: Replay, stderr: bool = False) -> None:
    alerts, unjudged = one.having(Status.FAILED), one.having(Status.NOT_EVALUATED)
    if one.error or not one.nights:
        lines = [
            f"{one.name}: {f'could not run: {one.error}' if one.error else 'has no closed window'}"
        ]
    elif not one.nights[0].window:
        lines = [
            f"{one.name}: has no time, so it was judged once, "
            f"and {one.nights[0].status}: {one.nights[0].reason}"
        ]
    else:
        count = f"{len(alerts):,} alert{'s' * (len(alerts) != 1)} in {one.judged:,} {one.unit}"
        lines = [f"{one.name}: {count}, or {one.alerts_in_100:.1f} per 100 {one.unit.split()[0]}"]
        lines += [f"  {night.window}  {night.reason}" for night in alerts[-_ALERTS_SHOWN:]]
        lines += [f"  and {len(alerts) - _ALERTS_SHOWN:,} before those"] * (
            len(alerts) > _ALERTS_SHOWN
        )
        if unjudged:
            last = unjudged[-1]
            lines.append(
                f"  {len(unjudged):,} not evaluated, the last on {last.window}: {last.reason}"
            )
    for line in lines:
        terminal.say(line.replace("\n", "\\n"), stderr)


def _record(one: Replay) -> dict[str, Any]:
    return {
        "name": redact(one.name),
        "error": one.error,
        "judged": one.judged,
        "alerts": len(one.having(Status.FAILED)),
        "alerts_per_100_nights": round(one.alerts_in_100, 2),
        "nights": [night._replace(reason=redact(night.reason))._asdict() for night in one.nights],
    }
