"""What a run found, for its evidence and its message."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import polars as pl

from polars_outliers.checks.outcome import Outcome, Status
from polars_outliers.command.config import Check
from polars_outliers.command.history.lives import Life, State
from polars_outliers.command.history.store import Run

ANY_FAILURE = (Exception, pl.exceptions.PanicException)
_EXIT_CODES = {Status.FAILED: 1, Status.ERROR: 2, Status.NOT_EVALUATED: 3}


@dataclass
class Result:
    check: Check
    outcome: Outcome = field(default_factory=lambda: Outcome(Status.ERROR, "did not run"))
    subject: str = ""
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    lives: list[Life] = field(default_factory=list)  # per finding
    resolved: list[Life] = field(default_factory=list)
    trend: list[Run] = field(default_factory=list)
    previous_status: str | None = None
    samples: pl.DataFrame | None = None  # the report's rows, so that they are read only once

    def count(self, state: State) -> int:
        return sum(life.state == state for life in self.lives)

    def is_news(self, life: Life) -> bool:
        """Also one that is ongoing, if the run that first saw it sent no message."""
        fails = self.outcome.status in (Status.FAILED, Status.WARNED)
        return fails and life.state != State.ACCEPTED and not life.is_told

    def findings(self, limit: int) -> tuple[pl.DataFrame, list[Life]]:
        """The new ones first and the accepted last, and otherwise the strangest first."""
        findings, order = self.outcome.findings, list(map(str, State))
        places = sorted(range(len(findings)), key=lambda at: order.index(self.lives[at].state))[
            :limit
        ]
        return findings[places] if places else findings.clear(), [self.lives[at] for at in places]


@dataclass
class Report:
    results: list[Result]
    as_of: datetime
    errors: list[str] = field(default_factory=list)  # of the run itself, or of its evidence
    file: Path = Path("checks.toml")
    undelivered: list[str] = field(default_factory=list)  # why a message did not arrive

    @property
    def exit_code(self) -> int:
        statuses = [result.outcome.status for result in self.results]
        statuses += [Status.ERROR] * bool(self.errors)
        code = _EXIT_CODES.get(max(statuses, key=list(Status).index), 0)
        return code or _EXIT_CODES[Status.ERROR] * bool(self.undelivered)
