"""News that some receiver has yet to get."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from polars_outliers.command.history.store import History

_TARGET_DIGITS = 6  # enough to tell a few receivers apart, and too few to test a guessed secret


class News(NamedTuple):
    name: str  # of the check
    state: str
    id: str  # of the finding, if it is about one
    text: str  # with no value from the data
    findings: int = 1


def add(history: History, news: Iterable[News]) -> None:
    history.db.executemany(
        "INSERT INTO outbox (name, state, id, text, count) VALUES (?, ?, ?, ?, ?)", news
    )


def pending(history: History, url: str) -> list[News]:
    query = "SELECT name, state, id, text, count FROM outbox"
    query += " WHERE NOT instr(sent_to, ?) ORDER BY number"
    return list(dict.fromkeys(News(*row) for row in history.db.execute(query, (_mark(url),))))


def mark_sent(history: History, url: str, every_url: list[str]) -> None:
    history.db.execute(
        "UPDATE outbox SET sent_to = sent_to || :mark WHERE NOT instr(sent_to, :mark)",
        {"mark": _mark(url)},
    )
    all_have_it = " AND ".join(["instr(sent_to, ?)"] * len(every_url))
    history.db.execute(f"DELETE FROM outbox WHERE {all_have_it}", list(map(_mark, every_url)))


def _mark(url: str) -> str:
    return f" {hashlib.sha256(url.encode()).hexdigest()[:_TARGET_DIGITS]}"
