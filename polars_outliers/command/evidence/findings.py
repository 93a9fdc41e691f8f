"""A check's findings as the report shows them: the first in full, and the rest in a table."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

import polars as pl

from polars_outliers.checks.outcome import set_aside
from polars_outliers.columns.names import by_name
from polars_outliers.columns.results import SINCE, WINDOW_START
from polars_outliers.command.evidence import charts
from polars_outliers.command.evidence.cells import shown_rows
from polars_outliers.command.evidence.lines import Line, Metrics
from polars_outliers.command.evidence.samples import Table, as_table, read_samples, rows_of
from polars_outliers.command.history import schemas
from polars_outliers.command.history.lives import Life, State
from polars_outliers.command.result import ANY_FAILURE, Result
from polars_outliers.errors import cause_of

_WITHOUT_ROWS = (schemas.KIND, "lost_value")
# Of other kinds, it is not known which of the window's rows are the wrong ones.
_WITH_WRONG_ROWS = ("nulls", "sentinel", "new_value", "scale")
_CARDS_OF_A_CAUSE = 3
_SHARE_OF = re.compile(r"^[\d.]+% of ")


class Card(NamedTuple):
    """The latest finding of a life."""

    life: Life
    cause: str
    reason: str
    group: str
    segment: str | None
    window: str
    earlier: int  # how many more findings of this run have the same life
    can_be_normal: bool
    line: Line | None
    shape: list[tuple[str, str, float, float, float]]
    samples: Table | None
    are_wrong_rows: bool
    blamed: str | None


class Listing(NamedTuple):
    total: int
    lives: list[Life]
    reasons: list[str]
    blamed: list[str | None]
    table: Table


class Findings:
    """A finding is known by its place among the outcome's."""

    def __init__(self, result: Result, metrics: Metrics | None) -> None:
        self._result, self._outcome, self._metrics = result, result.outcome, metrics
        self._frame, self._lives = result.outcome.findings, result.lives
        self._are_monitors = SINCE in self._outcome.added
        self._keys = [name for name in self._outcome.identity if name not in self._outcome.added]
        self._names = sorted(self._outcome.columns, key=len, reverse=True)
        self._reasons: list[str] = []
        self._are_windows: list[bool] = []
        if len(self._frame):
            self._reasons = self._frame["outlier_reason"].fill_null("").to_list()
            # Among rows, what has no score is a window that lacks rows or values.
            has_no_score = self._frame["outlier_score"].is_null()
            self._are_windows = (has_no_score | (not self._outcome.per_row)).to_list()
        self.open, self.accepted = self._in(State.NEW, State.ONGOING), self._in(State.ACCEPTED)
        self.notes: list[str] = []

    @property
    def windows_among_rows(self) -> int:
        return sum(self._are_windows) if self._outcome.per_row else 0

    def causes(self) -> dict[str, int]:
        """How many of the open findings each has, the commonest first."""
        return dict(Counter(map(self._cause, self.open)).most_common())

    def split(self, most: int) -> tuple[list[Card], list[int]]:
        """The open findings: cards for `most` lives, and the places of the rest."""
        by_life: dict[str, list[int]] = defaultdict(list)
        for place in self.open:
            if self._are_windows[place]:
                by_life[self._lives[place].id].append(place)
        # Hundreds of one cause must not hide the only one of another.
        turns, seen = {}, Counter[str]()
        for own, (place, *_) in by_life.items():
            seen[self._cause(place)] += 1
            if (turn := seen[self._cause(place)]) <= _CARDS_OF_A_CAUSE:
                turns[own] = (self._lives[place].state != State.NEW, turn)
        chosen = [by_life[own] for own in sorted(turns, key=turns.__getitem__)[:most]]
        latest = [self._latest(places) for places in chosen]
        samples = self._samples(latest)
        cards = [
            self._card(place, len(places) - 1, samples)
            for place, places in zip(latest, chosen, strict=True)
        ]
        return cards, [place for place in self.open if place not in latest]

    def listing(self, places: list[int], most: int) -> Listing | None:
        if not places:
            return None
        outcome, shown = self._outcome, places[:most]
        rows, blamed = self._frame[shown], list(map(self._blamed, shown))
        if outcome.per_row:
            commonest = [name for name, _ in Counter(blamed).most_common(3)]
            rows = rows.select(by_name(name) for name in rows.columns if name not in outcome.added)
            table = as_table(rows, [*self._result.check.id, *commonest], outcome.columns)
        else:
            named = [name for name in (*self._keys, WINDOW_START) if name in rows]
            table = as_table(rows.select(map(by_name, named)), [], named)
        lives, reasons = [self._lives[at] for at in shown], [self._reasons[at] for at in shown]
        return Listing(len(places), lives, reasons, blamed, table)

    def _in(self, *states: State) -> list[int]:
        places = range(len(self._frame))
        return [at for state in states for at in places if self._lives[at].state == state]

    def _blamed(self, place: int) -> str | None:
        """A row's reason starts with the wrong column, and a window's with a share of it."""
        if self._are_monitors:
            return self._lives[place].column
        reason = _SHARE_OF.sub("", self._reasons[place])
        return next((name for name in self._names if reason.startswith(f"{name} ")), None)

    def _cause(self, place: int) -> str:
        parts = (self._lives[place].kind, self._blamed(place))
        return " in ".join(filter(None, parts)) or "no single column"

    def _latest(self, places: list[int]) -> int:
        if WINDOW_START not in self._frame:
            return places[0]
        return places[self._frame[WINDOW_START].gather(places).arg_max() or 0]

    def _samples(self, places: list[int]) -> pl.DataFrame | None:
        result = self._result
        places = [
            at
            for at in places
            if self._lives[at].kind not in _WITHOUT_ROWS and not self._is_empty(at)
        ]
        if result.samples is None and places and not self._outcome.per_row:
            try:
                needed = [name for at in places for name in self._telling(at)]
                result.samples = read_samples(self._outcome, places, needed)
            except ANY_FAILURE as error:  # the findings stand without them
                self.notes.append(f"Could not read sample rows: {cause_of(error)}")
        return result.samples

    def _telling(self, place: int) -> list[str | None]:
        """The blamed column, the segment's and the ids, by their names among the sample rows."""
        segment = self._frame["segment"][place] if self._are_monitors else None
        of_segment = (name for name in self._names if (segment or "").startswith(f"{name}="))
        names = [self._blamed(place), next(of_segment, None), *self._result.check.id]
        renames = set_aside(self._outcome.columns, self._outcome.added)
        return [renames.get(name or "", name) for name in names]

    def _is_empty(self, place: int) -> bool:
        if "n_rows" in self._outcome.added:
            return not self._frame["n_rows"][place]
        return bool(self._metrics and self._metrics.has_no_rows(self._lives[place].last_window))

    def _card(self, place: int, earlier: int, samples: pl.DataFrame | None) -> Card:
        outcome, life, finding = self._outcome, self._lives[place], self._frame[place]
        keys = [] if outcome.per_row else self._keys
        values = shown_rows(finding.select(map(by_name, keys)))[0] if keys else []
        segment = finding["segment"].item() if self._are_monitors else None
        blamed, table = self._blamed(place), None
        if samples is not None and len(rows := rows_of(samples, place)):
            first = self._telling(place)
            blamed, table = first[0], as_table(rows, first, outcome.columns)
        is_timed = WINDOW_START in outcome.added
        return Card(
            life,
            self._cause(place),
            self._reasons[place],
            ", ".join(f"{key}={value}" for key, value in zip(keys, values, strict=True)),
            segment,
            _window(finding[WINDOW_START]) if is_timed else life.since or "",
            earlier,
            life.first_window is not None
            and life.kind != schemas.KIND
            and not self._is_empty(place),
            self._line(place),
            self._shape(finding),
            table,
            life.kind in _WITH_WRONG_ROWS,
            blamed,
        )

    def _line(self, place: int) -> Line | None:
        life, finding = self._lives[place], self._frame[place]
        if not self._metrics or life.kind == schemas.KIND:
            return None
        if self._are_monitors:
            return self._metrics.of_finding(finding)
        # These metrics are of the whole table, and say nothing of one group.
        if finding["outlier_score"].item() is None:
            return self._metrics.of_window(life.last_window, self._reasons[place])
        return None if self._keys else self._metrics.of_window(life.last_window, None)

    def _shape(self, finding: pl.DataFrame) -> list[tuple[str, str, float, float, float]]:
        for window, shares in self._outcome.shapes:
            if len(shares) and window.equals(finding.select(map(by_name, window.columns))):
                return charts.shape_chart(shares)
        return []


def _window(start: pl.Series) -> str:
    """On the wall clock, as a life's `since` is."""
    layout = "%Y-%m-%d" + " %H:%M" * (start.dtype != pl.Date)
    return (start.dt.to_string(layout).item() or "").removesuffix(" 00:00")
