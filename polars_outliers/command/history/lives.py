"""A finding's life: it is new, then ongoing or accepted, and at last resolved."""

import hashlib
import math
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from polars_outliers.command.history.store import History

_ID_DIGITS = 8
_WORSE = 2.0  # times the size at which a finding was accepted
# How a life ended: its window is now clean, or a later one is.
_MENDED, _PAST = "mended", "past"
_STANDING = "state IN ('new', 'ongoing', 'accepted')"


class State(StrEnum):
    NEW = "new"
    ONGOING = "ongoing"
    ACCEPTED = "accepted"


class Sighting(NamedTuple):
    """A finding, as one run sees it."""

    signature: bytes  # equal for all sightings of one life
    keys: bytes | None  # a hash of its group's
    kind: str | None  # None for a row, or for a window of `collective`
    column: str | None
    first_window: int | None
    window: int | None
    since: str | None  # the first window, in words
    size: float | None
    is_known: bool  # whether an earlier run reported it for this window


class Life(NamedTuple):
    name: str
    id: str
    signature: bytes
    keys: bytes | None
    kind: str | None
    column: str | None
    first_window: int | None
    last_window: int | None
    since: str | None
    size: float | None
    state: str
    has_failed: bool = False
    is_told: bool = False  # in a message

    @property
    def label(self) -> str:
        """With no value from the data."""
        what = " in ".join(filter(None, (self.kind, self.column))) or "a finding"
        return what + (f", {'since' if self.kind else 'of'} {self.since}" if self.since else "")

    @property
    def ending(self) -> str:
        return self.label + " (later windows are clean, but its own is not mended)" * (
            self.state == _PAST
        )


class Acceptance(NamedTuple):
    life: Life
    is_new_normal: bool
    note: str | None
    at: str
    size: float | None

    def holds_for(self, size: float | None) -> bool:
        return (
            not self.size or size is None or 0 < size / self.size <= _WORSE or math.isinf(self.size)
        )


class Lives:
    """Those of one check."""

    def __init__(self, history: History, name: str) -> None:
        self._db, self._name = history.db, name
        self.accepted = {one.life.id: one for one in acceptances(history) if one.life.name == name}

    def standing(self) -> list[Life]:
        return self._where(_STANDING)

    def episodes(self, least_time: int) -> list[tuple[int, int]]:
        """The first and last window of each that lasted so long."""
        query = """SELECT first_window, last_window FROM lives
            WHERE name = ? AND kind != 'schema' AND last_window - first_window >= ?"""
        return self._db.execute(query, (self._name, least_time)).fetchall()

    def follow(self, sightings: list[Sighting]) -> list[Life]:
        """Each one's life, as it is after this run. Nothing is stored yet."""
        lives: dict[bytes, Life] = {}
        for seen in sorted(sightings, key=lambda seen: seen.window or 0):
            life = lives.get(seen.signature) or self._life_of(seen)
            is_latest = (seen.window or 0) >= (life.last_window or 0)
            lives[seen.signature] = (
                life._replace(last_window=seen.window, size=seen.size) if is_latest else life
            )
        for signature, life in lives.items():
            acceptance = self.accepted.get(life.id)
            if acceptance and acceptance.holds_for(life.size):
                lives[signature] = life._replace(state=State.ACCEPTED)
            elif life.state == State.ACCEPTED:  # it has grown worse, or was taken back
                lives[signature] = life._replace(state=State.NEW, is_told=False)
        return [lives[seen.signature] for seen in sightings]

    def ended(
        self, seen: list[Life], clean: Callable[[int | None], bool], latest: int | None
    ) -> list[Life]:
        """`clean` says whether this run judged a window. `latest` is the last that it did."""
        ids = {life.id for life in seen}
        return [
            life._replace(state=_MENDED if clean(life.last_window) else _PAST)
            for life in self.standing()
            if life.id not in ids
            and (
                clean(life.last_window) or (latest is not None and latest > (life.last_window or 0))
            )
        ]

    def store(self, lives: list[Life]) -> None:
        self._db.executemany(
            f"INSERT OR REPLACE INTO lives VALUES ({', '.join('?' * len(Life._fields))})", lives
        )

    def _life_of(self, seen: Sighting) -> Life:
        known = self._where("signature = ?", seen.signature)
        for life in sorted(known, key=lambda life: life.state not in tuple(State)):
            is_inside = (life.first_window or 0) <= (seen.window or 0) <= (life.last_window or 0)
            if life.state in tuple(State) or (life.state == _PAST and is_inside):
                return life._replace(
                    state=life.state if life.state == State.ACCEPTED else State.ONGOING
                )
        origin = f"{self._name} {seen.signature.hex()} {seen.first_window if seen.kind else ''}"
        own = hashlib.sha256(origin.encode()).hexdigest()[:_ID_DIGITS]
        # What is known and has no life was reported before the history kept lives.
        state = State.ONGOING if seen.is_known and not self._where("id = ?", own) else State.NEW
        return Life(self._name, own, *seen[:-1], state)

    def _where(self, condition: str, *values: object) -> list[Life]:
        query = f"SELECT * FROM lives WHERE name = ? AND {condition} ORDER BY last_window DESC, id"
        return [Life(*row) for row in self._db.execute(query, (self._name, *values))]


def is_mended(life: Life) -> bool:
    return life.state == _MENDED


def find(history: History, start: str) -> list[Life]:
    """The lives whose id starts so."""
    query = "SELECT * FROM lives WHERE substr(id, 1, ?) = ?"
    return [Life(*row) for row in history.db.execute(query, (len(start), start.lower()))]


def acceptances(history: History) -> list[Acceptance]:
    rows = history.db.execute(
        """SELECT lives.*, is_new_normal, note, at, acceptances.size
        FROM acceptances JOIN lives USING (name, id) ORDER BY at, id"""
    )
    count = len(Life._fields)
    return [Acceptance(Life(*row[:count]), *row[count:]) for row in rows]


def accept(history: History, acceptance: Acceptance) -> None:
    history.db.execute(
        "INSERT OR REPLACE INTO acceptances VALUES (?, ?, ?, ?, ?, ?)",
        (*acceptance.life[:2], *acceptance[1:]),
    )


def undo(history: History, life: Life) -> bool:
    """A new normal has ended its life, which must stand again."""
    history.db.execute("UPDATE lives SET state = 'accepted' WHERE name = ? AND id = ?", life[:2])
    return (
        history.db.execute("DELETE FROM acceptances WHERE name = ? AND id = ?", life[:2]).rowcount
        > 0
    )
