"""Run measurements through the model of what is usual, and keep those that are wanted."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from polars_outliers.columns.numbers import percent
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.dates import Dates, steps_a_day
from polars_outliers.windows.monitor import Monitor
from polars_outliers.windows.monitor.feed import Feed
from polars_outliers.windows.usual.follow import follow
from polars_outliers.windows.usual.lanes import (
    ACCEPTED,
    FEWEST_POINTS,
    PATIENCE,
    PLAIN,
    TEACHES,
    Lanes,
    Rules,
    strictness_for,
)

# `first` is the cell at which the episode began. `share` is of the window's rows, where it matters.
SCHEMA = pl.Schema(
    {"cell": pl.Int64(), "first": pl.Int64(), "flagged": pl.Boolean()}
    | dict.fromkeys(("kind", "column", "segment", "metric", "reason"), pl.String())
    | dict.fromkeys(("observed", "expected", "low", "high", "score", "share"), pl.Float64())
    | {"values": pl.List(pl.String)}  # those of `column` that the finding is about
)


_WITH_A_TREND = 0.85  # of a band: a trend can lead a little past the values
_MOVE_VOLUME = ("duplicates", "new_value", "lost_value")
_EFFECTS = {
    "scale": ("sentinel",),
    "sentinel": ("scale",),
    "format": ("new_value", "lost_value"),
    "new_value": ("lost_value", "format"),
    "nulls": ("lost_value", "scale"),
}


class Metric(NamedTuple):
    kind: str
    column: str | None
    name: str
    rules: Rules
    to_units: Callable[[Floats], Floats] = np.asarray
    tests: float = 1.0  # how many like it share the chance of a false alarm, in each group
    doubt: float = 1.0  # widens the band, where tails are longer than a short past shows


def in_angles(rows: Any, among: Any) -> tuple[Floats, Floats]:
    """A share as the angle whose noise does not depend on it; and that noise."""
    among = np.where(np.asarray(among) > 0, among, np.nan)
    return np.arcsin(np.sqrt(np.minimum(rows / among, 1))), 0.5 / np.sqrt(among)


def to_share(angles: Floats) -> Floats:
    return np.sin(np.clip(angles, 0, np.pi / 2)) ** 2


class Change(NamedTuple):
    """A finding that is the new normal, from the window that starts then."""

    start: int
    kind: str
    column: str | None
    is_in: Callable[[pl.DataFrame], list[bool]]  # of the groups with these keys

    def covers(self, kind: str, column: str | None) -> bool:
        """Itself and its effects, but no other fault of the same window."""
        if kind == "distribution" or (kind == "volume" and self.kind in _MOVE_VOLUME):
            return True
        return column == self.column and (kind == self.kind or kind in _EFFECTS.get(self.kind, ()))


class Judge:
    def __init__(
        self, method: Monitor, feed: Feed, dates: Dates, columns: int, changes: Sequence[Change]
    ) -> None:
        assert feed.calendar
        self.method, self.feed, self.columns = method, feed, max(columns, 5)
        self.dates, self._changes = dates, changes
        self.threshold = method.threshold or 1.0
        self._faulty = np.zeros(len(feed.rows), bool)
        self._a_day = steps_a_day(feed.calendar.usual_length)
        # Only the groups that have begun count, so that a later one changes no earlier verdict.
        self._groups = np.bincount(feed.slots)[feed.slots]

    @property
    def patience(self) -> int:
        return max(PATIENCE, 2 * int(self._a_day[0]))

    def eras(self, kind: str, column: str | None) -> Ints:
        """Per cell: how many accepted changes have come."""
        return self.dates.eras[self.feed.slots] + sum(map(np.int64, self._since(kind, column)))

    def _since(self, kind: str, column: str | None) -> Iterator[Bools]:
        feed = self.feed
        assert feed.calendar
        for change in self._changes:
            if change.covers(kind, column):
                inside = (
                    feed.groups.per_row(np.array(change.is_in(feed.keys))) if feed.names else True
                )
                yield (feed.calendar.ends[feed.slots] > change.start) & inside

    def after(self, *faults: pl.DataFrame) -> Self:
        """A judge that learns nothing from the windows in which these were found."""
        judge = copy(self)
        judge._faulty = self._faulty.copy()
        for found in faults:
            judge._faulty[found.filter("flagged")["cell"].to_numpy()] = True
        return judge

    def groups_at(self, cells: Ints) -> Ints:
        return self._groups[cells]

    def matters(self, observed: Any, expected: Any) -> Any:
        """By the options `direction` and `min_change`."""
        change = observed - expected
        return (change * self.method.side >= 0) & (
            abs(change) > self.method.min_change * abs(expected)
        )

    def of_cells(
        self, metric: Metric, values: Floats, noise: Floats | None = None, every_cell: bool = False
    ) -> pl.DataFrame:
        """One value for each cell. All are returned for `output="metrics"`."""
        every_cell |= self.method.output == "metrics"
        return self.of_lanes(
            metric, self.feed.groups, np.arange(len(values)), values, noise, every_cell
        )

    def of_lanes(
        self,
        metric: Metric,
        lanes: Groups,
        cells: Ints,
        values: Floats,
        noise: Floats | None,
        is_listed: bool = False,
    ) -> pl.DataFrame:
        """The flagged points, with their `lane` and their `place` among the values.

        For `output="metrics"` their lanes are whole. All lanes are, if `is_listed`.
        """
        lane_of = lanes.ids
        rules, places = metric.rules._replace(threshold=self.threshold), np.arange(len(values))
        strictness = metric.doubt * strictness_for(self._groups[cells].astype(float) * metric.tests)
        if not is_listed and rules.kind == PLAIN and len(values):
            least = np.fmax(rules.least, 0.0 if noise is None else strictness * noise)
            kept = _can_be_flagged(lanes, values, least * min(self.threshold, 1))
            places, lanes = places[lanes.per_row(kept)], Groups.of_sizes(lanes.sizes[kept])
            cells, values, strictness = cells[places], values[places], strictness[places]
        own_noise = np.empty(0) if noise is None else noise[places]
        # A holiday excuses neither nulls nor prices in cents.
        times = self.dates.times(
            self.feed.slots[cells], lanes, rules.is_fault and metric.kind != "timing"
        )
        # An effect of the change may take some windows to show.
        for wait in range(1, 1 + (self.patience if metric.kind == "distribution" else 1)):
            if self._changes or self.dates.eras.any():
                eras = self.eras(metric.kind, metric.column)[cells]
                times.marks[(eras > np.roll(eras, wait)) & (lanes.positions >= wait)] |= ACCEPTED
        times.marks[self._faulty[cells]] &= ~TEACHES
        a_day = np.repeat(self._a_day, len(lanes))
        bands = follow(Lanes(lanes, values, times, a_day, strictness, own_noise), rules)
        flagged = np.abs(bands.scores) > self.threshold
        if metric.kind == "distribution":
            flagged[flagged] = self.matters(
                *(metric.to_units(one[flagged]) for one in (values, bands.expected))
            )
        is_shown = ~np.isnan(values) if is_listed else flagged
        if not is_listed and self.method.output == "metrics" and flagged.any():
            is_shown = ~np.isnan(values) & lanes.per_row(lanes.sum(flagged) > 0)
        shown = np.flatnonzero(is_shown)
        numbers = (metric.to_units(part[shown]) for part in (values, *bands[1:]))
        return pl.DataFrame(
            {
                "place": places[shown],
                "lane": lane_of[places[shown]],
                "cell": cells[shown],
                "first": cells[_episode_starts(flagged, ~np.isnan(bands.scores), lanes, shown)],
                "flagged": flagged[shown],
                **dict(zip(("observed", "expected", "low", "high"), numbers, strict=True)),
                "score": np.abs(bands.scores[shown]),
            },
            nan_to_null=True,
        ).with_columns(
            kind=pl.lit(metric.kind),
            column=pl.lit(metric.column, pl.String),
            metric=pl.lit(metric.name),
        )

    def dense(
        self, table: pl.DataFrame, keys: list[str], chosen: pl.Expr
    ) -> tuple[Groups, pl.DataFrame]:
        """A lane of its group's cells for each value of `keys` that is `chosen` in some cell."""
        table = table.with_columns(
            pl.col("cell").cast(pl.Int64), group=self.feed.groups.ids[table["cell"].to_numpy()]
        )
        named = (
            table.filter(chosen.over("group", *keys))
            .select("group", *keys)
            .unique()
            .sort("group", *keys)
        )
        owners = named["group"].to_numpy()
        lanes = Groups.of_sizes(self.feed.groups.sizes[owners])
        cells = lanes.per_row(self.feed.groups.starts[owners]) + lanes.positions
        points = named[lanes.ids].with_columns(cell=cells, lane=lanes.ids)
        found = points.join(table, ["group", *keys, "cell"], "left", maintain_order="left")
        return lanes, found.with_columns(pl.col("n").fill_null(0))

    def per_cell(self, table: pl.DataFrame, name: str, fill: float = np.nan) -> Floats:
        values = np.full(len(self.feed.rows), fill, float)
        values[table["cell"].to_numpy()] = table[name].to_numpy()
        return values


