"""Judge a table by a rule: all of it, or one period of its time."""

from dataclasses import replace

import polars as pl

from polars_outliers.bound import Bound
from polars_outliers.checks.outcome import Outcome, conclude, missing_values
from polars_outliers.checks.rule import Rule
from polars_outliers.checks.schedule import Period, Timeline
from polars_outliers.columns.names import by_name
from polars_outliers.columns.results import WINDOW_START, refuse_taken_names
from polars_outliers.errors import TooLittleDataError
from polars_outliers.methods import bind


def bind_rule(rule: Rule, schema: pl.Schema, scheduled: bool = False) -> Bound:
    """A schedule sets the method's period and zone itself."""
    method = rule.method.during(None, None, None) if scheduled else rule.method
    bound = bind(method, schema, rule.fitted)
    refuse_taken_names([] if rule.method.per_row else bound.keys, bound.added)
    return bound


def judge(rule: Rule, bound: Bound, rows: pl.LazyFrame) -> Outcome:
    """All the rows, as the method itself sees them."""
    times = bound.columns.get("time", [])
    return conclude(rule, bound, bound.judge(rows), rows, missing_values(rule, rows, times))


def judge_period(
    rule: Rule, bound: Bound, rows: pl.LazyFrame, timeline: Timeline, period: Period
) -> Outcome:
    """The rows of `period`, against a trailing baseline, a model or the other closed windows."""
    schedule, before = timeline.schedule, timeline.before(period)
    known = rows.filter(timeline.outside_incidents) if timeline.incidents else rows
    seen, fitted = Period(before.start, period.end), rule.fitted
    shortfall = missing_values(rule, rows, [schedule.time])

    def during(span: Period) -> Bound:
        return bind(timeline.for_period(bound.method, span), bound.schema, fitted)

    if schedule.baseline:
        try:
            fitted = during(Period(None, before.end)).fit(known.filter(timeline.within(before)))
        except TooLittleDataError as error:  # what is strange even so must still fail
            shortfall = f"the baseline is too short. {error}"
    if fitted:
        judgement = during(period).judge(rows.filter(timeline.within(period)))
    else:
        judgement = during(seen).judge(known.filter(timeline.within(seen)))

    # Judged against the past, a period counts even if it is listed as an incident.
    time = WINDOW_START if bound.unit_of_row() else schedule.time
    judgement.units = judgement.units.filter(timeline.wanted(time, period, not fitted))
    outcome = conclude(rule, bound, judgement, rows.filter(timeline.within(period)), shortfall)
    start = "" if period.start is None else f"{timeline.show(period.start)} "
    return replace(
        outcome,
        message=f"{start}until {timeline.show(period.end or 0)}: {outcome.message}",
        columns=list(dict.fromkeys([schedule.time, *outcome.columns])),
    )
