"""One model for each column given the rest, and the surprise of every cell under them."""

import threading
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from polars_outliers.detectors.cells import combinations, quantities, spreads
from polars_outliers.detectors.cells.combinations import Combination
from polars_outliers.detectors.cells.marginals import standardise
from polars_outliers.detectors.cells.quantities import KeyEffect, Line, Prediction
from polars_outliers.detectors.cells.sample import Sample
from polars_outliers.detectors.cells.table import NO_KEY, CellTable
from polars_outliers.runtime.arrays import Bools, Floats, Ints, Records, read_only
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel
from polars_outliers.runtime.threads import run_ranges

T = TypeVar("T")
_FALSE_ALARMS = 6e-4  # per row, if the tails were as heavy as they are fitted
_FEWEST_COLUMNS = 5
_MOST_IN_TOTAL = 1.3  # a cell past its 95th percentile adds no more, so it takes several
_LEAST_ODDS = 0.4  # log10, for a category to be an error
_CELLS_PER_TASK = 10_000  # about a millisecond of work
# Per row: its value, its mean, its spread, and its residual in 95th percentiles.
Residuals = tuple[Floats, Floats, Floats, Floats]


class Surprises(NamedTuple):
    """Per row, over its cells."""

    greatest: Floats
    total: Floats


class Relation(NamedTuple):
    """One way to predict a quantity."""

    column: int
    marginals: Records  # per group, like the spreads
    line: Line
    effects: list[KeyEffect]
    spreads: Records

    def predict(self, table: CellTable, standard: Floats, members: bool) -> Prediction:
        """`members` are the rows that were fitted."""
        prediction = quantities.predict_line(self.line, standard, table.groups)
        for effect in self.effects:
            prediction = quantities.add_effect(prediction, effect, table, members)
        return prediction

    def residuals(self, table: CellTable, standard: Floats, prediction: Prediction) -> Residuals:
        values, own = read_only(table.quantities[self.column]), standard[self.column]
        found = spreads.residuals(table.groups.offsets, *self.fit, values, own, *prediction[:3])
        return values, prediction.mean, *found

    def surprises(self, table: CellTable, residuals: Residuals, cut: float) -> Floats:
        return spreads.surprises(table.groups.offsets, *self.fit, cut, *residuals)

    @property
    def fit(self) -> tuple[Records, Ints, Records]:
        return self.marginals, self.line.form, self.spreads


class CellModel(NamedTuple):
    relations: list[list[Relation]]  # per quantity
    combinations: list[list[Combination]]  # per category
    cut: float  # the surprise past which a cell is wrong

    @property
    def marginals(self) -> list[Records]:
        return [own[0].marginals for own in self.relations]

    def standard(self, table: CellTable, both_forms: bool = False) -> Floats:
        """(column, form, row)."""
        lines = [[one.line for one in own] for own in self.relations]
        return _standard(table, self.marginals, lines, both_forms)

    def surprise(self, table: CellTable, standard: Floats, column: int, members: bool) -> Floats:
        """Of one column's cells, as -log10 of a chance."""
        if column < len(self.relations):
            return _greatest(
                one.surprises(
                    table,
                    one.residuals(table, standard, one.predict(table, standard, members)),
                    self.cut,
                )
                for one in self.relations[column]
            )
        models = self.combinations[column - len(self.relations)]
        return self.of_odds(
            table, (combinations.log_odds(one, table, column, members) for one in models)
        )

    def of_odds(self, table: CellTable, odds: Iterable[Floats]) -> Floats:
        """A category's surprise."""
        return _greatest(
            (np.zeros(len(table.groups.ids)), *(one + (self.cut - _LEAST_ODDS) for one in odds))
        )

    def row_surprises(self, table: CellTable, members: bool) -> Surprises:
        standard = self.standard(table)
        return _by_row(table, lambda column: self.surprise(table, standard, column, members))

    def has_contexts(self, is_population: list[bool], groups: int) -> Bools:
        """Per group: whether a time, or a column of populations, sets a quantity's level."""
        found, counts = np.zeros(groups, bool), np.array([False, *is_population, True])
        for effect in (effect for own in self.relations for one in own for effect in one.effects):
            found |= counts[np.minimum(effect.keys - NO_KEY, len(counts) - 1)].any(axis=0)
        return found


