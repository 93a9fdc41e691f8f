"""Columns that came, went or changed their type."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.checks.outcome import Outcome, Status
from polars_outliers.checks.schedule import Period, Timeline
from polars_outliers.columns.names import Schema
from polars_outliers.columns.results import WINDOW_START
from polars_outliers.columns.roles import is_text
from polars_outliers.command.history.store import History

KIND = "schema"


class Difference(NamedTuple):
    column: str
    before: str | None
    now: str | None

    @property
    def reason(self) -> str:
        if self.before and self.now:
            return f"{self.column} holds {self.now}, and used to hold {self.before}"
        return f"{self.column} is a new column" if self.now else f"the column {self.column} is gone"


def _family(dtype: pl.DataType) -> str:
    """A wider integer or a finer time breaks nothing."""
    if is_text(dtype):
        return "text"
    if dtype.is_numeric():
        return "whole numbers" if dtype.is_integer() else "numbers with fractions"
    if isinstance(dtype, pl.Datetime):
        return "times with a zone" if dtype.time_zone else "times with no zone"
    return f"{dtype.base_type().__name__} values"


class Schemas:
    def __init__(self, history: History, name: str) -> None:
        self._db, self._name = history.db, name
        self._first_seen: dict[str, str] = {}

    def compare(
        self, schema: Schema, named: list[str], accepted: Iterable[str]
    ) -> list[Difference]:
        """With the first run's, as `accepted` findings changed it. `named` limits the columns."""
        query = "SELECT column_name, type, life FROM columns WHERE name = ? ORDER BY rowid"
        lives = {"", *accepted}
        known = {
            column: own
            for column, own, life in self._db.execute(query, (self._name,))
            if life in lives
        }
        # A file cannot give a type to a column with no values.
        now = {
            name: known.get(name) or _family(dtype) if dtype == pl.Null else _family(dtype)
            for name, dtype in schema.items()
        }
        if not known or named:  # to name another column is no change in the data
            self._first_seen = {
                name: now[name] for name in named or now if name not in known and name in now
            }
            known |= self._first_seen
        pairs = (Difference(name, known.get(name), now.get(name)) for name in named or known | now)
        return [one for one in pairs if one.before != one.now]

    def store(self, differences: Iterable[tuple[Difference, str]]) -> None:
        """Each with the id of its finding."""
        rows: list[tuple[str, str | None, str]] = [
            (name, own, "") for name, own in self._first_seen.items()
        ]
        rows += [(one.column, one.now, life) for one, life in differences]
        self._db.executemany(
            "INSERT OR REPLACE INTO columns VALUES (?, ?, ?, ?)",
            ((self._name, *row) for row in rows),
        )


def with_differences(
    outcome: Outcome, differences: list[Difference], timeline: Timeline, period: Period
) -> Outcome:
    """Each is a finding, and they come first. They explain whatever else their columns show."""
    if not differences:
        return outcome
    findings, start = outcome.findings, timeline.floor((period.end or 0) - 1)
    window = timeline.clock.to_times(np.array([start] * len(differences))).cast(
        findings.schema[WINDOW_START]
    )
    added = pl.DataFrame(
        {
            WINDOW_START: window,
            "column": [one.column for one in differences],
            "metric": [one.now or "gone" for one in differences],
            "outlier_reason": [one.reason for one in differences],
        }
    ).with_columns(kind=pl.lit(KIND), is_outlier=True)
    others = findings.filter(~pl.col("column").is_in(added["column"].implode()).fill_null(False))
    findings = pl.concat([findings.clear(), added, others], how="diagonal")
    verdict = f"{len(findings):,} finding{'s' * (len(findings) > 1)}"
    return replace(outcome, status=Status.FAILED, verdict=verdict, findings=findings)
