"""Every group's run of windows, and the batches of rows that fall into them.

A *cell* is one group's window. Each group has one more cell, at the very end of the grid, for its
rows that have no window.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from polars_outliers.bound import Parts, Source
from polars_outliers.columns.keys import find_groups
from polars_outliers.errors import ColumnError, LimitError
from polars_outliers.limits import MAX_WINDOWS
from polars_outliers.runtime.arrays import Bools, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import in_waves
from polars_outliers.windows.calendar import Calendar, make_calendar, single_window
from polars_outliers.windows.collective.plan import Plan
from polars_outliers.windows.collective.source import census, filled_windows, read_columns
from polars_outliers.windows.dates import Dates

T = TypeVar("T")
_BATCH_ROWS = 500_000  # tuned on `benchmarks collective_speed`
_NO_TIME = np.iinfo(np.int64).min


class Batch(NamedTuple):
    values: pl.DataFrame
    times: Ints
    groups: Ints
    slots: Ints  # -1 for a row with no window
    cells: Ints


class Known(NamedTuple):
    """What a model says about the grid."""

    keys: pl.DataFrame | None
    cycle: int
    lead: int  # microseconds from a window's start to its first row, at most
    trail: int  # and from its last row to its end


# Applies a function to each batch of one part.
EachBatch = Callable[[Callable[[Batch], Any]], Iterator[Any]]


class Grid:
    def __init__(self, source: Source, plan: Plan, known: Known | None = None) -> None:
        self.plan, self._source, self._known = plan, source, known
        self._located: list[Batch] | None = None
        names = [f"key {place}" for place in range(len(plan.keys))]
        self._hash = pl.struct(names).hash() if names else pl.lit(0, pl.UInt64)
        if len(names) == 1:
            self._hash = pl.col(names[0]).hash()

        self._make_calendar()
        calendar, (opening, closing) = self.calendar, self._regular_slots
        span = int(calendar.starts[opening]), int(calendar.ends[closing])
        groups = census(source, plan, names, self._hash, span if calendar.strays.any() else None)
        self.known_as = np.full(len(groups), -1)
        if known and plan.clock:
            groups, self.known_as = self._with_absent_groups(groups, known, names)
        self.keys = groups.select(names).rename(dict(zip(names, plan.keys, strict=True)))
        hashes = groups.with_columns(hash=self._hash)["hash"].to_numpy()
        self._by_hash = np.argsort(hashes)
        self._hashes = hashes[self._by_hash]
        self._lay_out(groups)

    def _make_calendar(self) -> None:
        clock, known, no = self.plan.clock, self._known, np.zeros(1, bool)
        self.calendar: Calendar = single_window()
        self.dates = Dates(no.astype(np.int64), no.astype(np.int8), no, no, no, no.astype(np.int16))
        if clock:
            starts, rows = (part.to_numpy() for part in filled_windows(self._source, self.plan))
            if len(starts) or (known and clock.start is not None and clock.end is not None):
                self.calendar = make_calendar(clock, starts, rows, known.cycle if known else None)
                self.dates = self.calendar.dates(self.plan.options, clock)

    @property
    def _regular_slots(self) -> Ints:
        """The first and the last that are not strays."""
        return np.flatnonzero(~self.calendar.strays)[[0, -1]]

    def _with_absent_groups(
        self, seen: pl.DataFrame, known: Known, names: list[str]
    ) -> tuple[pl.DataFrame, Ints]:
        """Add the model's groups that sent nothing. Also, each group's place in the model."""
        if known.keys is None:
            return seen if len(seen) else seen.clear(1), np.zeros(1, np.int64)
        present = find_groups(seen.select(names), known.keys, self.plan.keys)
        absent = np.setdiff1d(np.arange(len(known.keys)), present)
        silent = known.keys[absent].cast(seen.select(names).schema, strict=False)
        both = pl.concat([seen, silent], how="diagonal").with_columns(
            place=np.append(present, absent)
        )
        both = both.sort(names, maintain_order=True).unique(
            names, keep="first", maintain_order=True
        )
        return both.drop("place"), both["place"].to_numpy()

    def _lay_out(self, groups: pl.DataFrame) -> None:
        clock, known, (opening, closing) = self.plan.clock, self._known, self._regular_slots
        timed, regular = (groups[name].is_not_null().to_numpy() for name in ("first", "opened"))
        ends = pl.concat([groups[name] for name in ("first", "last", "opened", "closed")])
        first, last, opened, closed = np.split(self.calendar.slots(ends.fill_null(0).to_numpy()), 4)
        # A group that stopped is expected back for as long as it had been running.
        due_until = np.minimum(2 * closed - opened + 2, closing + 1)
        if clock and clock.start is not None and regular.any():
            opened = np.where(opened == opened[regular].min(), 0, opened)  # the feed was late
        if known and clock and self.calendar.cycle:  # a model expects its groups throughout
            if regular.any():
                self._mark_whole_ends(known, groups)
            opened, due_until = (np.full(len(groups), slot) for slot in (opening, closing + 1))
            regular = np.ones_like(timed)
        opened, due_until = np.where(regular, opened, first), np.where(regular, due_until, first)
        begin = self._first_slots = np.where(timed, np.minimum(first, opened), opened)
        stop = np.where(timed, np.maximum(last + 1, due_until), due_until)
        self.groups = Groups.of_sizes(stop - begin)
        self.window_count = int(self.groups.offsets[-1])
        if self.window_count > MAX_WINDOWS:
            raise LimitError(
                f"{len(begin):,} groups span {self.window_count:,} windows, empty ones included, "
                f"past the limit of {MAX_WINDOWS:,}. Use longer windows, or start and end."
            )
        self.cell_count = self.window_count + len(self.groups)
        self.slots = self.groups.positions + self.groups.per_row(begin)
        slots, calendar, opened = self.slots, self.calendar, self.groups.per_row(opened)
        # The windows in which a group's rows are expected.
        self.due: Bools = (slots >= opened) & (slots < self.groups.per_row(due_until))
        # Those that the period, or the group's life, starts or ends inside.
        self.partial: Bools = (slots == opened) & ~((slots == opening) & calendar.starts_whole)
        self.partial |= (slots == closing) & (not calendar.ends_whole)
        self.excluded: Bools = (self.dates.excluded & ~calendar.strays)[slots]
        self.holidays: Bools = self.dates.holidays[slots]

    def _mark_whole_ends(self, known: Known, groups: pl.DataFrame) -> None:
        """A batch of whole days must score as those days would inside a longer batch."""
        clock, calendar, (opening, closing) = self.plan.clock, self.calendar, self._regular_slots
        first, last = groups.select(pl.min("opened"), pl.max("closed")).row(0)
        if clock and clock.start is None:
            calendar = calendar._replace(
                starts_whole=first - calendar.starts[opening] <= known.lead
            )
        if clock and clock.end is None:
            calendar = calendar._replace(ends_whole=calendar.ends[closing] - last <= known.trail)
        self.calendar = calendar

    def summarise(self, function: Callable[[EachBatch], T]) -> Iterator[T]:
        """Read the source once, for one summary of each of its parts.

        `function` may be sent to other machines. A closure would take its kernels along, and each
        machine would compile them again: pass a module's function, or a partial of one.
        """
        if isinstance(self._source, Parts):
            return self._source.map_parts(partial(self._summarise_part, function))
        return iter([function(self.map_batches)])

    def map_batches(self, function: Callable[[Batch], T]) -> Iterator[T]:
        """Stream a frame once, in order, working on as many batches as there are threads."""
        assert not isinstance(self._source, Parts)
        rows = self._with_hashes(self._source)
        if isinstance(self._source, pl.LazyFrame):
            frames = rows.collect_batches(chunk_size=_BATCH_ROWS)
            return in_waves(lambda frame: function(self._batch(frame)), frames)
        # A frame may be inside a Polars callback, where a second stream could deadlock.
        if self._located is None:
            self._located = list(in_waves(self._batch, rows.collect().iter_slices(_BATCH_ROWS)))
        return in_waves(function, self._located)

    def locate(self, frame: pl.DataFrame) -> Batch:
        """Some of the source's rows."""
        return self._batch(self._with_hashes(frame).collect())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None, "_located": None}

    def _summarise_part(
        self, function: Callable[[EachBatch], T], frames: Iterable[pl.DataFrame]
    ) -> T:
        return function(lambda on_batch: map(on_batch, map(self.locate, frames)))

    def _with_hashes(self, frame: pl.DataFrame | pl.LazyFrame) -> pl.LazyFrame:
        time = pl.col("time").fill_null(_NO_TIME)
        return read_columns(frame, self.plan).select(cs.starts_with("value"), time, hash=self._hash)

    def _batch(self, frame: pl.DataFrame) -> Batch:
        times, hashes = (read_only(frame[name]) for name in ("time", "hash"))
        layout = (self.calendar.edges, self._first_slots, self.groups.offsets)
        groups, slots, cells = _locate(hashes, times, self._hashes, self._by_hash, *layout)
        if len(cells) and cells.min() < 0:
            raise ColumnError(
                "The source gave other rows when it was read again. Collect it first."
            )
        return Batch(frame.drop("time", "hash"), times, groups, slots, cells)


