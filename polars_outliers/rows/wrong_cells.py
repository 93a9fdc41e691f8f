"""The wrong cells of flagged rows, with their causes."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_outliers.columns.numbers import are_placeholders
from polars_outliers.detectors.cells.blame import blame, context_of
from polars_outliers.detectors.cells.model import CellModel
from polars_outliers.detectors.cells.table import CellTable
from polars_outliers.rows.alike import wrong_features
from polars_outliers.rows.features import Category, Feature
from polars_outliers.rows.table import Members, Table
from polars_outliers.rows.verdicts import Baseline
from polars_outliers.runtime.arrays import Bools, Floats, Ints

Texts = NDArray[np.object_]
_NEAR_A_POWER = 0.1  # decades: within about a quarter of a power of ten
_MOST_GIVEN = 3  # as many as fit on one line


class WrongCells(NamedTuple):
    """Per cell. A row's cells are in order, worst first."""

    rows: Ints
    features: Ints
    expected: Floats  # in the feature's numbers, or NaN
    causes: Texts
    powers: Ints  # for "scale": how many times ten too large
    partners: Ints  # for "swap": the other feature
    given: Texts

    def take(self, places: Any) -> "WrongCells":
        return WrongCells(*(part[places] for part in self))


def joined(parts: list[WrongCells]) -> WrongCells:
    empty = WrongCells(*(np.empty(0, kind) for kind in (int, int, float, object, int, int, object)))
    cells = WrongCells(*map(np.concatenate, zip(empty, *parts, strict=True)))
    return cells.take(np.argsort(cells.rows, kind="stable"))


def cell_table(table: Table, members: Members) -> tuple[CellTable, Ints]:
    """The rows as the cell model reads them, and the feature of each of its columns."""
    roles = ("quantity", "category", "time")
    places = [[at for at, one in enumerate(table.features) if one.role == role] for role in roles]
    quantities, categories, times = (
        [table.features[at].numbers[table.index_of(members)] for at in own] for own in places
    )
    cells = CellTable(quantities, categories, times, members.groups)
    return cells, np.concatenate(places).astype(int)


def by_whole_rows(table: Table, baseline: Baseline, members: Members) -> WrongCells:
    """From the rows that are alike in the other features."""
    known, points, layout = table.wrong_cells(members), table.points_of(members), table.layout
    blamed, usual = wrong_features(table.detector, baseline, points, known.T)
    cases, ranks = np.nonzero(blamed >= 0)
    features, expected = blamed[cases, ranks], np.full(len(cases), np.nan)
    for place in np.unique(features).tolist():
        own = cases[features == place]
        dimensions = layout.judged[layout.features[layout.judged] == place]
        raw = [
            table.scales.restore(at, members.groups.ids[own], usual[own, at]) for at in dimensions
        ]
        if raw:
            is_coded = isinstance(table.features[place], Category)
            expected[features == place] = np.argmax(raw, axis=0) if is_coded else raw[0]
    context = dict.fromkeys(layout.features[np.append(layout.codes, layout.context)].tolist())
    given = _given(
        [(table.features[at], None) for at in context][:_MOST_GIVEN], members.rows[cases]
    )
    values = _values(table, features, members.rows[cases])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        decades = np.log10(np.abs(values / expected))
        is_slip = (np.abs(decades - np.rint(decades)) < _NEAR_A_POWER) & (np.abs(decades) < 10)
        opposite = (np.sign(values) * expected < 0) & (np.abs(decades) < 0.5)
        factors = np.where(
            opposite,
            -1.0,
            np.where(is_slip & (values / expected > 0), 10 ** -np.rint(decades), 1.0),
        )
    return _with_causes(
        table, members, known, cases, features, expected, factors, np.full(len(cases), -1), given
    )


