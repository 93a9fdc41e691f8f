"""The scores of one table's rows, among themselves or against a model."""

from typing import Any

import numpy as np

from polars_outliers.detectors.cells.model import CellModel, Surprises, fit_cells
from polars_outliers.detectors.detect.ellipsoid import Rows, fit_ellipsoid, strangeness
from polars_outliers.rows import flags, verdicts, wrong_cells
from polars_outliers.rows.features import Category
from polars_outliers.rows.fitted import FittedRows
from polars_outliers.rows.sampling import random_sample, sample_sizes
from polars_outliers.rows.table import Members, Table
from polars_outliers.rows.wrong_cells import WrongCells
from polars_outliers.runtime.arrays import Bools, Floats
from polars_outliers.runtime.groups import Groups, order_by_group
from polars_outliers.runtime.keyed import combine, number_keys

# Turns a wrong cell's surprise into about its distance over that of the cut, as a tail with this
# Pareto exponent would.
_CELL_EXPONENT = 0.3
# Evidence this near to its cut raises a row's score. Tuned on `benchmarks accuracy`: more would
# upset the ranking by distance.
_NEAR_SURPRISE, _NEAR_STRANGENESS = 1.0, 0.2
# Of a group. It bounds memory, and leaves a key of 100,000 values 20 rows to each.
_MOST_FITTED, _ROWS_AT_A_TIME = 2_000_000, 500_000


class Scored:
    """`members` are the usable rows and the impossible ones. The arrays follow their order."""

    def __init__(self, table: Table, fitted: FittedRows | None, for_model: bool = False) -> None:
        self.table, self._fitted, detector = table, fitted, table.detector
        usable, self.cells = table.usable, fitted.cells if fitted else None
        self.ellipsoid = fitted.ellipsoid if fitted else None
        scores, self.extras, clusters = np.empty(0), [], np.empty(0, np.int64)
        if fitted:
            self.baseline = fitted.baseline
        if len(usable.rows):
            if fitted:
                result = verdicts.apply(detector, self.baseline, table.cases)
            else:
                self.baseline, result = verdicts.learn(detector, table.cases, for_model)
            values = verdicts.excuse_rare_values(
                detector, self.baseline, table.cases, result.values, table.scales
            )
            scores, *self.extras = (part[table.case_of_row] for part in (values, *result.extras))
            clusters = (
                table.case_of_row if result.clusters is None else result.clusters[table.case_of_row]
            )
        self.default_cuts = self.baseline.cuts
        self._by_cells = np.zeros(len(scores), bool)
        if self.cells or (detector.judges_cells and not fitted):
            scores = self._with_cells(scores, for_model)
        self.members, self.scores, self.clusters = usable, scores, clusters
        if len(table.impossible.rows):
            self._add_impossible()

    @property
    def cuts(self) -> Floats:
        """Per group, as the options set them."""
        detector, groups = self.table.detector, self.members.groups
        if self._fitted:
            return self._fitted.cuts
        if detector.contamination is not None:
            each_once = np.ones(len(self.scores), np.int64)
            return flags.cuts_for_share(
                self.scores, each_once, groups, float(detector.contamination)
            )
        return (
            self.default_cuts
            if detector.threshold is None
            else np.full(len(groups), float(detector.threshold))
        )

    def wrong_cells(self, flagged: Bools) -> WrongCells:
        parts, table, by_cells = [], self.table, flagged & self._by_cells
        if self.cells and len((own := self.members.where(by_cells)).rows):
            cells, tangled = wrong_cells.by_cells(table, self.cells, own, not self._fitted)
            parts, by_cells[np.flatnonzero(by_cells)] = [cells], ~tangled
        if len((whole := self.members.where(flagged & ~by_cells)).rows):
            parts.append(wrong_cells.by_whole_rows(table, self.baseline, whole))
        return wrong_cells.joined(parts)

    def _with_cells(self, distances: Floats, for_model: bool) -> Floats:
        """The greatest of three measures, each over its own cut."""
        table, self.default_cuts = self.table, np.ones(len(self.default_cuts))
        if not len(table.usable.rows):
            return distances
        groups, surprises = table.usable.groups, None
        if not self.cells:
            self.cells, surprises, sample = _fit_cells(table, for_model)
        surprises = surprises or _surprises(table, self.cells, not self._fitted)
        judged = [
            one for role in ("quantity", "category") for one in table.features if one.role == role
        ]
        has_contexts = self.cells.has_contexts(
            [isinstance(one, Category) for one in judged], len(groups)
        )
        rows = Rows(table.cases.values, table.case_of_row, surprises.total, groups)
        if not self.ellipsoid:  # rows with contexts are many populations, with no one bulk
            is_quantity = np.array([one.role == "quantity" for one in table.features])
            dimensions = np.flatnonzero(is_quantity[table.layout.features])
            self.ellipsoid = fit_ellipsoid(rows, dimensions, *sample, ~has_contexts)
        joint = strangeness(self.ellipsoid, rows)

        scores = distances / groups.per_row(np.maximum(self.baseline.cuts, 1e-300))
        excess, far = surprises.greatest - self.cells.cut, np.flatnonzero(scores > 1)
        # Where rows have contexts, a far row is strange only if one of its cells nearly is.
        regular = far[has_contexts[groups.ids[far]] & (excess[far] < -_NEAR_SURPRISE)]
        scores[regular] = verdicts.just_under(1.0, scores[regular])
        self._by_cells = (excess > -_NEAR_SURPRISE * groups.per_row(has_contexts)) | (
            not len(table.layout.judged)
        )
        _raise(scores, joint - 1, _NEAR_STRANGENESS, 1 / np.log(10))
        _raise(scores, excess, _NEAR_SURPRISE, _CELL_EXPONENT)
        return scores

    def _add_impossible(self) -> None:
        """They score twice the default cut, and more with their distance from the centre."""
        table, (rows, groups) = self.table, self.table.impossible
        distances = np.abs(
            np.nan_to_num(table.points_of(table.impossible).values[:, table.layout.judged])
        ).max(axis=1, initial=0)
        cuts = np.clip(groups.per_row(self.default_cuts), 1e-3, 1e100)
        ids = np.append(self.members.groups.ids, groups.ids)
        order = order_by_group(ids, len(groups))
        # Rows that share an impossible value are one cluster.
        wrong = table.wrong_cells(table.impossible)
        first = wrong.argmax(axis=0)
        values = np.array([one.numbers[rows] for one in table.features[: len(wrong)]])[
            first, np.arange(len(rows))
        ]
        clusters = (
            table.height
            + number_keys(combine(combine(groups.ids, first), values.view(np.int64)))[0]
        )

        def merged(usable: Any, impossible: Any) -> Any:
            return np.append(usable, np.broadcast_to(impossible, len(rows)))[order]

        self.scores, self.clusters = (
            merged(self.scores, cuts * (2 + distances)),
            merged(self.clusters, clusters),
        )
        self.extras = [merged(extra, np.nan) for extra in self.extras]
        self._by_cells = merged(self._by_cells, self.cells is not None)
        self.members = Members(
            merged(self.members.rows, rows), Groups(self.members.groups.offsets + groups.offsets)
        )