def read_only(column: pl.Series) -> NDArray[Any]:
    """Polars lends some arrays and copies others, and numba would compile once for each kind."""
    array = np.ascontiguousarray(column.to_numpy())
    array.flags.writeable = False
    return array


@kernel
def _locate(
    hashes: NDArray[np.uint64],
    times: Ints,
    known: NDArray[np.uint64],
    known_groups: Ints,
    edges: Ints,
    first_slots: Ints,
    offsets: Ints,
) -> tuple[Ints, Ints, Ints]:
    """Each row's group, slot and cell; the cell is -1 for a row that the census did not see."""
    groups, slots = np.zeros(len(times), np.int32), np.zeros(len(times), np.int32)
    cells = np.zeros(len(times), np.int32)
    # Hashes, and most windows, are evenly spread, so a guess lands on or beside the answer.
    bits = np.uint64(64 - min(int(np.log2(len(known) + 1.0)) + 4, 20))
    starts = np.zeros((1 << (64 - int(bits))) + 1, np.int64)
    for key in known:
        starts[np.int64(key >> bits) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    per_microsecond = (len(edges) - 1) / (edges[-1] - edges[0])
    for row in range(len(times)):
        place, time = starts[hashes[row] >> bits], times[row]
        while place < len(known) and known[place] < hashes[row]:
            place += 1
        cells[row] = slots[row] = -1
        if place == len(known) or known[place] != hashes[row]:
            continue
        group = groups[row] = known_groups[place]
        if time == _NO_TIME:
            cells[row] = offsets[-1] + group
        elif edges[0] <= time < edges[-1]:
            slot = min(int((time - edges[0]) * per_microsecond), len(edges) - 2)
            if not edges[slot] <= time < edges[slot + 1]:
                slot, above = 0, len(edges) - 1
                while above - slot > 1:
                    middle = (slot + above) // 2
                    slot, above = (middle, above) if edges[middle] <= time else (slot, middle)
            cell = offsets[group] + slot - first_slots[group]
            if offsets[group] <= cell < offsets[group + 1]:
                slots[row], cells[row] = slot, cell
    return groups, slots, cells
