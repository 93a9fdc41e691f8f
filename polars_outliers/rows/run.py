"""One run of a row method on a table: within groups where it can, and else against all groups."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns.keys import portable
from polars_outliers.columns.results import UNKNOWN_GROUP
from polars_outliers.detectors.base import RowDetector
from polars_outliers.errors import TooLittleDataError
from polars_outliers.rows import reasons
from polars_outliers.rows.features import Feature
from polars_outliers.rows.fitted import FittedRows
from polars_outliers.rows.results import Results
from polars_outliers.rows.scoring import Scored
from polars_outliers.rows.selection import Selection
from polars_outliers.rows.table import Table
from polars_outliers.rows.wrong_cells import WrongCells, infinite_cells
from polars_outliers.runtime.arrays import Bools, Ints

OVERALL_ROWS = 20_000  # bounds what the model of all groups adds to a call, and to a model's file


class Found(NamedTuple):
    """Wrong cells, whose rows are places in `rows`."""

    features: list[Feature]
    cells: WrongCells
    rows: Ints
    remark: str = ""


def fit(frame: pl.DataFrame, detector: RowDetector, selection: Selection) -> FittedRows:
    overall = _fit_overall(frame, detector, selection) if selection.keys else None
    table = Table(frame, detector, selection, None)
    if not len(table.usable.rows):
        raise TooLittleDataError(
            f"There is nothing to fit: of {frame.height:,} rows, no group has "
            f"{detector.fewest_rows} with a finite feature."
        )
    scored, codings = Scored(table, None, for_model=True), [one.coding for one in table.features]
    learned = (
        table.scales,
        table.limits,
        table.levels,
        scored.baseline,
        scored.cuts,
        scored.cells,
        scored.ellipsoid,
    )
    return FittedRows(detector, selection, codings, portable(table.keys), *learned, overall)


def _fit_overall(
    frame: pl.DataFrame, detector: RowDetector, selection: Selection
) -> FittedRows | None:
    """On a sample that does not depend on the order of the rows."""
    columns = frame[selection.measured]
    if (count := len(columns)) > OVERALL_ROWS:
        order = (
            pl.DataFrame({str(at): one for at, one in enumerate(columns)}).hash_rows().arg_sort()
        )
        columns = columns[order.gather(np.arange(OVERALL_ROWS) * count // OVERALL_ROWS)]
    try:
        return fit(columns, detector, selection._replace(keys=[]))
    except TooLittleDataError:
        return None


class Run:
    def __init__(
        self,
        frame: pl.DataFrame,
        detector: RowDetector,
        selection: Selection,
        fitted: FittedRows | None,
        whole: pl.DataFrame | None = None,
    ) -> None:
        """`whole` stands for all the groups, if `frame` is only a part of the table."""
        self.results = results = Results(frame.height, detector)
        self._detector = detector
        self._parts: list[tuple[Scored, Ints, Bools, str]] = []
        self._table = table = Table(frame, detector, selection, fitted)
        results.explain(np.flatnonzero(table.empty), [reasons.NO_FEATURES])
        infinite = np.flatnonzero(table.infinite)
        results.scores[infinite], results.clusters[infinite] = np.inf, 4 * frame.height + infinite
        if detector.top:
            results.relative[infinite] = np.inf
        alone = table.alone | self._add(table, fitted, np.arange(frame.height), "")
        if alone.any() and selection.keys:
            overall = (
                fitted.overall
                if fitted
                else _fit_overall(frame if whole is None else whole, detector, selection)
            )
            if overall:
                rows = np.flatnonzero(alone)
                others = Table(
                    frame[selection.measured][rows], detector, overall.selection, overall
                )
                alone[rows] = self._add(
                    others, overall, rows, reasons.OTHER_GROUP if fitted else reasons.SMALL_GROUP
                )
        if alone.any():
            too_few = reasons.too_few_rows(int(alone.sum()), detector.fewest_rows)
            results.explain(np.flatnonzero(alone), [reasons.NEW_FEATURE])
            results.explain(
                np.flatnonzero(alone & table.alone), [UNKNOWN_GROUP if fitted else too_few]
            )
        if detector.top:
            order = np.argsort(-results.relative, kind="stable")
            results.clusters[order[detector.top :]] = -1

    def found(self) -> Iterator[Found]:
        """The wrong cells of the flagged rows."""
        flagged, everyone = self.results.clusters >= 0, np.arange(self._table.height)
        if self._table.infinite.any():
            cells = infinite_cells(self._table)
            yield Found(self._table.features, cells.take(flagged[cells.rows]), everyone)
        for scored, rows, judged, remark in self._parts:
            if (own := (flagged[rows] if remark else flagged)[scored.members.rows] & judged).any():
                yield Found(scored.table.features, scored.wrong_cells(own), rows, remark)

    def explained(self) -> Results:
        for features, cells, rows, remark in self.found():
            places, texts = reasons.explain(features, cells, remark)
            self.results.explain(rows[places], texts)
        return self.results

    def _add(self, table: Table, fitted: FittedRows | None, rows: Ints, remark: str) -> Bools:
        """Record the verdicts. Returns the rows that the model could not wholly judge."""
        unjudged, results = np.zeros(table.height, bool), self.results
        if not len(table.usable.rows) + len(table.impossible.rows):
            return unjudged
        scored = Scored(table, fitted)
        (members, groups), cuts = scored.members, scored.cuts
        flagged = scored.scores > groups.per_row(cuts)
        judged = flagged | ~table.has_unknown_feature(scored.members)
        unjudged[members[~judged]] = True
        own = slice(None) if judged.all() else judged
        places: Ints | slice = rows[members[own]] if remark else members[own]
        if not remark and scored.members is table.usable and isinstance(own, slice):
            places = table.index_of(table.usable)
        for column, values in zip(
            (results.scores, *results.extras), (scored.scores, *scored.extras), strict=False
        ):
            column[places] = values[own]
        if self._detector.top:
            results.relative[places] = (
                scored.scores / groups.per_row(np.maximum(scored.default_cuts, 1e-300))
            )[own]
            flagged = judged
        results.clusters[rows[members[flagged]]] = scored.clusters[flagged] + 2 * len(
            results.scores
        ) * bool(remark)
        results.cuts = np.append(results.cuts, cuts[groups.sizes > 0])
        self._parts.append((scored, rows, judged, remark))
        return unjudged