def by_cells(
    table: Table, model: CellModel, members: Members, fitted: bool
) -> tuple[WrongCells, Bools]:
    """From each cell's own model, but for the tangled rows, which it returns.

    `fitted` says that the rows took part in the model.
    """
    (cells, feature_of), known = cell_table(table, members), table.wrong_cells(members)
    blamed, tangled = blame(model, cells, fitted, known[feature_of[: cells.judged]])
    times, late = np.nonzero(known[feature_of[cells.judged :]])
    # A row whose time is impossible is not blamed for anything less than that.
    kept = ~np.isin(blamed.rows, late) | known[feature_of[: cells.judged]][:, blamed.rows].any(
        axis=0
    )
    nothing = np.full(len(late), np.nan)
    of_times = (late, times + cells.judged, nothing, nothing, np.full(len(late), -1), 0 * late)
    cases, columns, expected, repaired, partners, relations = (
        np.append(own[kept], more) for own, more in zip(blamed, of_times, strict=True)
    )
    features, given = feature_of[columns], np.full(len(cases), None)
    contexts: dict[tuple[int, ...], list[int]] = {}
    keys_of = cache(lambda *cell: tuple(context_of(model, *cell)) if cell[0] < cells.judged else ())
    for place, cell in enumerate(
        np.column_stack((columns, relations, members.groups.ids[cases])).tolist()
    ):
        contexts.setdefault(keys_of(*cell), []).append(place)
    for keys, own in contexts.items():
        context = [
            (table.features[feature_of[cells.column_of(key)]], cells.time_key(key)) for key in keys
        ]
        given[own] = _given(context, members.rows[cases[own]])
    with np.errstate(divide="ignore", invalid="ignore"):
        factors = np.nan_to_num(repaired / _values(table, features, members.rows[cases]), nan=1.0)
    partners = np.where(partners >= 0, feature_of[partners], -1)
    found = _with_causes(table, members, known, cases, features, expected, factors, partners, given)
    return found.take(~tangled[cases]), tangled


def infinite_cells(table: Table) -> WrongCells:
    rows = np.flatnonzero(table.infinite)
    places, features = np.nonzero(np.isinf([one.numbers[rows] for one in table.features]).T)
    count = len(places)
    fillers = (
        np.full(count, value) for value in (np.nan, np.array("extreme", object), 0, -1, None)
    )
    return WrongCells(rows[places], features, *fillers)


def _with_causes(
    table: Table,
    members: Members,
    known: Bools,
    cases: Ints,
    features: Ints,
    expected: Floats,
    factors: Floats,
    partners: Ints,
    given: Texts,
) -> WrongCells:
    """`factors` would repair the values, or are 1."""
    rows, ids = members.rows[cases], members.groups.ids[cases]
    values, ends = _values(table, features, rows), table.limits.ends[:, features, ids]
    is_category, signed = (
        np.array(facts)[features]
        for facts in zip(
            *(
                (one.role == "category", one.role == "quantity" and one.has_sign)
                for one in table.features
            ),
            strict=True,
        )
    )
    misspelled = np.zeros(len(rows), bool)
    for place in np.unique(features[is_category]).tolist():
        if isinstance(feature := table.features[place], Category):
            misspelled[features == place] = feature.misspelled(rows[features == place])
    is_placeholder = signed & are_placeholders(values) & (factors != -1)
    wrong_sign = known[features, cases] & (
        ((ends[0] <= 0) & (values < ends[0]))
        | ((ends[1] >= 0) & (values > ends[1]) & (expected < 0))
    )
    has_context = np.array([bool(text) for text in given], bool)
    rules = {
        "spelling": misspelled,
        "combination": is_category & has_context,
        "swap": partners >= 0,
        "sentinel": (values == table.limits.blocks[:, features, ids]).any(axis=0) | is_placeholder,
        "sign": signed
        & (
            (factors == -1)
            | (
                wrong_sign
                & (np.sign(values) * expected < 0)
                & (np.abs(values) / 30 < np.abs(expected))
            )
        ),
        "scale": signed & (factors != 1) & (factors > 0),
        "context": has_context
        & ~known[features, cases]
        & ~_is_remote(table, features, ids, values),
    }
    causes = np.select(list(rules.values()), list(rules), "extreme").astype(object)
    powers = -np.rint(np.log10(np.abs(np.where(causes == "scale", factors, 1)))).astype(np.int64)
    expected = np.where(misspelled, values, expected)
    given[misspelled] = None
    return WrongCells(rows, features, expected, causes, powers, partners, given)


def _is_remote(table: Table, features: Ints, ids: Ints, values: Floats) -> Bools:
    """Whether a value would be strange in any context: past 10 of its column's scales."""
    dimensions = np.minimum(
        np.searchsorted(table.layout.features, features), len(table.layout.features) - 1
    )
    low, high = (
        table.scales.restore(dimensions, ids, np.full(len(ids), side)) for side in (-10.0, 10.0)
    )
    return (values < low) | (values > high)


def _values(table: Table, features: Ints, rows: Ints) -> Floats:
    values = np.empty(len(rows))
    for place in np.unique(features).tolist():
        values[features == place] = table.features[place].numbers[rows[features == place]]
    return values


def _given(context: Sequence[tuple[Feature, str | None]], rows: Ints) -> Texts:
    """Such as "carat=0.51, that day of ts"."""
    parts = [
        [f"{part} of {feature.name}"] * len(rows)
        if part
        else [f"{feature.name}={text}" for text in feature.show_rows(rows, np.ones(len(rows)))]
        for feature, part in context
    ]
    return np.array(
        [", ".join(one) for one in zip(*parts, strict=True)] if parts else [None] * len(rows),
        object,
    )
