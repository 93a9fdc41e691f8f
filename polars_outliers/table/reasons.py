"""Why a row was flagged or not judged, in the user's units."""

from collections.abc import Iterable

import numpy as np

from polars_outliers.limits import MIN_GROUP_ROWS
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.table.features import Feature
from polars_outliers.table.scaling import Scaled

NO_FEATURES = "not judged: every feature is missing"
_MOST_DRIVERS = 3
_DRIVER_SHARE = 0.4  # of the largest gap


def too_few_rows(count: int) -> str:
    rows = "row" if count == 1 else "rows"
    return f"not judged: only {count} {rows} to compare, and {MIN_GROUP_ROWS} are needed"


def infinite_values(features: list[Feature], infinite: Bools) -> list[str]:
    """`infinite` is (row, feature)."""
    return [
        "; ".join(f"{features[place].name} is infinite" for place in np.flatnonzero(row))
        for row in infinite
    ]


def unlike_neighbours(
    features: list[Feature], rows: Ints, group_ids: Ints, own: Floats, usual: Floats, scaled: Scaled
) -> list[str]:
    """Name the features in which each row is furthest from `usual`. Both matrices are scaled."""
    gaps = np.nan_to_num(np.abs(own - usual), nan=-1.0)
    ranked = np.argsort(-gaps, axis=1, kind="stable")[:, :_MOST_DRIVERS]
    sizes = np.take_along_axis(gaps, ranked, axis=1)
    drives = sizes > _DRIVER_SHARE * sizes[:, :1]
    drives[:, 0] = True
    phrases = np.full(ranked.shape, "", dtype=object)
    for place in np.unique(ranked[drives]):
        feature = features[place]
        cases, ranks = np.nonzero(drives & (ranked == place))
        centre, spread = (part[place, group_ids[cases]] for part in (scaled.centre, scaled.spread))
        near = centre + spread * usual[cases, place]
        gap = spread * gaps[cases, place]
        phrases[cases, ranks] = [
            f"{feature.name} {value}, neighbours near {expected}"
            for value, expected in zip(
                feature.show_rows(rows[cases], gap), feature.show(near, gap), strict=True
            )
        ]
    return list(map(_join, phrases.tolist()))


def _join(phrases: Iterable[str]) -> str:
    return "; ".join(filter(None, phrases))
