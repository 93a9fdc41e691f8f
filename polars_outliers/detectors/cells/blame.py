"""Which cell of a strange row is the wrong one: that whose repair best explains the others."""

from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.cells.combinations import expected_categories
from polars_outliers.detectors.cells.marginals import LOG, RAW
from polars_outliers.detectors.cells.model import CellModel, each_column
from polars_outliers.detectors.cells.repairs import repairs
from polars_outliers.detectors.cells.table import NO_KEY, CellTable
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import owners

_SUSPECTS, _ROUNDS = 6, 3
_LEAST_SUSPICION = 2.0  # surprise
_MOST_COUNTED = 10.0  # of one cell's surprise, so that one exact relation does not decide alone
_CATEGORY_HEAD_START = 1.0  # a wrong number seldom fits another category exactly
_MOST_HEAD_START, _SWAP_PRICE = 3.0, 1.0
_MOST_GIVEN = 3
_CELLS_AT_A_TIME = 500_000  # each has several trials, which together take about 200 MB


class Blamed(NamedTuple):
    """Per wrong cell."""

    rows: Ints
    columns: Ints
    expected: Floats  # NaN if there is no telling
    repaired: Floats  # by a sign, a power of ten or a swap; otherwise NaN
    swapped_with: Ints  # or -1
    relations: Ints  # which of a quantity's set the expectation


class _Look(NamedTuple):
    """(column, row), in decades."""

    surprises: Floats  # in its context
    rarities: Floats  # on its own

    @property
    def strangeness(self) -> Floats:
        return np.minimum(self.surprises, _MOST_COUNTED) + self.rarities


