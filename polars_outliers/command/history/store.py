"""The history's SQLite file: its format, and the runs and periods in it.

Users keep this file across releases: a change to the tables needs a new VERSION and a migration.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from polars_outliers.command.history.fingerprints import Fingerprint
from polars_outliers.errors import SourceError, cause_of

_APPLICATION_ID = 0x706F7574
_FORMAT_1 = (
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
_FORMAT_2 = (
    # Windows are their starts, in microseconds. `size` is how far off the finding last was.
    """CREATE TABLE lives (
        name TEXT NOT NULL, id TEXT NOT NULL, signature BLOB NOT NULL, keys BLOB, kind TEXT,
        column_name TEXT, first_window INTEGER, last_window INTEGER, since TEXT, size REAL,
        state TEXT NOT NULL, has_failed INTEGER NOT NULL, is_told INTEGER NOT NULL,
        PRIMARY KEY (name, id)) WITHOUT ROWID""",
    "CREATE INDEX lives_by_signature ON lives (name, signature)",
    "CREATE INDEX lives_by_state ON lives (name, state)",
    """CREATE TABLE acceptances (
        name TEXT NOT NULL, id TEXT NOT NULL, is_new_normal INTEGER NOT NULL, note TEXT,
        at TEXT NOT NULL, size REAL, PRIMARY KEY (name, id)) WITHOUT ROWID""",
    # `changed_by` is the end of the period whose run saw the window change.
    """CREATE TABLE windows (
        name TEXT NOT NULL, start INTEGER NOT NULL, n_rows INTEGER NOT NULL, digest TEXT NOT NULL,
        changed_by INTEGER, PRIMARY KEY (name, start)) WITHOUT ROWID""",
    # A row with a `life` holds once that finding is accepted. A null type is a column that went.
    """CREATE TABLE columns (
        name TEXT NOT NULL, column_name TEXT NOT NULL, type TEXT, life TEXT NOT NULL,
        UNIQUE (name, column_name, life))""",
    """CREATE TABLE outbox (
        number INTEGER PRIMARY KEY, name TEXT NOT NULL, state TEXT NOT NULL, id TEXT NOT NULL,
        text TEXT NOT NULL, count INTEGER NOT NULL, sent_to TEXT NOT NULL DEFAULT '')""",
)
_FORMATS = (_FORMAT_1, _FORMAT_2)  # each adds to the one before
VERSION = len(_FORMATS)
_WAIT_SECONDS = 600
_TREND_RUNS = 60
# In place of a fingerprint: from this entry's run on, a check's fingerprints are exact.
_EXACT_SINCE = b"exact"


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
        self.db = connection

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Other runs wait. What is recorded in here is kept only if all of it succeeds."""
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def owe(self, name: str, start: int, end: int) -> int:
        """Note that a period is being judged. Returns from when, with any that were missed."""
        with self.turn():
            found = self.db.execute(
                """SELECT CASE WHEN done AND period_end < :end THEN period_end ELSE since END
                FROM periods WHERE name = :name AND period_end <= :end
                ORDER BY period_end DESC LIMIT 1""",
                {"name": name, "end": end},
            ).fetchone()
            since = min(start, found[0]) if found else start
            self.db.execute("INSERT OR IGNORE INTO periods VALUES (?, ?, ?, 0)", (name, end, since))
        return since

    def are_new(self, name: str, fingerprints: list[Fingerprint]) -> list[bool]:
        def first_run(fingerprint: bytes) -> float:
            query = "SELECT first_run FROM findings WHERE name = ? AND fingerprint = ?"
            return (self.db.execute(query, (name, fingerprint)).fetchone() or [math.inf])[0]

        exact_since = first_run(_EXACT_SINCE)
        return [
            first_run(exact) == math.inf and (rounded == exact or first_run(rounded) >= exact_since)
            for exact, rounded in fingerprints
        ]

    def record(self, name: str, run: Run) -> None:
        self.db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (name, *run))

    def mark_reported(
        self, name: str, period_end: int | None, fingerprints: list[Fingerprint]
    ) -> None:
        """The findings of the run just recorded become known, and its period is done."""
        (number,) = self.db.execute("SELECT max(id) FROM runs WHERE name = ?", (name,)).fetchone()
        self.db.executemany(
            "INSERT OR IGNORE INTO findings VALUES (?, ?, ?)",
            ((name, one, number) for one in [_EXACT_SINCE, *(one.exact for one in fingerprints)]),
        )
        self.db.execute(
            "UPDATE periods SET done = 1 WHERE name = ? AND period_end = ?", (name, period_end)
        )

    def last_status(self, name: str) -> str | None:
        query = "SELECT status FROM runs WHERE name = ? ORDER BY id DESC LIMIT 1"
        return (self.db.execute(query, (name,)).fetchone() or [None])[0]

    def trend(self, name: str) -> list[Run]:
        """The latest runs, oldest first. A rerun of a period stands in for the earlier ones."""
        rows = self.db.execute(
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
        version = 0
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    elif owner != _APPLICATION_ID:
        raise SourceError(f"{path} is not a run history. Set history to another file.")
    elif version > VERSION:
        raise SourceError(
            f"{path} has format version {version}, newer than the {VERSION} that this release "
            "reads. Upgrade polars-outliers."
        )
    for number, statements in enumerate(_FORMATS[version:], version + 1):
        for statement in (*statements, f"PRAGMA user_version = {number}"):
            connection.execute(statement)


def stamp(moment: datetime) -> str:
    """Text that sorts by time."""
    plain = moment.astimezone(UTC) if moment.tzinfo else moment
    return plain.isoformat(timespec="seconds")
