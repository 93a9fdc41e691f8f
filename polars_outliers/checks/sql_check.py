"""A check as one DuckDB query, which returns no rows if it passes. That is what a dbt test is."""

from dataclasses import fields
from datetime import datetime
from typing import Any

import polars as pl

from polars_outliers.checks.rule import TOLERANCES, Rule, make_rule
from polars_outliers.checks.schedule import Schedule, Timeline
from polars_outliers.columns.names import as_list
from polars_outliers.columns.results import WINDOW_START
from polars_outliers.errors import OptionError, suggest
from polars_outliers.methods import find_method
from polars_outliers.windows.monitor import Monitor
from polars_outliers.windows.options import InWindows, OverTime

_TIMING = ("time", "every", "time_zone", "delay", "recent", "baseline")
_SET_HERE = ("suffix", "output", "end")
_ALL_WINDOWS = "all"

_FAILURES = """
WITH {scoring},
__po_tally AS (
    SELECT count(*) AS units, count(outlier_score) AS judged,
        count(*) FILTER (is_outlier) AS flagged,
        mode(outlier_reason) FILTER (outlier_score IS NULL) AS cause
    FROM __po_units
)
FROM __po_units WHERE is_outlier AND (SELECT flagged > {allowed} FROM __po_tally)
UNION ALL BY NAME
SELECT concat({period}, if(units = 0, 'there are no rows to judge',
    concat('too little could be judged', ' (' || cause || ')'))) AS outlier_reason
FROM __po_tally WHERE flagged <= {allowed} AND ({too_little}) AND NOT {is_excused}
"""
_WHOLE_TABLE = "__po_units AS MATERIALIZED (FROM {function}({table}, {options}))"
# dbt compiles a test before its table exists, so the query itself looks at the column's type.
_IN_PERIOD = """
__po_period AS (
    FROM (VALUES {periods}) AS periods(is_zoned, earliest, start, stop, zone, words, is_excused)
    WHERE is_zoned = (
        SELECT if(regexp_full_match(kind, 'DATE|TIMESTAMP[A-Z_ ]*'), contains(kind, 'ZONE'),
            error(concat('time must name a DATE or TIMESTAMP column, but it is ', kind)))
        FROM (SELECT typeof(any_value({time})) AS kind FROM query_table({table})))
), __po_closed AS (
    FROM query_table({table}) WHERE ({is_known}) IS NOT FALSE
), __po_units AS MATERIALIZED (
    FROM {function}('__po_closed', {options}) WHERE ({is_recent}) IS NOT FALSE
)"""


def failures_query(table: str, arguments: dict[str, Any], as_of: datetime, zone: str) -> str:
    """`arguments` are a check's keys, and `zone` is the connection's.

    The query gives what was flagged, if that is over the tolerance, or else one row that says why
    too little was judged.
    """
    rule, schedule = _read(arguments)
    method = rule.method
    options = {
        field.name: _literal(getattr(method, field.name))
        for field in fields(method)
        if field.name in (*arguments, method.subject)
    }
    if isinstance(method, Monitor):
        options["output"] = "'metrics'"  # findings alone do not tell clean from unjudged
    parts = {"function": f"outliers_{method.name}", "table": _literal(table)}
    if schedule:
        if isinstance(method, OverTime):
            options["time_zone"] = _of_period("zone")
        if isinstance(method, InWindows):
            options["end"] = _of_period("stop")  # so that a feed that stopped has empty windows
        time = _name(schedule.time)
        parts |= {
            "time": time,
            "periods": ", ".join(_period(schedule, as_of, one) for one in (None, zone)),
            "is_known": _between(time, "earliest", "stop"),
            "is_recent": _between(time if method.per_row else WINDOW_START, "start", "stop"),
        }
        if method.per_row:  # old rows with no time must not pass for the period's
            parts["is_recent"] += f" AND {time} IS NOT NULL"
    parts["options"] = ", ".join(f"{_name(name)} := {value}" for name, value in options.items())
    unjudged = 1 if method.is_causal else rule.max_unjudged_share  # its first windows always are
    return _FAILURES.format(
        scoring=(_IN_PERIOD if schedule else _WHOLE_TABLE).format(**parts),
        allowed=rule.max_count if rule.max_share is None else f"{rule.max_share} * judged",
        too_little=f"judged = 0 OR units - judged > {unjudged} * units",
        period=_of_period("words") if schedule else "''",
        is_excused=_of_period("is_excused") if schedule else "false",
    )


def _read(arguments: dict[str, Any]) -> tuple[Rule, Schedule | None]:
    if "method" not in arguments:
        raise OptionError("Give a method, such as 'knmod' or 'monitor'.")
    kind = find_method(arguments["method"])
    own = [field.name for field in fields(kind) if field.name not in (*_SET_HERE, "features")]
    known = list(dict.fromkeys(["method", "features", *TOLERANCES, *_TIMING, *own]))
    for key in arguments:
        if key not in known:
            raise OptionError(f"There is no argument {key!r}. {suggest(key, known, 'arguments')}")

    def part(*keys: str) -> dict[str, Any]:
        return {key: arguments[key] for key in keys if key in arguments}

    rule = make_rule(kind.name, arguments.get("features"), **part(*TOLERANCES, *own))
    timing = part(*_TIMING, "holidays")
    if not timing:
        return rule, None
    if "time" not in timing:
        raise OptionError(f"{next(iter(timing))} needs a time column: give time and every.")
    if timing.setdefault("recent", timing.get("every", Schedule.every)) == _ALL_WINDOWS:
        del timing["recent"]
    return rule, Schedule(**timing, exclude=tuple(as_list(arguments.get("exclude"))))


def _period(schedule: Schedule, as_of: datetime, zone: str | None) -> str:
    """A row of `__po_period`, for a time column in this zone or in none."""
    timeline = Timeline(schedule, {schedule.time: pl.Datetime("us", zone)})
    period = timeline.period_ending(end := timeline.closed_by(as_of))
    edges = (timeline.before(period).start, period.start, end)
    words, is_excused = f"until {timeline.show(end)}: ", False
    if period.start is not None:
        words = f"{timeline.show(period.start)} {words}"
        starts = timeline.starts(period).to_frame()
        is_excused = starts.select(timeline.is_excused(pl.first(), period).all()).item()
    times = (None if edge is None else timeline.as_datetime(edge).isoformat() for edge in edges)
    row = (bool(zone), *times, timeline.clock.zone, words, is_excused)
    return f"({', '.join(map(_literal, row))})"


def _of_period(column: str) -> str:
    return (
        f"(SELECT {column}::{'BOOLEAN' if column == 'is_excused' else 'VARCHAR'} FROM __po_period)"
    )


def _between(time: str, start: str, stop: str) -> str:
    """Null, and not false, where the time or the start is null."""
    first, end = (f"cast_to_type({_of_period(edge)}, {time})" for edge in (start, stop))
    return f"{time} >= {first} AND {time} < {end}"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_name(str(key))}: {_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}" if value else "NULL"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if value is None or isinstance(value, int):
        return "NULL" if value is None else str(value)
    text = "'" + str(value).replace("'", "''") + "'"
    return f"{text}::DOUBLE" if isinstance(value, float) else text
