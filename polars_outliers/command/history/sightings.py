"""A check's findings in the form that the history follows."""

import math
from typing import Any

import polars as pl

from polars_outliers.checks.outcome import Outcome
from polars_outliers.checks.schedule import Timeline
from polars_outliers.columns.names import by_name
from polars_outliers.columns.results import SINCE, WINDOW_START
from polars_outliers.command.history import schemas
from polars_outliers.command.history.fingerprints import Fingerprint, fingerprints
from polars_outliers.command.history.lives import Life, Sighting
from polars_outliers.windows.monitor.judge import Change


def identify(outcome: Outcome, ids: list[str]) -> list[Fingerprint]:
    """`ids` are the columns that the user says identify a row."""
    if not ids or not outcome.per_row:
        return fingerprints(outcome.findings[outcome.identity], ids)
    has_no_id = pl.all_horizontal(by_name(name).is_null() for name in ids)
    others = (
        pl.when(has_no_id).then(by_name(name)) for name in outcome.identity if name not in ids
    )
    return fingerprints(outcome.findings.select(*map(by_name, ids), *others), ids)


def sightings(
    outcome: Outcome, own: list[Fingerprint], are_new: list[bool], timeline: Timeline | None
) -> list[Sighting]:
    findings = outcome.findings
    if findings.is_empty():
        return []

    def starts(name: str) -> list[int | None]:
        if not timeline:
            return [None] * len(findings)
        clock, time = timeline.clock, by_name(name).alias("time")
        return findings.select(clock.floor_of(clock.microseconds(time))).to_series().to_list()

    windows = starts(timeline.schedule.time if outcome.per_row and timeline else WINDOW_START)
    is_episodic = SINCE in outcome.added
    firsts = starts(SINCE) if is_episodic else windows
    shown: dict[int | None, str] = {
        start: timeline.show(start) for start in set(firsts) if timeline and start is not None
    }
    if not is_episodic:
        return [
            Sighting(one.exact, None, None, None, start, start, shown.get(start), None, not is_new)
            for one, start, is_new in zip(own, windows, are_new, strict=True)
        ]
    # An episode goes on from window to window, although its segment may vary.
    lasting = [name for name in outcome.identity if name not in (WINDOW_START, "segment")]
    episodes = findings.select(
        *map(by_name, lasting),
        metric=pl.when(pl.col("kind") == schemas.KIND).then("metric"),
        window_start=pl.when(pl.col(WINDOW_START).is_null()).then(True),
    )
    keys = [name for name in lasting if name not in outcome.added]
    groups: list[Any] = key_hashes(findings[keys]) if keys else [None] * len(findings)
    rows = findings["kind", "column", "observed", "expected"].iter_rows(named=True)
    return [
        Sighting(
            one.exact,
            group,
            row["kind"],
            row["column"],
            first,
            start,
            shown.get(first),
            _size(row),
            False,
        )
        for one, group, row, first, start in zip(
            fingerprints(episodes, [], False), groups, rows, firsts, windows, strict=True
        )
    ]


def key_hashes(keys: pl.DataFrame) -> list[bytes]:
    return [one.exact for one in fingerprints(keys, [], False)]


def as_change(life: Life) -> Change:
    def is_in(keys: pl.DataFrame) -> list[bool]:
        return [own == life.keys for own in key_hashes(keys)]

    return Change(life.first_window or 0, life.kind or "", life.column, is_in)


def _size(finding: dict[str, Any]) -> float | None:
    """How far off it is, with its sign."""
    now, usual = finding["observed"], finding["expected"]
    if now is None or usual is None:
        return None
    if finding["kind"] in ("volume", "scale"):
        least = 1 if finding["kind"] == "volume" else 1e-300
        return math.log(max(now, least)) - math.log(max(usual, least))
    return now - usual
