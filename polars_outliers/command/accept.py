"""`polars-outliers accept`: say that a finding is fine, or the new normal."""

from datetime import datetime
from pathlib import Path

import polars as pl

from polars_outliers.command.config import history_path
from polars_outliers.command.evidence import terminal
from polars_outliers.command.history import lives, schemas
from polars_outliers.command.history.store import History, open_history, stamp
from polars_outliers.errors import OptionError

_SHORTEST_ID = 4


def run(file: Path, ids: tuple[str, ...], new_normal: bool, note: str | None, undo: bool) -> None:
    """With no ids, list what has been accepted."""
    path = history_path(file)
    said = []
    with open_history(path if path.exists() else None) as history, history.turn():
        if not ids:
            _list(history)
        for life in [_find(history, one) for one in ids]:
            what = f"{life.id} of {life.name} ({life.label})"
            if undo:
                if not lives.undo(history, life):
                    raise OptionError(f"{what} is not accepted.")
                said.append(f"{what} counts again.")
                continue
            if new_normal and life.first_window is None and life.kind != schemas.KIND:
                raise OptionError(
                    f"{what} has no window for a new normal to start in. Leave --new-normal out."
                )
            at = stamp(datetime.now().astimezone())
            lives.accept(history, lives.Acceptance(life, new_normal, note, at, life.size))
            said.append(f"Accepted {what}{' as the new normal' * new_normal}.")
    for line in said:
        terminal.say(line)


def _find(history: History, text: str) -> lives.Life:
    found = lives.find(history, text) if len(text) >= _SHORTEST_ID else []
    if len(found) > 1:
        raise OptionError(f"{text} is the start of {len(found)} findings' ids. Give all of it.")
    if not found:
        raise OptionError(
            f"The history has no finding {text!r}. Use an id that `check` printed for this file."
        )
    return found[0]


def _list(history: History) -> None:
    rows = [
        (
            one.life.id,
            one.life.name,
            one.life.label,
            "new normal" if one.is_new_normal else "fine",
            one.at[:10],
            one.note or "",
        )
        for one in lives.acceptances(history)
    ]
    if not rows:
        terminal.say("Nothing has been accepted.")
        return
    terminal.print_table(
        pl.DataFrame(rows, ["id", "check", "finding", "as", "on", "note"], orient="row")
    )
