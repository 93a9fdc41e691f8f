"""From usable rows to scores, flags and reasons."""

from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.base import RowDetector
from polars_outliers.detectors.points import Points
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.distinct import collapse
from polars_outliers.table import flags, missing, reasons
from polars_outliers.table.features import Feature
from polars_outliers.table.scaling import Scaled

_NEIGHBOURS_SHOWN = 5


class Verdicts(NamedTuple):
    """Per case. A case is a distinct row, gaps included: copies share one verdict."""

    case_of_row: Ints
    scores: Floats
    flagged: Ints  # ascending cases; the fields below have one entry for each
    reasons: list[str]
    clusters: Ints


def reach_verdicts(
    detector: RowDetector, features: list[Feature], rows: Ints, groups: Groups, scaled: Scaled
) -> Verdicts:
    """`rows` says where in the features each row of `scaled` came from."""
    cases = collapse(scaled.values, groups)
    points, point_of_case = missing.complete(cases, detector.seed)
    result = detector.score(points)
    cuts = _cuts(detector, result.values, points)
    scores = result.values[point_of_case]
    flagged = np.flatnonzero(scores > cases.groups.per_row(cuts))
    if not len(flagged):
        return Verdicts(cases.point_of_row, scores, flagged, [], flagged)

    # Flagged rows are compared with normal ones, if their group has any.
    strange = result.values > points.groups.per_row(cuts)
    strange &= points.groups.per_row(points.groups.sum(~strange) > 0)
    skip = strange[points.index.order]
    if len(doubtful := flagged[np.isnan(cases.points[flagged]).any(axis=1)]):
        scores[doubtful] = missing.own_scores(
            cases.points[doubtful],
            cases.groups.subset(doubtful),
            point_of_case[doubtful],
            points,
            result.values,
            skip,
        )
        flagged = np.flatnonzero(scores > cases.groups.per_row(cuts))

    own, flagged_groups = cases.points[flagged], cases.groups.subset(flagged)
    near = points.index.query(own, flagged_groups, _NEIGHBOURS_SHOWN, skip)
    usual = missing.middle_values(points.index.points, near.points)
    a_row = np.empty(len(scores), np.int64)
    a_row[cases.point_of_row] = rows
    why = reasons.unlike_neighbours(
        features, a_row[flagged], flagged_groups.ids, own, usual, scaled
    )
    clusters = flagged if result.clusters is None else result.clusters[point_of_case[flagged]]
    return Verdicts(cases.point_of_row, scores, flagged, why, clusters)


def _cuts(detector: RowDetector, scores: Floats, points: Points) -> Floats:
    if detector.threshold is not None:
        return np.full(len(points.groups), float(detector.threshold))
    if detector.contamination is not None:
        return flags.cuts_for_share(scores, points, float(detector.contamination))
    return flags.automatic_cuts(scores, points)
