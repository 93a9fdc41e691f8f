"""From scaled rows to scores, among themselves or against a fitted baseline."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.base import (
    GraphDetector,
    NeighbourDetector,
    RowDetector,
    StreamingDetector,
)
from polars_outliers.detectors.points import Points, Scores, State, lift_exceptions, weighted_median
from polars_outliers.limits import LARGEST_VALUE
from polars_outliers.rows import flags, missing
from polars_outliers.rows.scaling import Scales
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.calls import log
from polars_outliers.runtime.components import components
from polars_outliers.search.approximate import ApproximateIndex
from polars_outliers.search.index import Index

_EXACT_SHARE, _MOST_EXACT, _EXACT_ROUNDS = 0.045, 24_000, 3  # tuned on `benchmarks scale`
_CLUSTER_NEIGHBOURS, _CLUSTER_TIGHTNESS = 20, 0.5  # the default k, and half the way to a normal row


class Baseline(NamedTuple):
    """What a fit learned, in scaled units."""

    state: State
    cuts: Floats  # per group: the default ones
    kept: Points | None = None  # for a neighbour detector
    kept_scores: Floats | None = None

    def references(self) -> tuple[Points, Bools]:
        """The kept points, and which to skip: the flagged ones, if their group has any others."""
        kept = self.kept
        assert kept is not None
        assert self.kept_scores is not None
        strange = self.kept_scores > kept.groups.per_row(self.cuts)
        strange &= kept.groups.per_row(kept.groups.sum(~strange) > 0)
        return kept, strange[kept.index.order]


def learn(detector: RowDetector, cases: Points, for_model: bool) -> tuple[Baseline, Scores]:
    """Score the cases, which are the distinct rows with their gaps, among themselves."""
    points, point_of_case = missing.complete(cases, detector.seed)
    result = detector.score(points)
    if isinstance(detector, GraphDetector) and isinstance(points.index, ApproximateIndex):
        result = _with_exact_top(detector, points, points.index, result)
    if for_model and isinstance(detector, StreamingDetector):
        if not detector.scores_members_as_new:  # the cut must suit new rows' scores
            result = detector.score_new(result.state, points)
    elif isinstance(detector, StreamingDetector):
        lift_exceptions(result.values, points)
    baseline = Baseline(
        result.state, flags.automatic_cuts(result.values, points, detector.lightest_tail)
    )
    scores, *extras = (part[point_of_case] for part in (result.values, *result.extras))
    incomplete = np.zeros(len(scores), bool) if points is cases else missing.has_gaps(cases.values)
    if isinstance(detector, StreamingDetector):
        if len(rows := np.flatnonzero(incomplete)):
            scores[rows] = detector.score_new(result.state, cases.take(rows)).values
    else:
        kept, kept_scores = points, result.values
        if result.kept is not None:
            kept, kept_scores = points.take(result.kept), kept_scores[result.kept]
        baseline = baseline._replace(kept=kept, kept_scores=kept_scores)
        if len(rows := np.flatnonzero(incomplete & (scores > cases.groups.per_row(baseline.cuts)))):
            filled = points.values[np.asarray(point_of_case)[rows]]
            scores[rows] = missing.own_scores(
                cases.take(rows), filled, scores[rows], kept_scores, *baseline.references()
            )
    clusters = None if result.clusters is None else result.clusters[point_of_case]
    return baseline, Scores(scores, result.state, tuple(extras), clusters=clusters)


def _with_exact_top(
    detector: GraphDetector, points: Points, index: ApproximateIndex, result: Scores
) -> Scores:
    """A missed neighbour makes a row look stranger, so the strangest get their true neighbours."""
    if detector.search == "auto":
        log.warning(
            f"{detector.name}: exact search of {len(index.points):,} distinct rows would be slow, "
            'so it was approximate. search="exact" or "approximate" makes the choice yours.'
        )
    count = min(int(_EXACT_SHARE * len(index.points)), _MOST_EXACT) // _EXACT_ROUNDS
    typical = points.groups.per_row(weighted_median(result.values, points.copies, points.groups))
    for _ in range(_EXACT_ROUNDS):
        strangeness = np.where(index.is_exact, 0, (result.values / (typical + 1e-300))[index.order])
        index.make_exact(np.sort(np.argsort(-strangeness, kind="stable")[:count]))
        result = detector.score(points)
    return result


def apply(detector: RowDetector, baseline: Baseline, cases: Points) -> Scores:
    """Score new cases, each on its own."""
    if isinstance(detector, StreamingDetector):
        return detector.score_new(baseline.state, cases)
    assert isinstance(detector, NeighbourDetector)
    (kept, skip), values = baseline.references(), cases.values.copy()
    if len(rows := np.flatnonzero(missing.has_gaps(values))):
        donors = kept.index.query(values[rows], cases.groups.subset(rows), 1, skip).points[:, 0]
        values[rows] = np.where(np.isnan(values[rows]), kept.index.points[donors], values[rows])
    filled = replace(cases, values=values)
    scores, clusters = detector.score_new(baseline.state, kept, filled), None
    if detector.finds_clusters:
        clusters = np.arange(len(scores))
        if len(rows := np.flatnonzero(scores > cases.groups.per_row(baseline.cuts))):
            clusters[rows] = _cluster(filled.take(rows), kept.index, skip)
    return Scores(scores, baseline.state, clusters=clusters)


def _cluster(flagged: Points, normal: Index, skip: Bools) -> Ints:
    """Join flagged points that are much nearer to each other than to any normal point."""
    index = flagged.index
    apart = normal.query(index.points, flagged.groups, 1, skip).distances
    near = index.neighbours(_CLUSTER_NEIGHBOURS)
    sources, places = np.nonzero(near.distances < _CLUSTER_TIGHTNESS * apart)
    return index.in_input_order(
        components(sources.astype(np.int32), near.points[sources, places], len(apart))
    )


def excuse_rare_values(
    detector: RowDetector, baseline: Baseline, cases: Points, scores: Floats, scales: Scales
) -> Floats:
    """A row over the cut stays there only if it is strange without its rare but regular values."""
    if not scales.regular.any():
        return scores
    cuts = cases.groups.per_row(baseline.cuts)
    if not len(rows := np.flatnonzero(scores > cuts)):
        return scores
    strange = cases.take(rows)
    sizes, reach = np.abs(strange.values), scales.regular.T[strange.groups.ids]
    rare = (sizes > 0) & (sizes <= reach)
    rare[:, np.append(cases.layout.context, cases.layout.codes)] = False
    are_levels = reach == LARGEST_VALUE  # they go together, since each follows from the others
    are_levels[:, np.append(cases.layout.context, cases.layout.codes)] = False
    rare |= are_levels & (rare & are_levels).any(axis=1, keepdims=True)
    if not len(some := np.flatnonzero(rare.any(axis=1))):
        return scores
    rest = replace(strange, values=np.where(rare, np.nan, strange.values)).take(some)
    rows, again = rows[some], np.zeros(len(some))
    if len(left := np.flatnonzero(~np.isnan(rest.values[:, cases.layout.judged]).all(axis=1))):
        again[left] = apply(detector, baseline, rest.take(left)).values
    scores = scores.copy()
    scores[rows] = np.where(again > cuts[rows], scores[rows], just_under(cuts[rows], scores[rows]))
    return scores


def just_under(cuts: Floats | float, scores: Floats) -> Floats:
    """New scores for excused rows, which keep their order."""
    return cuts * (1 - 0.01 * cuts / scores)
