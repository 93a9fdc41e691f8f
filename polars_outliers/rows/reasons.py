"""Why a row was flagged or not judged, in the user's units."""

from itertools import pairwise

import numpy as np

from polars_outliers.columns.roles import is_text
from polars_outliers.rows.features import Category, Feature
from polars_outliers.rows.wrong_cells import Texts, WrongCells
from polars_outliers.runtime.arrays import Ints

NO_FEATURES = "not judged: every feature is missing"
NEW_FEATURE = "not judged: it has a value in a feature that was empty when the model was fitted"
SMALL_GROUP = " (against all groups, since its own is too small)"
OTHER_GROUP = " (against all groups, since the model knows too little of its own)"
_NOTES = {"sign": "wrong sign", "sentinel": "a placeholder", "spelling": "misspelled"}


def too_few_rows(count: int, needed: int) -> str:
    rows = "row" if count == 1 else "rows"
    return f"not judged: only {count} {rows} to compare, and {needed} are needed"


def shown(features: list[Feature], cells: WrongCells) -> tuple[Texts, Texts]:
    """Each cell's value and expected value, with enough digits to tell them apart."""
    values, expected = np.full((2, len(cells.rows)), None)
    for place in np.unique(cells.features).tolist():
        feature, own = features[place], np.flatnonzero(cells.features == place)
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = feature.numbers[cells.rows[own]] - cells.expected[own]
        values[own] = feature.show_rows(cells.rows[own], gaps)
        known = np.isfinite(cells.expected[own]) & ((gaps != 0) | isinstance(feature, Category))
        expected[own[known]] = feature.show(cells.expected[own[known]], gaps[known])
    return values, expected


def explain(features: list[Feature], cells: WrongCells, remark: str = "") -> tuple[Ints, list[str]]:
    """The flagged rows and their reasons, which start with the wrong column's name."""
    phrases, parts = [], (cells.features, cells.causes, cells.powers, cells.partners, cells.given)
    for value, expected, place, cause, power, partner, given in zip(
        *shown(features, cells), *(part.tolist() for part in parts), strict=True
    ):
        feature = features[place]
        if value in ("inf", "-inf") and feature.role == "quantity":
            phrases.append(f"{feature.name} is infinite")
            continue
        if feature.role == "category":
            value, expected = (
                repr(text) if text and is_text(feature.column.dtype) else text
                for text in (value, expected)
            )
            usual = f"expected {expected}" if expected else "which is seldom or never seen"
        else:
            usual = f"expected about {expected}" if expected else "far from the rest"
        note = _NOTES.get(cause)
        if cause == "scale":
            note = f"{10 ** abs(power):,} times too {'large' if power > 0 else 'small'}"
        elif cause == "swap":
            note = f"swapped with {features[partner].name}"
        context, remarked = f" given {given}" if given else "", f" ({note})" if note else ""
        phrases.append(f"{feature.name} {value}, {usual}{context}{remarked}")
    rows, starts = np.unique(cells.rows, return_index=True)
    edges = [*starts.tolist(), len(phrases)]
    return rows, ["; ".join(phrases[a:b]) + remark for a, b in pairwise(edges)]