def _fit_cells(table: Table, for_model: bool) -> tuple[CellModel, Surprises | None, Members]:
    """The model; the rows' surprises, if it was fitted on them all; and the sample it chose on."""
    usable, most = table.usable, sample_sizes(table.usable.groups)
    if usable.groups.sizes.max() <= _MOST_FITTED:
        sample = random_sample(table, most)
        return *fit_cells(wrong_cells.cell_table(table, usable)[0], *sample, for_model), sample
    places, groups = random_sample(table, np.full(len(most), _MOST_FITTED))
    first = Members(np.arange(len(places)), groups).where(groups.positions < groups.per_row(most))
    cells = wrong_cells.cell_table(table, Members(usable.rows[places], groups))[0]
    return fit_cells(cells, *first, for_model)[0], None, Members(places[first.rows], first.groups)


def _surprises(table: Table, model: CellModel, members: bool) -> Surprises:
    (rows, groups), found = table.usable, Surprises(*np.empty((2, len(table.usable.rows))))
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        own = slice(start, min(start + _ROWS_AT_A_TIME, len(rows)))
        part = Members(rows[own], Groups(np.clip(groups.offsets, own.start, own.stop) - start))
        cells = wrong_cells.cell_table(table, part)[0]
        found.greatest[own], found.total[own] = model.row_surprises(cells, members)
    return found


def _raise(scores: Floats, excess: Floats, near: float, decades: float) -> None:
    """Raise scores toward 1 as other evidence nears its cut, and past 1 with its `excess`."""
    rows = np.flatnonzero(excess > -near)
    own, excess = scores[rows], excess[rows]
    nearing = np.minimum(own, 1) ** np.maximum(-excess / near, 0)
    scores[rows] = np.maximum(own, nearing * 10 ** (decades * np.clip(excess, 0, 500)))
