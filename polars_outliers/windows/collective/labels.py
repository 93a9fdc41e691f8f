"""Bins in the user's units."""

from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from polars_outliers.columns.numbers import about, exactly
from polars_outliers.runtime.arrays import Ints
from polars_outliers.windows.collective.bins import Bins, assign_bins, mark_unseen
from polars_outliers.windows.collective.codes import (
    Variable,
    as_numbers,
    category_codes,
    codes_of,
    number_of,
    variables,
)
from polars_outliers.windows.collective.grid import Batch, EachBatch, Grid
from polars_outliers.windows.collective.histograms import Histogram

_ONE_VALUE = 0.95  # of a bin
_OTHER_CELLS = -1
_UNSEEN = "that the model has not seen"


class Labels:
    """Names for runs of bins, as they are in some cells."""

    def __init__(self, grid: Grid, cells: Ints, known_names: list[pl.Series]) -> None:
        self._grid, self._cells = grid, cells
        self._known_names = dict(zip(variables(grid), known_names, strict=True))
        self._counted: dict[Variable, dict[int, pl.DataFrame]] = {}

    def of_bins(self, histogram: Histogram, cell: int, scale: int, first: int, last: int) -> str:
        """Such as "in 9.5-10.5", for bins `first` to `last`."""
        bins, variable = histogram.bins, histogram.variable
        if first == 0:
            return "missing"
        if not bins.coarse[scale, last]:
            return self._unseen(histogram, cell, scale)
        one_value = first == last and bins.mode_shares[scale, first] >= _ONE_VALUE
        codes = np.array([bins.lows[scale, first], bins.highs[scale, last]])
        codes = np.repeat(bins.modes[scale, first], 2) if one_value else codes
        codes[1] += (1 << int(bins.shifts[scale])) - 1
        if variable.kind == "category":
            name = self._category(variable, cell, *codes)
            if name is None:  # a model of format 1 has no names
                return "in a category that this table lacks"
            kind = "rare values" if first == last else "values"
            return f"is {name!r}" if one_value else f"in {kind} such as {name!r}"
        low, high = (number_of(codes) + bins.origins[scale]).tolist()
        start, end = (show_number(number, high - low, variable) for number in (low, high))
        if start == end:
            return f"at {start}"
        if not one_value and (first == 1) != (last == np.count_nonzero(bins.coarse[scale])):
            return f"up to {end}" if first == 1 else f"at or over {start}"
        return f"in {start}{' to ' if low < 0 or ' ' in end else '-'}{end}"

    def of_quarter(self, histogram: Histogram, cell: int, scale: int, quarter: int) -> str:
        if quarter:
            inside = np.flatnonzero(histogram.bins.coarse[scale] == quarter)
            return self.of_bins(histogram, cell, scale, inside[0], inside[-1])
        # Values that a model has not seen are in no quarter either.
        missing, *_, last = histogram.counts[cell]
        if not last or histogram.bins.coarse[scale, -1]:
            return "missing"
        return "missing or " * bool(missing) + self._unseen(histogram, cell, scale)

    def _unseen(self, histogram: Histogram, cell: int, scale: int) -> str:
        bins, variable = histogram.bins, histogram.variable
        if variable.is_timing or (counted := self._values(variable).get(cell)) is None:
            return f"at values {_UNSEEN}"
        scales = np.full(len(counted), scale, np.int32)
        codes = codes_of(counted["name"], variable, bins.origins[scales])
        places = mark_unseen(bins, scales, codes, assign_bins(bins.lows, scales, codes))
        names, rows = counted.filter(places == bins.lows.shape[1] - 1).select("name", "len")
        if names.is_empty():
            return f"at values {_UNSEEN}"
        is_one = rows[0] >= _ONE_VALUE * int(rows.sum())
        if variable.kind == "category":
            return f"is {names[0]!r}" if is_one else f"in new values such as {names[0]!r}"
        shown = show_number(names[0], 0, variable)
        return f"at {shown}" if is_one else f"at new values such as {shown}"

    def _category(self, variable: Variable, cell: int, low: int, high: int) -> str | None:
        """The window's commonest value from one code to another, or else the table's or model's."""
        counted = self._values(variable)
        tables = (counted[one]["name"] for one in (cell, _OTHER_CELLS) if one in counted)
        others = (table["name"] for table in counted.values())
        for names in chain(tables, [self._known_names[variable]], others):
            codes = category_codes(names)
            if len(inside := np.flatnonzero((codes >= low) & (codes <= high))):
                return names[int(inside[0])]
        return None

    def _values(self, variable: Variable) -> dict[int, pl.DataFrame]:
        if variable not in self._counted:
            counts = _count_values(self._grid, variable, self._cells)
            parts = counts.partition_by("cell", as_dict=True)
            self._counted[variable] = {cell: part for (cell,), part in parts.items()}
        return self._counted[variable]


def commonest_names(grid: Grid, variable: Variable, all_bins: list[Bins]) -> pl.Series:
    """The category that leads each bin, for a model to name when it is gone."""
    if variable.kind != "category":
        return pl.Series("name", dtype=pl.String)
    names = _count_values(grid, variable, np.empty(0, np.int64))["name"]
    codes, chosen = category_codes(names), []
    for bins in all_bins:
        for shift in np.unique(bins.shifts):
            coarse, firsts = np.unique(codes >> shift << shift, return_index=True)
            chosen.append(firsts[np.isin(coarse, bins.modes[bins.shifts == shift])])
    return names.gather(np.unique(np.concatenate(chosen)))


def _count_values(grid: Grid, variable: Variable, cells: Ints) -> pl.DataFrame:
    """Read the source once more, for the values of these cells, commonest first.

    The categories of all other cells are counted together.
    """
    owners = np.full(grid.cell_count, _OTHER_CELLS)
    owners[cells] = cells
    counts = _added_up(variable, grid.summarise(partial(_count_part, variable, owners)))
    return counts.drop_nulls().sort("cell", "len", "name", descending=True)


def _count_part(variable: Variable, owners: Ints, each: EachBatch) -> pl.DataFrame:
    def count(batch: Batch) -> pl.DataFrame:
        column = batch.values.to_series(variable.place)
        rows = pl.DataFrame({"cell": owners[batch.cells]})
        if variable.kind == "category":
            rows = rows.with_columns(name=column.cast(pl.String))
        else:
            rows = rows.with_columns(name=as_numbers(column)).filter(pl.col("cell") >= 0)
        return rows.group_by("cell", "name").len()

    return _added_up(variable, map(count, each(lambda batch: batch)))


def _added_up(variable: Variable, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    dtype = pl.String if variable.kind == "category" else pl.Float64
    counts = pl.DataFrame(schema={"cell": pl.Int64, "name": dtype, "len": pl.UInt32})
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
    if kind == "whole number" and abs(number) < 1e15:
        return exactly(round(number))
    if width > 0 or not 1e-9 < abs(number) < 1e15:
        return about(float(number), float(width))
    # A code with a Float32's digits stands for the shortest number that has them.
    is_single = abs(number) < 1e6 and float(np.float32(number)) == number
    return exactly(float(str(np.float32(number)))) if is_single else f"{number:.15g}"
