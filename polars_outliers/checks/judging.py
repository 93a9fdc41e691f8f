"""Judge a table by a rule: all of it, or one period of its time."""

from dataclasses import replace

import polars as pl

from polars_outliers.checks.far import extremes, far_windows
from polars_outliers.checks.outcome import Outcome, Status, conclude, set_aside
from polars_outliers.checks.rule import Rule
from polars_outliers.checks.schedule import Period, Schedule, Timeline
from polars_outliers.checks.scored import Scored, missing_values, score
from polars_outliers.checks.silence import WHOLE_TABLE, add_silence, find_silence
from polars_outliers.columns.names import VERDICT, by_name, expand
from polars_outliers.errors import TooLittleDataError
from polars_outliers.surfaces.models import fit_detector
from polars_outliers.windows.collective.options import Collective


def judge(rule: Rule, rows: pl.LazyFrame) -> Outcome:
    """All the rows, as the method itself would see them."""
    scored, detector = score(rule, rows), rule.detector
    if not isinstance(detector, Collective):
        return conclude(rule, scored)
    scored.shortfall = _missing_values(rule, rows)
    if detector.time is None:
        scored.flag(far_windows(_census(rule, rows, None), _quantities(rule, rows), []))
        return _with_rows(conclude(rule, scored), rows, None)
    schedule = Schedule(
        detector.time, detector.every or "", detector.time_zone, detector.start, detector.end
    )
    timeline = Timeline(schedule, rows.collect_schema())
    scored.shortfall = scored.shortfall or missing_values(rule, rows, [detector.time])
    # Rows outside the stated period were not asked about.
    scored.units = scored.units.drop_nulls("window_start")
    end = None if detector.end is None else timeline.moment(detector.end)
    stated = rows.filter(timeline.within(Period(None, end and end + 1)))
    census = _census(rule, stated, timeline)
    scored.flag(far_windows(census, _quantities(rule, rows), scored.keys))
    if detector.volume:
        add_silence(
            scored, find_silence(timeline, census, Period(None, end and timeline.floor(end)))
        )
    return _with_rows(conclude(rule, scored), rows, timeline)


def judge_period(rule: Rule, rows: pl.LazyFrame, timeline: Timeline, period: Period) -> Outcome:
    """The rows of `period`, against a trailing baseline, a model or the other closed windows."""
    schedule, before = timeline.schedule, timeline.before(period)
    known = rows.filter(timeline.outside_incidents) if timeline.incidents else rows
    among_themselves = not (schedule.baseline or rule.model)
    seen = Period(before.start, period.end)
    scored_period = seen if among_themselves else period
    current = (known if among_themselves else rows).filter(timeline.within(scored_period))
    keys = _window_keys(rule, rows)

    try:
        if schedule.baseline:
            past = known.filter(timeline.within(before))
            model = fit_detector(past, _during(rule, timeline, Period(None, before.end)).detector)
            rule = replace(rule, detector=model.fitted.detector, model=model)
        scored = score(_during(rule, timeline, scored_period), current)
    except TooLittleDataError as error:
        scored = _unscored(rule, current, timeline, keys)
        scored.shortfall = f"the baseline is too short. {error}"

    census = _census(rule, rows.filter(timeline.within(seen)), timeline)
    silent = find_silence(timeline, census, seen) if schedule.volume else None
    # Judged against the past, a period counts even if it is listed as an incident.
    wanted = _windows_within(timeline, period, among_themselves)
    silent = None if silent is None else silent.filter(wanted)
    dead = [] if silent is None else silent.filter(WHOLE_TABLE)["window_start"].to_list()

    scored.shortfall = scored.shortfall or missing_values(rule, rows, [schedule.time])
    if rule.counts_windows:
        judged_rows = current.filter(timeline.within(period))
        scored.shortfall = scored.shortfall or _missing_values(rule, judged_rows)
        scored.units = scored.units.filter(wanted)
        compared = census.filter(wanted | _windows_within(timeline, seen, True))
        scored.flag(far_windows(compared, _quantities(rule, rows), keys).filter(wanted))
        add_silence(scored, silent)
        outcome = _with_rows(conclude(rule, scored), judged_rows, timeline)
    else:
        outcome = _with_silent_rows(conclude(rule, scored), silent, schedule.time)
    if dead:
        first = f"{min(dead):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        more = f" and {len(dead) - 1:,} more windows" * (len(dead) > 1)
        message = f"no rows for {first}{more}, where rows are usual; {outcome.message}"
        outcome = replace(outcome, status=Status.FAILED, message=message)
    start = "" if period.start is None else f"{timeline.show(period.start)} "
    return replace(
        outcome,
        message=f"{start}until {timeline.show(period.end or 0)}: {outcome.message}",
        columns=list(dict.fromkeys([schedule.time, *outcome.columns])),
    )


