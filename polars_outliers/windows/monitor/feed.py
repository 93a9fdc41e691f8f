"""Every group's run of windows. A *cell* is one group's window."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.bound import Source
from polars_outliers.columns.names import by_name
from polars_outliers.errors import LimitError
from polars_outliers.limits import MAX_WINDOWS
from polars_outliers.runtime.arrays import Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.calendar import Calendar, make_calendar
from polars_outliers.windows.clock import DAY, Clock
from polars_outliers.windows.reading import aggregate


class Feed(NamedTuple):
    time: str
    clock: Clock
    names: list[str]  # of the keys
    keys: pl.DataFrame  # per group
    hashes: pl.Series  # of those
    misplaced: Ints  # (with no time or a stray one, group): rows
    calendar: Calendar | None  # None if there is no window
    groups: Groups  # of cells
    slots: Ints  # per cell, like `rows`
    rows: Ints
    latest: int

    @property
    def has_times(self) -> bool:
        """Whether rows differ in when they came within a window."""
        return self.clock.dtype != pl.Date or self.clock.length > DAY

    def locating(self) -> dict[str, pl.Expr]:
        """What `cells_of` reads."""
        keys = {"keys": _hash_of(self.names)} if self.names else {}
        return {"moment": self.clock.microseconds(by_name(self.time)), **keys}

    def cells_of(self, batch: pl.DataFrame) -> Ints:
        assert self.calendar
        slots = self.calendar.slots(batch["moment"].to_numpy())
        if not self.names:
            return slots - self.slots[0]
        groups = batch["keys"].replace_strict(self.hashes, np.arange(len(self.hashes))).to_numpy()
        first_cells = (
            self.groups.starts - self.slots[np.minimum(self.groups.starts, len(self.slots) - 1)]
        )
        return first_cells[groups] + slots

    def between(self, first: int, stop: int) -> pl.Expr:
        """The rows of some slots, by plain comparisons, which Parquet's statistics can answer."""
        assert self.calendar
        edges = self.clock.to_times(
            np.array([self.calendar.starts[first], self.calendar.ends[stop - 1]])
        )
        start, end = (pl.lit(edges[at : at + 1].cast(self.clock.dtype)).first() for at in (0, 1))
        time = by_name(self.time)
        time = time.dt.convert_time_zone(self.clock.zone) if self.clock.zone else time
        return (time >= start) & (time < end) & self.clock.microseconds(time).is_not_null()


def take_census(source: Source, time: str, clock: Clock, names: list[str]) -> Feed:
    keys = [f"key {place}" for place in range(len(names))]
    counted = aggregate(source, partial(_count, time, clock, names, keys), partial(_merge, keys))
    counted = counted.filter(pl.col("rows") > 0).sort(*keys, "start")
    opens = np.arange(len(counted)) == 0
    if keys:
        opens |= (
            counted.select(pl.struct(keys).rle_id().diff().fill_null(0) > 0).to_series().to_numpy()
        )
    ids, own = np.cumsum(opens) - 1, counted.filter(opens).select(keys)
    own = pl.DataFrame(dict(zip(names, own, strict=True)))
    count, timed = max(int(opens.sum()), int(not names)), counted["start"].is_not_null().to_numpy()
    rows, starts = (
        counted["rows"].to_numpy().astype(np.int64),
        counted["start"].fill_null(0).to_numpy(),
    )
    misplaced = np.zeros((2, count), np.int64)
    misplaced[0, ids[~timed]] = rows[~timed]
    ids, rows, starts, nothing = ids[timed], rows[timed], starts[timed], np.empty(0, np.int64)
    hashes = own.select(_hash_of(names)).to_series() if names else pl.Series()
    known = (time, clock, names, own, hashes, misplaced)
    if not len(rows):
        return Feed(*known, None, Groups.of_sizes([0] * count), nothing, nothing, 0)

    filled, places = np.unique(starts, return_inverse=True)
    calendar = make_calendar(clock, filled, np.bincount(places, rows))
    slots = calendar.slots(starts)
    stray = calendar.strays[slots]
    misplaced[1] = np.bincount(ids[stray], rows[stray], count)
    ids, rows, slots = ids[~stray], rows[~stray], slots[~stray]
    # A window that starts at `end` is not part of the period.
    stop = (
        np.flatnonzero(~calendar.strays & (calendar.starts != clock.end)).max(initial=slots.min())
        + 1
    )
    first = np.full(count, stop)
    np.minimum.at(first, ids, slots)
    groups = Groups.of_sizes(stop - first)
    if groups.offsets[-1] > MAX_WINDOWS:
        raise LimitError(
            f"{count:,} groups span {groups.offsets[-1]:,} windows, empty ones included, past the "
            f"limit of {MAX_WINDOWS:,}. Use longer windows, or fewer groups."
        )
    inside = slots < stop
    cells = (groups.starts[ids] + slots - first[ids])[inside]
    sizes = np.bincount(cells, rows[inside], groups.offsets[-1]).astype(np.int64)
    latest = counted["latest"].drop_nulls().to_numpy()[~stray].max()
    return Feed(
        *known, calendar, groups, groups.positions + groups.per_row(first), sizes, int(latest)
    )


def _count(
    time: str, clock: Clock, names: list[str], keys: list[str], rows: pl.LazyFrame
) -> pl.LazyFrame:
    """Rows outside a stated period are left out, but those with no time are not."""
    moment, is_open = clock.microseconds(by_name(time)), clock.start is None and clock.end is None
    rows = rows if is_open else rows.filter(moment.is_not_null() | by_name(time).is_null())
    own = (by_name(name).alias(key) for name, key in zip(names, keys, strict=True))
    located = rows.select(*own, start=clock.floor_of(moment), moment=moment)
    return located.group_by(*keys, "start").agg(
        rows=pl.len().cast(pl.Int64), latest=pl.max("moment")
    )


def _merge(keys: list[str], counted: pl.LazyFrame) -> pl.LazyFrame:
    return counted.group_by(*keys, "start").agg(pl.sum("rows"), pl.max("latest"))


def _hash_of(names: list[str]) -> pl.Expr:
    return pl.struct(by_name(name).alias(str(place)) for place, name in enumerate(names)).hash()
