"""Judge a table by a rule: all of it, or one period of its time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from polars_outliers.bound import Bound, Judgement
from polars_outliers.checks.baseline import fit_forward
from polars_outliers.checks.outcome import Outcome, Status, conclude, missing_values
from polars_outliers.checks.rule import Rule
from polars_outliers.checks.schedule import Period, Timeline
from polars_outliers.checks.watch import Watch
from polars_outliers.columns.names import by_name
from polars_outliers.columns.results import WINDOW_START, refuse_taken_names
from polars_outliers.errors import TooLittleDataError
from polars_outliers.methods import bind
from polars_outliers.windows.monitor.judge import Change

_NEARLY_EMPTY = 0.2  # of the usual rows. A lesser change is for `monitor` and `collective` to find.


def bind_rule(rule: Rule, schema: pl.Schema, scheduled: bool = False) -> Bound:
    """A schedule sets the method's period and zone itself."""
    method = rule.method.during(None, None, None) if scheduled else rule.method
    bound = bind(method, schema, rule.fitted)
    refuse_taken_names([] if rule.method.per_row else bound.keys, bound.added)
    return bound


def judge(rule: Rule, bound: Bound, rows: pl.LazyFrame) -> Outcome:
    """All the rows, as the method itself sees them."""
    judgement, times = bound.judge(rows), bound.columns.get("time", [])
    if rule.method.is_causal and judgement.units["outlier_score"].count():
        judgement.units = judgement.units.drop_nulls("outlier_score")  # its first always are
    return conclude(rule, bound, judgement, rows, missing_values(rule, rows, times))


def judge_periods(
    rule: Rule,
    bound: Bound,
    rows: pl.LazyFrame,
    timeline: Timeline,
    periods: list[Period],
    changes: Sequence[Change] = (),
    episodes: Sequence[tuple[int, int]] = (),
) -> Iterator[Outcome]:
    """The rows of each, against their past, a model or the other closed windows.

    `changes` and `episodes` are what a history knows of the findings of `monitor`.
    """
    schedule = timeline.schedule
    if bound.unit_of_row():  # a row's window must be in the zone of the findings' windows
        bound = bind(
            bound.method.during(None, None, timeline.clock.zone), bound.schema, rule.fitted
        )
    # No tolerance for flags speaks of the whole table's volume and nulls.
    method = bound.method if bound.aspects else schedule.watching(bound.reads)
    watch = Watch(method, bound.schema, rows, timeline, periods, changes)
    time = WINDOW_START if bound.unit_of_row() else schedule.time
    timeless, note = _timeless(rule, rows, schedule.time)
    for period in periods:
        judgement, shortfall = watch.judge(period, episodes), None
        windows = judgement.units.filter(timeline.wanted(WINDOW_START, period))
        if not bound.aspects:
            metrics = judgement.metrics
            judgement, shortfall = _scores(rule, bound, rows, timeline, period)
            judgement.metrics = metrics
        is_excused = pl.col("outlier_score").is_null() & timeline.is_excused(by_name(time), period)
        # A finding about rows with no window stands on every night.
        is_wanted = timeline.wanted(time, period).fill_null(bool(bound.aspects))
        judgement.units = judgement.units.filter(is_wanted, ~is_excused.fill_null(False))

        inside = rows.filter(timeline.within(period) & timeline.outside_incidents)
        outcome = conclude(rule, bound, judgement, inside, shortfall or timeless)
        if not bound.aspects:
            outcome = _with_gaps(outcome, windows.filter(_is_gap(schedule.volume)), time)
        if outcome.status is Status.NOT_EVALUATED and not timeless:
            outcome = _if_nothing_was_due(outcome, judgement.units, windows, timeline, period)
        start = "" if period.start is None else f"{timeline.show(period.start)} "
        yield replace(
            outcome,
            period=f"{start}until {timeline.show(period.end or 0)}",
            columns=list(dict.fromkeys([schedule.time, *outcome.columns])),
            notes=outcome.notes + note,
        )


