"""The verdicts as a table: one row per window, or one per input row."""

import re

import numpy as np
import polars as pl

from polars_outliers.columns.results import UNKNOWN_GROUP
from polars_outliers.runtime.arrays import Ints
from polars_outliers.windows.collective import reasons
from polars_outliers.windows.collective.expectation import FEWEST_WINDOWS
from polars_outliers.windows.collective.histograms import Histogram
from polars_outliers.windows.collective.labels import Labels
from polars_outliers.windows.collective.verdicts import Verdicts


class RowVerdicts:
    """Gives rows their window's result columns, on any machine."""

    def __init__(self, verdicts: Verdicts) -> None:
        filled = verdicts.cell_rows > 0
        self._grid, self._places = verdicts.grid, np.cumsum(filled) - 1
        self._columns = _columns(verdicts, np.flatnonzero(filled))

    def of_cells(self, cells: Ints) -> pl.DataFrame:
        return self._columns[self._places[cells]]

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self.of_cells(self._grid.locate(rows).cells)


def distributions(verdicts: Verdicts, cell: int) -> pl.DataFrame | None:
    """A window's share of each bin beside the usual share, if it was compared."""
    if cell >= verdicts.grid.window_count or verdicts.evidence_of[cell] < 0:
        return None
    evidence, place = verdicts.evidence[verdicts.evidence_of[cell]], verdicts.place_of[cell]
    labels, rows = Labels(verdicts.grid, np.array([cell]), verdicts.names), []
    for histogram, by_quarters, counts, shape in evidence.views:
        if isinstance(histogram, Histogram) and not by_quarters:
            shares, usual = counts[place] / counts[place].sum(), shape.usual[place]
            for slot in np.flatnonzero(shares + usual).tolist():
                label = labels.of_bins(histogram, cell, evidence.scales[place], slot, slot)
                label = re.sub(r"^(in|is|at(?! or)) ", "", label)
                rows.append((histogram.variable.title, label, shares[slot], float(usual[slot])))
    return pl.DataFrame(rows, ["column", "bin", "this window", "usual"], orient="row")


def window_table(verdicts: Verdicts) -> tuple[Ints, pl.DataFrame]:
    """The result, and the cell of each of its rows."""
    grid = verdicts.grid
    owners = np.append(grid.groups.ids, np.arange(len(grid.groups)))
    shown = verdicts.cell_rows > 0
    shown[: grid.window_count] |= ~np.isnan(verdicts.scores)
    cells = np.flatnonzero(shown)
    cells = cells[np.argsort(owners[cells], kind="stable")]
    results = _columns(verdicts, cells)
    return cells, grid.keys[owners[cells]].hstack(results) if grid.plan.keys else results


def _columns(verdicts: Verdicts, cells: Ints) -> pl.DataFrame:
    grid, plan = verdicts.grid, verdicts.grid.plan
    windows = np.minimum(cells, grid.window_count)  # rows with no window share one last entry
    columns = [
        pl.Series(verdicts.cell_rows[cells]),
        pl.Series(np.append(verdicts.scores, np.nan)[windows], nan_to_null=True),
        pl.Series(np.append(verdicts.flags, False)[windows]),
        _reasons(verdicts).gather(windows),
    ]
    if plan.clock:
        starts = plan.clock.to_times(grid.calendar.edges[grid.slots]).extend_constant(None, 1)
        columns.insert(0, starts.gather(windows))
    typed = zip(columns, plan.added.items(), strict=True)
    return pl.DataFrame({name: column.cast(dtype) for column, (name, dtype) in typed})


def _reasons(verdicts: Verdicts) -> pl.Series:
    options = verdicts.grid.plan.options
    texts = [
        None,
        "not judged: the time is missing"
        + ", or outside start and end" * bool(options.start or options.end),
        "not judged: excluded",
        "not judged: a holiday",
        UNKNOWN_GROUP,
        f"not judged: fewer than {options.min_rows} rows",
        f"not judged: fewer than {FEWEST_WINDOWS} windows to compare",
    ]
    grid = verdicts.grid
    causes = [grid.excluded, grid.holidays, verdicts.unknown, verdicts.rows < options.min_rows]
    choice = np.append(np.isnan(verdicts.scores) * np.select(causes, [2, 3, 4, 5], 6), 1)
    flagged = np.flatnonzero(verdicts.flags)
    choice[flagged] = len(texts) + np.arange(len(flagged))
    labels = Labels(verdicts.grid, flagged, verdicts.names)
    texts += [reasons.explain(verdicts, cell, labels) for cell in flagged.tolist()]
    return pl.Series(texts, dtype=pl.String).gather(choice)