def _during(rule: Rule, timeline: Timeline, period: Period) -> Rule:
    if isinstance(rule.detector, Collective) and rule.detector.time:
        return replace(rule, detector=timeline.for_period(rule.detector, period))
    return rule


def _unscored(rule: Rule, rows: pl.LazyFrame, timeline: Timeline, keys: list[str]) -> Scored:
    """No units, but their columns, so that silent windows can still be added."""
    if rule.counts_windows:
        rows = rows.group_by(*map(by_name, keys), window_start=timeline.window_start).len("n_rows")
    blank = (pl.lit(None, dtype).alias(name) for name, dtype in VERDICT.items())
    units = rows.with_columns(blank).with_columns(is_outlier=False).collect()
    return Scored(units, [], keys=keys)


def _window_keys(rule: Rule, rows: pl.LazyFrame) -> list[str]:
    return expand(rows.collect_schema(), rule.detector.group_by, "group_by") * rule.counts_windows


def _quantities(rule: Rule, rows: pl.LazyFrame) -> list[str]:
    schema = rows.collect_schema()
    names = expand(schema, rule.features, "value") * rule.counts_windows
    return [name for name in names if schema[name].is_numeric()]


def _census(rule: Rule, rows: pl.LazyFrame, timeline: Timeline | None) -> pl.DataFrame:
    """Each window that has rows: its keys, start, row count and extreme values."""
    keys = list(map(by_name, _window_keys(rule, rows)))
    keys += [timeline.window_start.alias("window_start")] if timeline else []
    measures = [pl.len().alias("n_rows"), *extremes(_quantities(rule, rows))]
    return rows.group_by(keys).agg(measures).sort(pl.nth(range(len(keys)))).collect()


def _missing_values(rule: Rule, rows: pl.LazyFrame) -> str | None:
    names = expand(rows.collect_schema(), rule.features, "value")
    time = getattr(rule.detector, "time", None)
    return missing_values(rule, rows, [name for name in names if name != time])


def _windows_within(timeline: Timeline, period: Period, without_incidents: bool) -> pl.Expr:
    start = pl.col("window_start").dt.epoch("us")
    wanted = start.is_between(
        -(2**63) if period.start is None else period.start, period.end, "left"
    )
    for span in timeline.incidents * without_incidents:
        wanted &= ~start.is_between(*span, "left")
    return wanted & timeline.has_one_meaning(pl.col("window_start"))


def _with_silent_rows(outcome: Outcome, silent: pl.DataFrame | None, time: str) -> Outcome:
    """Among rows, an empty window is a finding that has only its time."""
    if silent is None or silent.is_empty():
        return outcome
    start = pl.col("window_start").cast(outcome.findings.schema[time]).alias(time)
    added = silent.select(start, "outlier_reason", is_outlier=True)
    findings = pl.concat([outcome.findings.clear(), added, outcome.findings], how="diagonal")
    return replace(outcome, findings=findings, offending=findings.lazy())


def _with_rows(outcome: Outcome, rows: pl.LazyFrame, timeline: Timeline | None) -> Outcome:
    """Give an outcome about windows the rows in them."""
    windows, names = outcome.findings, outcome.findings.columns
    added = names[len(outcome.identity) :] + ["window_start"] * bool(timeline)
    columns = rows.collect_schema().names()
    renames = set_aside(columns, added)
    rows = rows.select(
        *(by_name(name).alias(renames.get(name, name)) for name in columns),
        **({"window_start": timeline.window_start} if timeline else {}),
    )
    on = list(map(by_name, outcome.identity))
    joined = rows.join(windows.lazy(), on, nulls_equal=True, maintain_order="left", coalesce=True)
    return replace(outcome, offending=joined if len(windows) else joined.clear())