def fit_cells(
    table: CellTable, rows: Ints, groups: Groups, for_new_rows: bool
) -> tuple[CellModel, Surprises]:
    """The model, and its rows' surprises under it. `rows` and `groups` are a random sample."""
    sample, count = Sample(table, rows, groups, for_new_rows), len(table.quantities)
    plans = each_column(lambda at: quantities.choose_lines(sample, at), count, len(sample.rows) * 4)
    standard = _standard(table, sample.marginals, [[line for line, _ in own] for own in plans])
    # More columns give more chances of a false alarm.
    columns = max(sum(bool(one["varies"].any()) for one in sample.marginals), _FEWEST_COLUMNS)
    cut = float(np.log10(columns / _FALSE_ALARMS))
    model = CellModel([[] for _ in plans], [[] for _ in table.categories], cut)

    def fit_relation(column: int, line: Line, key: Ints) -> Floats:
        line, effects, prediction = quantities.fit_context(
            table, sample, column, line, key, standard
        )
        sampled = (
            sample.table.quantities[column],
            prediction.take(sample.rows),
            sample.table.groups,
        )
        marginals = sample.marginals[column]
        relation = Relation(
            column, marginals, line, effects, spreads.fit_spread(marginals, line.form, *sampled)
        )
        if model.relations[column]:  # a second one is only for the groups that have its key
            relation.spreads["by_level"][key == NO_KEY] = np.inf
        relation.spreads["is_keyed"] = effects[0].keys[0] != NO_KEY if effects else False
        residuals = relation.residuals(table, standard, prediction)
        spreads.fit_tails(table.groups, *relation.fit, cut, *residuals)
        model.relations[column].append(relation)
        return relation.surprises(table, residuals, cut)

    def fit_column(column: int) -> Floats:
        if column < count:
            return _greatest(fit_relation(column, *plan) for plan in plans[column])
        fitted = list(combinations.fit_combinations(table, sample, column))
        model.combinations[column - count] = [one for one, _ in fitted]
        return model.of_odds(table, (odds for _, odds in fitted))

    return model, _by_row(table, fit_column)


def _greatest(surprises: Iterable[Floats]) -> Floats:
    return reduce(np.maximum, surprises)


def each_column(function: Callable[[int], T], columns: int, rows: int) -> list[T]:
    """On several threads, if there are rows enough."""

    def run(start: int, stop: int) -> list[T]:
        return list(map(function, range(start, stop)))

    parts = run_ranges(run, columns, 1 + _CELLS_PER_TASK // max(rows, 1))
    return [result for part in parts for result in part]


def _standard(
    table: CellTable, marginals: list[Records], lines: list[list[Line]], both_forms: bool = False
) -> Floats:
    """A form that no line uses is left out, and takes no memory."""
    standard = np.zeros((len(lines), 2, len(table.groups.ids)))
    used = np.full(standard.shape[:2], both_forms)
    for column, line in ((at, line) for at, own in enumerate(lines) for line in own):
        groups, places = np.nonzero(line.coefficients)
        used[column, line.form] = used[line.predictors[groups, places], line.form[groups]] = True

    def fill(column: int) -> None:
        for form in np.flatnonzero(used[column]).tolist():
            values, offsets = read_only(table.quantities[column]), table.groups.offsets
            standardise(values, offsets, marginals[column], form, standard[column, form])

    each_column(fill, len(lines), standard.shape[2])
    return standard


def _by_row(table: CellTable, surprise_of: Callable[[int], Floats]) -> Surprises:
    """Only a column for each thread is held at a time."""
    found, lock = Surprises(*np.zeros((2, len(table.groups.ids)))), threading.Lock()

    def add(column: int) -> None:
        own = surprise_of(column)
        with lock:
            _add(own, *found)

    each_column(add, table.judged, len(found.total))
    return found


@kernel
def _add(surprises: Floats, greatest: Floats, total: Floats) -> None:
    for row in range(len(total)):
        greatest[row] = max(greatest[row], surprises[row])
        # Multiples of a power of two add up alike in any order of the threads.
        total[row] += np.rint(min(surprises[row], _MOST_IN_TOTAL) * 1024) / 1024