def _scores(
    rule: Rule, bound: Bound, rows: pl.LazyFrame, timeline: Timeline, period: Period
) -> tuple[Judgement, str | None]:
    """Also why they may say too little."""
    before, fitted, shortfall = timeline.before(period), rule.fitted, None
    # A method over time leaves excluded windows out itself, and must not take them for empty.
    known = (
        rows
        if rule.method.timing or not timeline.incidents
        else rows.filter(timeline.outside_incidents)
    )

    def during(span: Period) -> Bound:
        return bind(timeline.for_period(bound.method, span), bound.schema, fitted)

    if rule.method.is_causal:
        seen = Period(before.start, period.end)
        return during(seen).judge(rows.filter(timeline.within(seen))), None
    if timeline.schedule.baseline:
        past, earlier = during(Period(None, before.end)), known.filter(timeline.within(before))
        try:
            fitted = (
                past.fit(earlier) if rule.method.timing else fit_forward(past, earlier, timeline)
            )
        except TooLittleDataError as error:  # what is strange even so must still fail
            shortfall = f"the baseline is too short. {error}"
    span = period if fitted else Period(before.start, period.end)
    return during(span).judge(known.filter(timeline.within(span))), shortfall


def _is_gap(of_volume: bool) -> pl.Expr:
    is_nearly_empty = pl.col("observed") < _NEARLY_EMPTY * pl.col("expected")
    return pl.col("is_outlier") & ((pl.col("kind") == "nulls") | (is_nearly_empty & of_volume))


def _with_gaps(outcome: Outcome, gaps: pl.DataFrame, time: str) -> Outcome:
    """Missing rows and a surge of nulls fail whatever the tolerance, as findings of their own."""
    if gaps.is_empty():
        return outcome
    gaps = gaps.unique(WINDOW_START, keep="first", maintain_order=True)
    first = gaps.row(0, named=True)
    start = f"{first[WINDOW_START]:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    more = f" and {len(gaps) - 1:,} more windows" * (len(gaps) > 1)
    message = f"{first['outlier_reason']} in {start}{more}"
    if not first["n_rows"]:
        message = f"no rows for {start}{more}, where rows are usual"
    findings = outcome.findings
    starts = gaps[WINDOW_START].cast(findings.schema[time])
    added = gaps.select(
        starts.alias(time),
        "outlier_reason",
        *["n_rows"] * ("n_rows" in outcome.added),
        is_outlier=True,
    )
    added = added.filter(~starts.is_in(findings[time].alias("").implode()))
    findings = pl.concat([findings.clear(), added, findings], how="diagonal")
    return replace(
        outcome,
        status=Status.FAILED,
        verdict=f"{message}; {outcome.verdict}",
        findings=findings,
        offending=findings.lazy() if outcome.per_row else outcome.offending,
    )


def _if_nothing_was_due(
    outcome: Outcome, units: pl.DataFrame, windows: pl.DataFrame, timeline: Timeline, period: Period
) -> Outcome:
    """A period passes if it is excluded, a holiday, or empty as it often is."""
    if period.start is None or period.end is None:
        return outcome
    due = (
        timeline.starts(period)
        .to_frame(WINDOW_START)
        .filter(~timeline.is_excused(pl.first(), period))
    )
    if due.is_empty() and units.is_empty():
        return replace(outcome, status=Status.PASSED, verdict="excluded, or a holiday")
    is_usual = (pl.col("n_rows") == 0) & pl.col("outlier_score").is_not_null()
    if len(windows) and windows.select(is_usual.all()).item():
        return replace(outcome, status=Status.PASSED, verdict="no rows, as is usual")
    return outcome


def _timeless(rule: Rule, rows: pl.LazyFrame, time: str) -> tuple[str | None, list[str]]:
    """Why the check says too little, if many rows have no time; and a note, if any do."""
    count = rows.filter(by_name(time).is_null()).select(pl.len()).collect().item()
    if not count:
        return None, []
    note = (
        f"{count:,} row{'s have' if count > 1 else ' has'} no {time!r}, and no night judges those."
    )
    return missing_values(rule, rows, [time]), [note]
