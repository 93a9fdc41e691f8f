"""Notice that the rows of a recent window have changed since a run saw it."""

from typing import NamedTuple
from zlib import crc32

import polars as pl

from polars_outliers.checks.schedule import Period, Timeline
from polars_outliers.columns.names import by_name
from polars_outliers.command.history.store import History
from polars_outliers.windows.clock import DAY
from polars_outliers.windows.monitor.watched import hash_of

_WINDOWS, _LEAST_TIME = 28, 2 * DAY  # how far back, at a fifth of what `monitor` reads


class Window(NamedTuple):
    start: int
    n_rows: int
    digest: str
    changed_by: int | None = None


class Rewrites:
    def __init__(self, history: History, name: str) -> None:
        self._db, self._name = history.db, name
        self.windows: list[Window] = []  # those that this run judges
        self._others: list[Window] = []
        self._reach = 0

    def find(
        self, rows: pl.LazyFrame, columns: list[str], timeline: Timeline, due: Period
    ) -> list[Period]:
        """The windows before `due` to judge again, the latest first."""
        assert due.start is not None
        self._reach = due.start - max(_WINDOWS * timeline.clock.usual_length, _LEAST_TIME)
        query = """SELECT start, n_rows, digest, changed_by FROM windows
            WHERE name = ? AND start >= ? AND start < ? ORDER BY start DESC"""
        earlier = [
            Window(*row) for row in self._db.execute(query, (self._name, self._reach, due.start))
        ]
        seen = Period(timeline.floor(self._reach), due.start)
        now = _digests(rows, columns, timeline, Period(seen.start, due.end))

        def present(start: int) -> Window:
            return now.get(start, Window(start, 0, ""))

        # A rerun judges the same windows, and so has the same verdict.
        changed = [
            one for one in earlier if _differs(one, present(one.start)) or one.changed_by == due.end
        ]
        self.windows = [present(one.start)._replace(changed_by=due.end) for one in changed]
        self.windows += map(present, timeline.starts(due).to_physical())
        judged = {one.start for one in self.windows}
        self._others = [
            present(start) for start in timeline.starts(seen).to_physical() if start not in judged
        ]
        return [Period(one.start, timeline.ceiling(one.start + 1)) for one in changed]

    @property
    def latest_filled(self) -> int | None:
        return max((one.start for one in self.windows + self._others if one.n_rows), default=None)

    def store(self) -> None:
        rows = ((self._name, *window) for window in self.windows + self._others)
        self._db.executemany("INSERT OR REPLACE INTO windows VALUES (?, ?, ?, ?, ?)", rows)
        if self.windows:
            self._db.execute(
                "DELETE FROM windows WHERE name = ? AND start < ?", (self._name, self._reach)
            )


def _differs(before: Window, now: Window) -> bool:
    is_comparable = before.digest.partition(" ")[2] == now.digest.partition(" ")[2]
    return before.n_rows != now.n_rows or (is_comparable and before.digest != now.digest)


def _digests(
    rows: pl.LazyFrame, columns: list[str], timeline: Timeline, span: Period
) -> dict[int, Window]:
    """Other times are left out, since a full reload renews a load time in every row."""
    schema, time, clock = rows.collect_schema(), timeline.schedule.time, timeline.clock
    columns = [
        name for name in columns if name == time or schema[name] not in (pl.Date, pl.Datetime)
    ]
    # Hashes differ with the columns and their types, and may between releases of Polars.
    types = str([(name, schema[name]) for name in sorted(columns)])
    form = f"{pl.__version__} {crc32(types.encode()):x}"
    located = rows.filter(timeline.within(span)).select(
        start=clock.floor_of(clock.microseconds(by_name(time))), hash=hash_of(columns, schema)
    )
    found = located.group_by("start").agg(pl.len(), pl.sum("hash")).collect(engine="streaming")
    return {
        start: Window(start, count, f"{total:x} {form}") for start, count, total in found.rows()
    }
