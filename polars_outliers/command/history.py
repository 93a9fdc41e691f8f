"""Past runs, in one SQLite file. It holds counts and hashes, and none of the data.

Users keep this file across releases: a change to the tables needs a new VERSION and a migration.
"""

import hashlib
import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from polars_outliers.columns.values import stored, to_python
from polars_outliers.errors import SourceError, cause_of

VERSION = 1
_APPLICATION_ID = 0x706F7574
_TABLES = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL, as_of TEXT NOT NULL, period_end INTEGER,
        status TEXT NOT NULL, judged INTEGER NOT NULL, flagged INTEGER NOT NULL,
        new INTEGER NOT NULL)""",
    "CREATE INDEX runs_by_name ON runs (name, id)",
    """CREATE TABLE findings (
        name TEXT NOT NULL, fingerprint BLOB NOT NULL, first_run INTEGER NOT NULL REFERENCES runs,
        PRIMARY KEY (name, fingerprint)) WITHOUT ROWID""",
    # A run that ends at `period_end` owes a verdict on everything after `since`.
    """CREATE TABLE periods (
        name TEXT NOT NULL, period_end INTEGER NOT NULL, since INTEGER NOT NULL,
        done INTEGER NOT NULL, PRIMARY KEY (name, period_end)) WITHOUT ROWID""",
)
_WAIT_SECONDS = 600
_TREND_RUNS = 60
# In place of a fingerprint: from this entry's run on, a check's fingerprints are exact.
_EXACT_SINCE = b"exact"
_MICROSECONDS = {"D": 86_400 * 10**6, "ms": 1000, "us": 1, "ns": Decimal("0.001")}


class Fingerprint(NamedTuple):
    exact: bytes
    rounded: bytes  # as release 0.1 recorded it, which for most findings is the same


class Run(NamedTuple):
    """One check in one run."""

    as_of: str
    period_end: int | None
    status: str
    judged: int
    flagged: int
    new: int


class History:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Other runs wait. What is recorded in here is kept only if all of it succeeds."""
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def owe(self, name: str, start: int, end: int) -> int:
        """Note that a period is being judged. Returns from when, with any that were missed."""
        with self.turn():
            found = self._db.execute(
                """SELECT CASE WHEN done AND period_end < :end THEN period_end ELSE since END
                FROM periods WHERE name = :name AND period_end <= :end
                ORDER BY period_end DESC LIMIT 1""",
                {"name": name, "end": end},
            ).fetchone()
            since = min(start, found[0]) if found else start
            self._db.execute(
                "INSERT OR IGNORE INTO periods VALUES (?, ?, ?, 0)", (name, end, since)
            )
        return since

    def are_new(self, name: str, fingerprints: list[Fingerprint]) -> list[bool]:
        def first_run(fingerprint: bytes) -> float:
            query = "SELECT first_run FROM findings WHERE name = ? AND fingerprint = ?"
            return (self._db.execute(query, (name, fingerprint)).fetchone() or [math.inf])[0]

        exact_since = first_run(_EXACT_SINCE)
        return [
            first_run(exact) == math.inf and (rounded == exact or first_run(rounded) >= exact_since)
            for exact, rounded in fingerprints
        ]

    def record(self, name: str, run: Run) -> None:
        self._db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (name, *run))

    def mark_reported(
        self, name: str, period_end: int | None, fingerprints: list[Fingerprint]
    ) -> None:
        """The findings of the run just recorded become known, and its period is done."""
        (number,) = self._db.execute("SELECT max(id) FROM runs WHERE name = ?", (name,)).fetchone()
        self._db.executemany(
            "INSERT OR IGNORE INTO findings VALUES (?, ?, ?)",
            ((name, one, number) for one in [_EXACT_SINCE, *(one.exact for one in fingerprints)]),
        )
        self._db.execute(
            "UPDATE periods SET done = 1 WHERE name = ? AND period_end = ?", (name, period_end)
        )

    def trend(self, name: str) -> list[Run]:
        """The latest runs, oldest first. A rerun of a period stands in for the earlier ones."""
        rows = self._db.execute(
            """SELECT as_of, period_end, status, judged, flagged, new FROM runs WHERE id IN (
                SELECT max(id) FROM runs WHERE name = ? GROUP BY coalesce(period_end, as_of))
            ORDER BY as_of DESC, id DESC LIMIT ?""",
            (name, _TREND_RUNS),
        )
        return [Run(*row) for row in rows][::-1]