def blame(model: CellModel, table: CellTable, members: bool, known: Bools) -> tuple[Blamed, Bools]:
    """At least one cell of each row. `known` is (column, row): cells that are wrong for certain.

    Also the tangled rows: those with a wild quantity and another wrong one, which spoil each
    other's expectations.
    """
    count, found = len(table.quantities), []
    tangled, guessed = known[:count].sum(axis=0) > 1, np.zeros(known.shape[1], bool)
    for rows in np.array_split(np.arange(len(tangled)), 1 + known.size // _CELLS_AT_A_TIME):
        own, certain = table.take(rows, table.groups.subset(rows)), known[:, rows]
        done = np.zeros(certain.shape, bool)
        for turn in range(max(_ROUNDS, int(certain.sum(axis=0).max(initial=0)))):
            look = _look(model, own, members)
            strange = (look.surprises > model.cut) & ~done
            tangled[rows] |= guessed[rows] & strange[:count].any(axis=0)
            left = np.flatnonzero(((strange | certain).any(axis=0) & ~tangled[rows]) | (turn == 0))
            if not len(left):
                break
            own, rows = own.take(left, own.groups.subset(left)), rows[left]
            look, certain, done = (
                _Look(*(part[:, left] for part in look)),
                certain[:, left],
                done[:, left],
            )
            for part in _blame_once(model, own, members, look, certain, done):
                cells, is_guess = (part.columns, part.rows), np.isnan(part.repaired)
                found.append(part._replace(rows=rows[part.rows]))
                guessed[rows[part.rows]] |= is_guess & (look.rarities[cells] >= _MOST_COUNTED)
                certain[cells], done[cells] = False, True
                _put(own, *cells, np.where(is_guess, part.expected, part.repaired))
    return Blamed(*map(np.concatenate, zip(*found, strict=True))), tangled


def _blame_once(
    model: CellModel, table: CellTable, members: bool, look: _Look, known: Bools, done: Bools
) -> list[Blamed]:
    every, count = np.arange(known.shape[1]), len(table.quantities)
    values = np.array(table.columns[: table.judged])
    suspicion = np.where(known, 1e9, look.surprises) - 1e10 * (done | np.isnan(values))
    eligible = (suspicion > _LEAST_SUSPICION) & (known | ~known.any(axis=0))
    priority = eligible * (2 + look.strangeness) + np.minimum(suspicion, 100) / 100
    suspects = np.argsort(-priority, axis=0, kind="stable")[:_SUSPECTS]
    tried = eligible[suspects, every]
    wanted = np.union1d(suspects[0], suspects[tried])
    expected, repaired, head_start, relations = _expectations(model, table, members, known, wanted)

    # A trial repairs one suspect, or exchanges the first two.
    first, second = suspects[0], suspects[min(1, len(suspects) - 1)]
    may_swap = (np.maximum(first, second) < count) & (first != second) & eligible[second, every]
    rows, ranks = np.nonzero(np.vstack((tried, may_swap)).T & (tried.sum(axis=0) > 1)[:, None])
    costs, is_swap = np.full((len(suspects) + 1, len(every)), np.inf), ranks == len(suspects)
    if len(rows):
        trial, places = table.take(rows, table.groups.subset(rows)), np.arange(len(rows))
        cells, swaps = (suspects[ranks * ~is_swap, rows], rows), rows[is_swap]
        mended = np.where(np.isnan(repaired[cells]), expected[cells], repaired[cells])
        _put(trial, cells[0], places, np.where(is_swap, values[second[rows], rows], mended))
        _put(trial, second[swaps], places[is_swap], values[first[swaps], swaps])
        after = _look(model, trial, members)
        misfit = np.maximum(*(after.surprises[one[rows], places] for one in (first, second)))
        swap_price = np.where(misfit > _LEAST_SUSPICION, np.inf, _SWAP_PRICE)
        costs[ranks, rows] = after.strangeness.sum(axis=0) + np.where(
            is_swap, swap_price, -head_start[cells]
        )
    best = costs.argmin(axis=0)
    swaps, alone = np.flatnonzero(best == len(suspects)), np.flatnonzero(best < len(suspects))
    cells = suspects[best[alone], alone], alone
    parts = [
        Blamed(
            alone,
            cells[0],
            expected[cells],
            repaired[cells],
            np.full(len(alone), -1),
            relations[cells],
        )
    ]
    for own, other in ((first[swaps], second[swaps]), (second[swaps], first[swaps])):
        parts.append(Blamed(swaps, own, values[other, swaps], values[other, swaps], other, 0 * own))
    return parts


def _expectations(
    model: CellModel, table: CellTable, members: bool, known: Bools, columns: Ints
) -> tuple[Floats, Floats, Floats, Ints]:
    """(column, row): each cell's expected value, its repair, that one's evidence, and its relation.

    A quantity's first relation is the sharper, so the second speaks only where it alone objects.
    """
    relations = np.zeros(known.shape, np.int64)
    expected, repaired = np.full((2, *known.shape), np.nan)
    head_start, count = np.full(known.shape, _CATEGORY_HEAD_START), len(table.quantities)
    trusted = [
        np.where(bad, np.nan, own) for own, bad in zip(table.quantities, known, strict=False)
    ]
    standard = model.standard(table._replace(quantities=trusted))
    for column in columns.tolist():
        own = np.ones(known.shape[1], bool)
        for place, relation in enumerate(model.relations[column] if column < count else ()):
            rows = relation.residuals(table, standard, relation.predict(table, standard, members))
            objects = relation.surprises(table, rows, model.cut) > _LEAST_SUSPICION
            taken, own = own & (objects | (place == 0)), ~objects
            usual, factors, chance = repairs(table.groups.offsets, *relation.fit[:2], *rows[:3])[
                :, taken
            ]
            expected[column, taken], relations[column, taken] = usual, place
            head_start[column, taken] = np.minimum(-np.log10(chance), _MOST_HEAD_START)
            repaired[column, taken] = np.where(factors != 1, rows[0][taken] * factors, np.nan)
        for one in model.combinations[column - count][::-1] if column >= count else []:
            modes = expected_categories(one, table)
            usable = ~np.isnan(modes) & (modes != table.columns[column])
            expected[column] = np.where(usable, modes, expected[column])
    return expected, repaired, head_start, relations


def _look(model: CellModel, table: CellTable, members: bool) -> _Look:
    standard, ids = model.standard(table, both_forms=True), owners(table.groups)
    surprises = each_column(
        lambda column: model.surprise(table, standard, column, members),
        table.judged,
        standard.shape[2],
    )
    look = _Look(np.array(surprises), np.zeros((table.judged, standard.shape[2])))
    if model.marginals:
        natural, has_zeros = (
            np.array([one[name][ids] for one in model.marginals])
            for name in ("natural", "has_zeros")
        )
        # A normal density, whose usual range is 4.65 standard deviations wide.
        z = 4.65 * np.where(natural, standard[:, LOG], standard[:, RAW])
        z[np.isnan(z) | (has_zeros & (np.array(table.quantities) == 0))] = 0.0
        look.rarities[: len(z)] = np.minimum(z * z / 2 / np.log(10), _MOST_COUNTED)
    return look


def _put(table: CellTable, columns: Ints, rows: Ints, values: Floats) -> None:
    for column in np.unique(columns).tolist():
        own = (columns == column) & ~np.isnan(values)
        table.columns[column][rows[own]] = values[own]


def context_of(model: CellModel, column: int, relation: int, group: int) -> list[int]:
    """The keys that set a cell's expectation. A predictor is the key of its column."""
    if column >= len(model.relations):
        models = model.combinations[column - len(model.relations)]
        keys = [one.key[group] for one in models if not one.only_suspects[group]]
        keys = keys or [one.key[group] for one in models]
    else:
        _, _, line, effects, _ = model.relations[column][relation]
        weights = np.abs(line.coefficients[group])
        keys = [key for effect in effects for key in effect.keys[::-1, group]]
        predictors = line.predictors[group][
            np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        ]
        keys = [*keys[:2], *predictors, *keys[2:]]
    return [int(key) for key in dict.fromkeys(keys) if key != NO_KEY][:_MOST_GIVEN]
