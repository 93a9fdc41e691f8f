"""Which features of a strange row are wrong, and what rows that are alike in the others hold."""

from dataclasses import replace

import numpy as np

from polars_outliers.detectors.base import RowDetector, StreamingDetector
from polars_outliers.detectors.points import Layout, Points, along_a_line, draw, evenly
from polars_outliers.rows.missing import middle_values
from polars_outliers.rows.verdicts import Baseline
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.search.index import Index

_SAMPLE_ROWS = 16_384  # of each group's normal rows: one in a thousand is then among them 16 times
_LIKE_ROWS = 9  # their median is within about 0.4 standard deviations
_TIE_BREAK = 1e-3  # in scaled units: far above rounding, and far below a real difference
_SUSPECTS, _MOST_BLAMED = 4, 3
_BLAMED_SHARE, _BLAMED_GAP = 0.4, 2.0  # of the largest gap; and in scaled units
_NEAR = 0.1  # in scaled units: rows nearer than this are all as alike


def wrong_features(
    detector: RowDetector, baseline: Baseline, cases: Points, known: Bools
) -> tuple[Ints, Floats]:
    """Per case: up to three features, worst first and then -1; and its expected values.

    `known` is (case, feature): values that are wrong for certain, and then the only ones blamed.
    """
    layout = cases.layout

    def without(features: Bools) -> Points:
        hidden = np.zeros(cases.values.shape, bool)
        hidden[:, layout.judged] = features[:, layout.features[layout.judged]]
        return replace(cases, values=np.where(hidden, np.nan, cases.values))

    def gaps(usual: Floats) -> Floats:
        return _feature_gaps(cases.values, usual, layout, known.shape[1])

    def blamed(sizes: Floats) -> Bools:
        largest = sizes.max(axis=1, keepdims=True)
        found = (sizes == largest) | (sizes > np.maximum(_BLAMED_SHARE * largest, _BLAMED_GAP))
        return np.where(known.any(axis=1, keepdims=True), known, found)

    if isinstance(detector, StreamingDetector):
        usual = detector.expect(baseline.state, without(known))
        wrong = blamed(gaps(usual))
    else:
        like = _LikeRows(baseline, detector.seed)
        usual, every = like(without(known))[0], np.arange(len(known))
        best, open_cases = np.full(len(known), -np.inf), ~known.any(axis=1)
        suspects = np.argsort(-gaps(usual), axis=1, kind="stable").T[: _SUSPECTS * open_cases.any()]
        for suspect in suspects:
            own, distance = like(without(suspect[:, None] == np.arange(known.shape[1])))
            evidence = gaps(own)[every, suspect] / (distance + _NEAR)
            better = open_cases & (evidence > best)
            best[better], usual[better] = evidence[better], own[better]
        wrong = blamed(gaps(usual))
        if len(several := np.flatnonzero(open_cases & (wrong.sum(axis=1) > 1))):
            usual[several] = like(without(wrong).take(several))[0]
    ranked = np.argsort(-np.where(wrong, 2 + gaps(usual), 0), axis=1, kind="stable")[
        :, :_MOST_BLAMED
    ]
    return np.where(np.take_along_axis(wrong, ranked, axis=1), ranked, -1), usual


def _feature_gaps(values: Floats, usual: Floats, layout: Layout, count: int) -> Floats:
    """(case, feature), or -1 if it is missing. A feature is as far as its furthest dimension."""
    gaps = np.full((len(values), count), -1.0)
    if len(layout.judged):
        features, first = np.unique(layout.features[layout.judged], return_index=True)
        apart = np.nan_to_num(np.abs(values - usual)[:, layout.judged], nan=-1.0)
        gaps[:, features] = np.maximum.reduceat(apart, first, axis=1)
    return gaps


class _LikeRows:
    """A sample of normal rows. An extra coordinate picks at random among those that tie."""

    def __init__(self, baseline: Baseline, seed: int) -> None:
        kept, skip = baseline.references()
        rows = kept.copies * ~kept.index.in_input_order(skip)
        sizes = np.minimum(kept.groups.sum(rows), _SAMPLE_ROWS).astype(np.int64)
        line = along_a_line(kept.values, kept.groups, seed)
        drawn, groups = (
            draw(line, kept.groups, rows.astype(float), sizes, evenly(sizes)),
            Groups.of_sizes(sizes),
        )
        tie_break = _TIE_BREAK * (groups.positions * 0.618034 % 1)
        self._index = Index(np.column_stack((kept.values[drawn], tie_break)), groups)

    def __call__(self, cases: Points) -> tuple[Floats, Floats]:
        """The medians of the rows most like each case, and how far off the nearest is."""
        queries = np.column_stack((cases.values, np.zeros(len(cases.values))))
        near = self._index.query(queries, cases.groups, _LIKE_ROWS)
        return middle_values(self._index.points, near.points)[:, :-1], near.distances[:, 0]
