"""Bins in the user's units."""

from collections.abc import Iterable
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl

from polars_outliers.runtime.arrays import Ints
from polars_outliers.windows.collective.codes import Variable, category_codes, number_of
from polars_outliers.windows.collective.grid import EachBatch, Grid
from polars_outliers.windows.collective.histograms import Histogram

_ONE_VALUE = 0.95  # of a bin
_OTHER_CELLS = -1


class Labels:
    """Names for runs of bins, as they are in some cells."""

    def __init__(self, grid: Grid, cells: Ints) -> None:
        self._grid, self._cells = grid, cells
        self._categories: dict[int, dict[int, tuple[Ints, pl.Series]]] = {}

    def of_bins(self, histogram: Histogram, cell: int, scale: int, first: int, last: int) -> str:
        """Such as "in 9.5-10.5", for bins `first` to `last`."""
        bins = histogram.bins
        if first == 0:
            return "missing"
        if not bins.coarse[scale, last]:
            return "at values that the model has not seen"
        one_value = first == last and bins.mode_shares[scale, first] >= _ONE_VALUE
        mode, step = int(bins.modes[scale, first]), 1 << int(bins.shifts[scale])
        if histogram.variable.kind == "category":
            name = self._category(
                histogram.variable.place,
                cell,
                bins.lows[scale, first],
                bins.highs[scale, first] + step,
            )
            if name is None:  # a model knows of it, but this table has none
                return "in a usual category"
            return f"is {name!r}" if one_value else f"in rare values such as {name!r}"
        low, high = (
            number_of(int(bins.lows[scale, first])),
            number_of(int(bins.highs[scale, last]) + step - 1),
        )
        if one_value:
            low, high = number_of(mode), number_of(mode + step - 1)
        start, end = (show_number(number, high - low, histogram.variable) for number in (low, high))
        if start == end:
            return f"at {start}"
        if not one_value and (first == 1) != (last == np.count_nonzero(bins.coarse[scale])):
            return f"up to {end}" if first == 1 else f"at or over {start}"
        return f"in {start}{' to ' if low < 0 or ' ' in end else '-'}{end}"

    def of_quarters(
        self, histogram: Histogram, cell: int, scale: int, first: int, last: int
    ) -> str:
        quarters = histogram.bins.coarse[scale]
        inside = np.flatnonzero((quarters >= first) & (quarters <= last))
        return self.of_bins(histogram, cell, scale, *((inside[0], inside[-1]) if first else (0, 0)))

    def _category(self, place: int, cell: int, low: int, high: int) -> str | None:
        """The window's commonest value with a code in `low:high`, or else the table's."""
        if place not in self._categories:
            self._categories[place] = self._count_categories(place)
        for owner in (cell, _OTHER_CELLS, *self._categories[place]):
            codes, names = self._categories[place].get(owner, (np.empty(0), pl.Series()))
            if len(inside := np.flatnonzero((codes >= low) & (codes < high))):
                return names[int(inside[0])]
        return None

    def _count_categories(self, place: int) -> dict[int, tuple[Ints, pl.Series]]:
        """Read the source once more, for each cell's values, commonest first."""
        owners = np.full(self._grid.cell_count, _OTHER_CELLS)
        owners[self._cells] = self._cells
        counts = _added_up(self._grid.summarise(partial(_count_names, place, owners)))
        counts = counts.sort("cell", "len", "name", descending=True)
        return {
            cell: (category_codes(part["name"]), part["name"])
            for (cell,), part in counts.partition_by("cell", as_dict=True).items()
        }


def _count_names(place: int, owners: Ints, each: EachBatch) -> pl.DataFrame:
    return _added_up(
        pl.DataFrame({"cell": owners[cells], "name": values.to_series(place).cast(pl.String)})
        .group_by("cell", "name")
        .len()
        for values, *_, cells in each(lambda batch: batch)
    )


def _added_up(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    counts = pl.DataFrame(schema={"cell": pl.Int64, "name": pl.String, "len": pl.UInt32})
    for part in parts:
        counts = pl.concat([counts, part]).group_by("cell", "name").sum()
    return counts


def show_number(number: float, width: float, variable: Variable) -> str:
    kind = variable.kind
    if kind == "time of day":
        return f"{int(number + 0.001) // 3600:02}:{int(number + 0.001) // 60 % 60:02}"
    if kind in ("offset", "duration") and 1 <= number < 1e12:
        days, seconds = divmod(round(number), 86_400)
        return f"{days}d {timedelta(seconds=seconds)}".removeprefix("0d ")
    if not 1e-9 < abs(number) < 1e15:
        return f"{number:.3g}" if abs(number) > 1e-300 else "0"
    if kind == "whole number":
        return str(round(number))
    digits = 8 if width == 0 else 3 + max(0, int(np.log10(abs(number) / min(width, 1e300))))
    return np.format_float_positional(number, min(digits, 8), fractional=False, trim="-")