@contextmanager
def open_history(path: Path | None) -> Iterator[History]:
    """With no path, nothing is remembered."""
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SourceError(f"Cannot make the run history {path}: {cause_of(error)}.") from error
    try:
        connection = sqlite3.connect(
            path or ":memory:", timeout=_WAIT_SECONDS, isolation_level=None
        )
        try:
            history = History(connection)
            with history.turn():
                _prepare(connection, path)
            yield history
        finally:
            connection.close()
    except sqlite3.Error as error:
        raise SourceError(
            f"Cannot use the run history {path}: {error}. Set history to another file, or pass "
            "--no-history."
        ) from error


def _prepare(connection: sqlite3.Connection, path: Path | None) -> None:
    owner, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    )
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        stamps = (f"PRAGMA application_id = {_APPLICATION_ID}", f"PRAGMA user_version = {VERSION}")
        for statement in (*_TABLES, *stamps):
            connection.execute(statement)
    elif owner != _APPLICATION_ID:
        raise SourceError(f"{path} is not a run history. Set history to another file.")
    elif version > VERSION:
        raise SourceError(
            f"{path} has format version {version}, newer than the {VERSION} that this release "
            "reads. Upgrade polars-outliers."
        )


def fingerprints(findings: pl.DataFrame, ids: list[str]) -> list[Fingerprint]:
    """A hash of each row that outlasts the order of rows and columns, and a change of types."""
    exact, rounded = [], []
    for column in sorted(findings, key=lambda column: column.name.casefold()):
        name, dtype, column = column.name, column.dtype, stored(column)
        exact.append(values := _named(name, _exact_values(column)))
        if dtype.is_decimal() or dtype.is_temporal() or dtype.is_nested():
            values = _named(name, _rounded_values(column))
        if name in ids or not name.startswith(("outlier_", "is_outlier")):
            rounded.append(values)
    hashes = _hashes(exact)
    return list(map(Fingerprint, hashes, _hashes(rounded) if [] != rounded != exact else hashes))


def _hashes(columns: list[list[Any]]) -> list[bytes]:
    seen: Counter[str] = Counter()
    hashes = []
    for row in zip(*columns, strict=True):
        text = json.dumps([cell for cell in row if cell], default=str)
        seen[text] += 1  # a second copy of a known row is a new finding
        hashes.append(hashlib.sha256(f"{seen[text]} {text}".encode()).digest()[:16])
    return hashes


def _named(name: str, values: list[Any]) -> list[tuple[str, Any] | None]:
    name = name.casefold()
    return [None if value is None else (name, value) for value in values]


def _exact_values(column: pl.Series) -> list[Any]:
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        tick = _MICROSECONDS[getattr(column.dtype, "time_unit", "D")]
        values = [ticks and ticks * tick for ticks in column.to_physical().to_list()]
        return values if isinstance(tick, int) else list(map(_exact, values))
    values = to_python(column)
    return list(map(_exact, values)) if column.dtype.is_numeric() else values


def _exact(value: Any) -> Any:
    plain = _rounded(value)
    if isinstance(value, Decimal) and Decimal(str(plain)) != value:
        return f"{value:f}".rstrip("0")
    return plain


def _rounded_values(column: pl.Series) -> list[Any]:
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return column.dt.epoch("us").to_list()
    return list(map(_rounded, to_python(column, exact=False)))


def _rounded(value: Any) -> Any:
    if isinstance(value, float | Decimal):
        return int(value) if float(value).is_integer() else float(value)
    return value


def stamp(moment: datetime) -> str:
    """Text that sorts by time."""
    plain = moment.astimezone(UTC) if moment.tzinfo else moment
    return plain.isoformat(timespec="seconds")
