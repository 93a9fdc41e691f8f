"""What a collective model keeps of past windows, and its form in a model file."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.bound import Content, Source, from_plain, to_plain
from polars_outliers.columns.keys import key_table, portable
from polars_outliers.columns.names import as_list
from polars_outliers.errors import OptionError, TooLittleDataError
from polars_outliers.runtime.arrays import Bools, Ints
from polars_outliers.windows.calendar import Calendar
from polars_outliers.windows.collective.bins import Bins
from polars_outliers.windows.collective.codes import variables
from polars_outliers.windows.collective.grid import Batch, Grid, Known
from polars_outliers.windows.collective.labels import commonest_names
from polars_outliers.windows.collective.magnitude import Ranges
from polars_outliers.windows.collective.options import Collective
from polars_outliers.windows.collective.plan import Plan
from polars_outliers.windows.collective.repeats import UsualRepeats
from polars_outliers.windows.collective.shape import Reference
from polars_outliers.windows.collective.verdicts import Verdicts
from polars_outliers.windows.collective.volume import History, latest


class FittedShapes(NamedTuple):
    against: str
    groups: Bools  # per known group, then for unknown ones: whether it is judged this way
    bins: list[Bins]  # per variable
    references: list[Reference]  # per view


class FittedWindows(NamedTuple):
    method: Collective
    kinds: list[str]  # per variable
    known: Known
    shapes: list[FittedShapes]
    cut: float
    # These three have each known group, and then one entry for the unknown.
    history: History
    repeats: UsualRepeats
    ranges: list[Ranges]  # per variable
    names: list[pl.DataFrame]  # per variable: the commonest category of each bin

    @property
    def labels(self) -> dict[str, pl.Series]:
        keys = () if self.known.keys is None else self.known.keys
        return dict(zip(map(str, as_list(self.method.group_by)), keys, strict=False))

    def to_content(self) -> Content:
        return {name: to_plain(part) for name, part in self._asdict().items() if name != "method"}


def restore(method: Collective, content: Content) -> FittedWindows:
    return from_plain(FittedWindows, content | {"method": method})


def fit_windows(source: Source, plan: Plan) -> FittedWindows:
    if plan.options.against == "peers":
        raise OptionError("A model compares a window with the past, so against cannot be 'peers'.")
    verdicts = Verdicts(source, plan)
    grid, clock = verdicts.grid, plan.clock
    if not verdicts.evidence:
        raise TooLittleDataError(
            "There is nothing to fit: too few windows have enough rows to be compared."
        )
    # Without a time, tomorrow's groups are all new, and nothing is kept about today's.
    keys = portable(key_table(grid.keys, plan.keys)) if clock and plan.keys else None
    known = len(grid.groups) if clock else 0
    shapes = []
    for number, evidence in enumerate(verdicts.evidence):
        groups = grid.groups.sum(verdicts.evidence_of == number)[:known] > 0
        takes_unknown = not clock or plan.options.against == "all"
        sets = evidence.scales, known if evidence.against == "history" else 1
        fates = verdicts.flags[evidence.cells], verdicts.new_normal[evidence.cells]
        references = [view.shape.reference(view.counts, *sets, *fates) for view in evidence.views]
        bins = [histogram.bins for histogram in evidence.histograms.single]
        shapes.append(
            FittedShapes(evidence.against, np.append(groups, takes_unknown), bins, references)
        )

    repeats, ranges = verdicts.usual_repeats, verdicts.ranges
    if clock:
        repeats = UsualRepeats(*(np.append(part, np.nan) for part in repeats))
        last = verdicts.range_of[np.maximum(grid.groups.offsets[1:] - 1, 0)]
        ranges = [one.of_groups(np.where(grid.groups.sizes, last, -1)) for one in ranges]
    return FittedWindows(
        plan.options.during(None, None, clock.zone if clock else None),
        [variable.kind for variable in variables(grid)],
        Known(keys, grid.calendar.cycle, *(_usual_hours(grid) if clock else (0, 0))),
        shapes,
        verdicts.cut,
        latest(verdicts.volume.history, grid.calendar.cycle),
        repeats,
        ranges,
        [
            commonest_names(grid, variable, [one.bins[place] for one in shapes]).to_frame()
            for place, variable in enumerate(variables(grid))
        ],
    )


def _usual_hours(grid: Grid) -> tuple[int, int]:
    """The longest wait for a window's first row, and after its last, in all but the odd window."""
    calendar: Calendar = grid.calendar

    never = np.full((2, len(calendar.phases)), np.iinfo(np.int64).max)

    def waits(batch: Batch) -> Ints:
        result, timed = never.copy(), batch.slots >= 0
        slots, times = batch.slots[timed], batch.times[timed]
        np.minimum.at(result[0], slots, times - calendar.starts[slots])
        np.minimum.at(result[1], slots, calendar.ends[slots] - times)
        return result

    least = reduce(np.minimum, grid.summarise(lambda each: reduce(np.minimum, each(waits), never)))
    seen = least[:, (least[0] < np.iinfo(np.int64).max) & ~calendar.strays]
    lead, trail = (
        1.25 * np.quantile(seen, 0.95, axis=1, method="lower") + 0.02 * calendar.usual_length
    )
    return int(lead), int(trail)
