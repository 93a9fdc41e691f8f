"""Why a row was flagged or not judged, in the user's units."""

from collections.abc import Iterable

import numpy as np

from polars_outliers.detectors.points import Points
from polars_outliers.rows.features import Feature
from polars_outliers.rows.scaling import Scales
from polars_outliers.runtime.arrays import Bools, Floats, Ints

NO_FEATURES = "not judged: every feature is missing"
_MOST_DRIVERS = 3  # as many as fit on one line
_DRIVER_SHARE = 0.4  # of the largest gap


def too_few_rows(count: int, needed: int) -> str:
    rows = "row" if count == 1 else "rows"
    return f"not judged: only {count} {rows} to compare, and {needed} are needed"


def infinite_values(features: list[Feature], infinite: Bools) -> list[str]:
    """`infinite` is (row, feature)."""
    return [
        "; ".join(f"{features[place].name} is infinite" for place in np.flatnonzero(row))
        for row in infinite
    ]


def unlike_usual(
    features: list[Feature], rows: Ints, cases: Points, usual: Floats, scales: Scales, wording: str
) -> list[str]:
    """Name the features in which each case is furthest from `usual`, and then its context."""
    layout, group_ids = cases.layout, cases.groups.ids
    # A feature with several dimensions is as far off as the furthest of them.
    owners, first = np.unique(layout.features[layout.judged], return_index=True)
    apart = np.nan_to_num(np.abs(cases.values - usual)[:, layout.judged], nan=-1.0)
    gaps = np.maximum.reduceat(apart, first, axis=1)
    ranked = np.argsort(-gaps, axis=1, kind="stable")[:, :_MOST_DRIVERS]
    sizes = np.take_along_axis(gaps, ranked, axis=1)
    drives = sizes > _DRIVER_SHARE * sizes[:, :1]
    drives[:, 0] = True
    phrases = np.full(ranked.shape, "", dtype=object)
    for place in np.unique(ranked[drives]):
        feature, dimension = features[owners[place]], layout.judged[first[place]]
        named, ranks = np.nonzero(drives & (ranked == place))
        centre, spread = (part[dimension, group_ids[named]] for part in scales[:2])
        spread = np.where(spread < np.inf, spread, 0.0)
        near = centre + spread * usual[named, dimension]
        gap = spread * gaps[named, place]
        phrases[named, ranks] = [
            f"{feature.name} {value}, {wording} {expected}"
            for value, expected in zip(
                feature.show_rows(rows[named], gap), feature.show(near, gap), strict=True
            )
        ]
    texts = list(map(_join, phrases.tolist()))
    given_by = layout.features[np.append(layout.codes, layout.context)]
    context = [features[place] for place in dict.fromkeys(given_by)][:_MOST_DRIVERS]
    if not context:
        return texts
    given = [
        [f"{f.name}={text}" for text in f.show_rows(rows, np.ones(len(rows)))] for f in context
    ]
    return [f"{text} given {', '.join(parts)}" for text, *parts in zip(texts, *given, strict=True)]


def _join(phrases: Iterable[str]) -> str:
    return "; ".join(filter(None, phrases))