def explained(table: pl.DataFrame, reason: Callable[[dict[str, Any]], str]) -> pl.DataFrame:
    """With a reason for each flagged row, and only the columns of `SCHEMA`."""
    texts = pl.Series(
        list(map(reason, table.filter("flagged").iter_rows(named=True))), dtype=pl.String
    )
    reasons = texts.clear(len(table)).scatter(table["flagged"].arg_true(), texts)
    table = table.with_columns(reason=reasons)
    absent = {name: pl.lit(None) for name in SCHEMA if name not in table}
    return table.with_columns(**absent).select(SCHEMA.names()).cast(SCHEMA)


def with_lanes(found: pl.DataFrame, measured: pl.DataFrame) -> pl.DataFrame:
    """The findings, then the other points of their lanes, under the same names and not flagged."""
    if found.is_empty():
        return found
    names = [name for name in ("kind", "column", "segment", "metric") if name in found]
    rest = (
        measured.select("lane", "cell", "first", "observed", "expected", "low", "high", "score")
        .join(found.select("lane", *names).unique("lane"), "lane", maintain_order="left")
        .join(found, ["lane", "cell"], "anti", maintain_order="left")
    )
    return pl.concat([found, rest.with_columns(flagged=False)], how="diagonal_relaxed")


def share_of_rows(row: dict[str, Any]) -> str:
    return f"{percent(row['observed'])} of rows, usually {percent(row['expected'])}"


def only_where(table: pl.DataFrame, holds: pl.Expr | pl.Series) -> pl.DataFrame:
    """Unflag the other rows."""
    return table.with_columns(flagged=pl.col("flagged") & holds.fill_null(False))


def _can_be_flagged(lanes: Groups, values: Floats, least: Floats) -> Bools:
    """No point's band is narrower than its `least`, and what is expected is among the values."""
    starts = np.minimum(lanes.starts, len(values) - 1)
    low, high = (lanes.per_row(end.reduceat(values, starts)) for end in (np.fmin, np.fmax))
    moves = np.fmax(values - low, high - values) > _WITH_A_TREND * least
    return (lanes.sum(moves) > 0) & (lanes.sizes > FEWEST_POINTS)


def _episode_starts(flagged: Bools, judged: Bools, lanes: Groups, shown: Ints) -> Ints:
    """A window that was not judged does not end an episode."""
    ends = judged & ~flagged
    ends[lanes.starts[lanes.sizes > 0]] = True
    last_end = np.maximum.accumulate(np.where(ends, np.arange(len(ends)), 0))[shown]
    flags = np.append(np.flatnonzero(flagged), 0)
    return np.where(flagged[shown], flags[np.searchsorted(flags[:-1], last_end)], shown)
