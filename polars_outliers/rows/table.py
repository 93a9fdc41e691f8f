"""From a table to the points that a detector scores, and from their scores back to its rows."""

import numpy as np
import polars as pl

from polars_outliers.columns import keys as grouping
from polars_outliers.columns.results import UNKNOWN_GROUP
from polars_outliers.columns.types import check_unscaled_values
from polars_outliers.detectors.base import RowDetector, StreamingDetector
from polars_outliers.detectors.points import Layout, Points, Scores
from polars_outliers.rows import reasons, verdicts
from polars_outliers.rows.features import Feature
from polars_outliers.rows.fitted import FittedRows
from polars_outliers.rows.results import Results
from polars_outliers.rows.scaling import apply_scales, measure_scales
from polars_outliers.rows.selection import Selection
from polars_outliers.runtime.arrays import Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search.distinct import collapse

_VALUES_PER_TASK = 100_000  # about a millisecond of work
# Beside the square of a larger value, float64 keeps under ten digits of an ordinary one.
_SUMS_IN_ANY_ORDER = 1e3


class Table:
    """A table's usable rows, grouped, scaled and collapsed into distinct cases."""

    def __init__(
        self,
        frame: pl.DataFrame,
        detector: RowDetector,
        selection: Selection,
        fitted: FittedRows | None = None,
    ) -> None:
        self._detector = detector
        columns = [frame.get_column(name) for name in selection.measured]
        if detector.scale == "none":
            check_unscaled_values(columns)
        self.features = [
            Feature(
                column,
                column.name in selection.categorical,
                fitted.codings[place] if fitted else None,
            )
            for place, column in enumerate(columns)
        ]
        self._dimensions = [part for feature in self.features for part in feature.dimensions]
        self._layout = _lay_out(self.features, selection)
        self.results = Results(frame.height, detector)
        keys = grouping.key_table(frame, selection.keys)
        if fitted and keys.width:
            ids = grouping.find_groups(keys, fitted.keys, selection.keys)
            self.rows, self._groups = grouping.rows_of_groups(ids, len(fitted.keys))
            self.results.explain(np.flatnonzero(ids < 0), [UNKNOWN_GROUP], 0)
        else:
            self.rows, self._groups, self.keys = grouping.group_rows(keys, frame.height)
        self._set_aside_unusable(frame.height)
        if not fitted:
            self._set_aside_small_groups()
        if len(self.rows):
            self._collapse(fitted)

    def _set_aside_unusable(self, height: int) -> None:
        infinite, empty, results = np.zeros(height, bool), np.ones(height, bool), self.results
        for feature in self.features:
            infinite |= np.isinf(feature.numbers)
        for dimension in self._layout.judged:
            empty &= np.isnan(self._dimensions[dimension])
        results.explain(np.flatnonzero(empty), [reasons.NO_FEATURES], 0)
        if len(unbounded := np.flatnonzero(infinite)):
            where = np.column_stack(
                [np.isinf(feature.numbers[unbounded]) for feature in self.features]
            )
            patterns, pattern = np.unique(where, axis=0, return_inverse=True)
            results.explain(unbounded, reasons.infinite_values(self.features, patterns), pattern)
            results.scores[unbounded], results.clusters[unbounded] = np.inf, height + unbounded
        if not (usable := ~(infinite | empty)[self.rows]).all():
            self.rows, self._groups = self.rows[usable], self._groups.where(usable)

    def _set_aside_small_groups(self) -> None:
        groups, fewest = self._groups, self._detector.fewest_rows
        if not (large := groups.sizes >= fewest).all():
            judged = groups.per_row(large)
            too_few = [reasons.too_few_rows(count, fewest) for count in range(fewest)]
            self.results.explain(self.rows[~judged], too_few, groups.per_row(groups.sizes)[~judged])
            self.rows, self._groups = self.rows[judged], Groups.of_sizes(groups.sizes[large])
            self.keys = self.keys.filter(large) if len(self.keys) else self.keys

    def _collapse(self, fitted: FittedRows | None) -> None:
        numbers = np.empty((len(self._dimensions), len(self.rows)))

        def gather(start: int, stop: int) -> None:
            for place in range(start, stop):
                self._dimensions[place].take(self.rows, out=numbers[place], mode="clip")

        run_ranges(gather, len(numbers), 1 + _VALUES_PER_TASK // len(self.rows))
        method, layout = self._detector.scale, self._layout
        self.scales = (
            fitted.scales if fitted else measure_scales(numbers, self._groups, method, layout.codes)
        )
        scaled, largest = apply_scales(numbers, self._groups, self.scales, method)
        # The order of the points settles ties between neighbours, and the rounding of sums.
        any_order = isinstance(self._detector, StreamingDetector) and largest < _SUMS_IN_ANY_ORDER
        distinct = collapse(scaled, self._groups, any_order)
        self._case_of_row: Ints = distinct.point_of_row
        self.cases = Points(
            *distinct[:3], self._detector.distance, self._detector.search_mode, layout
        )

    def report(self, baseline: verdicts.Baseline, result: Scores) -> None:
        results, case_of_row = self.results, self._case_of_row
        results.cuts = baseline.cuts[self.cases.groups.sizes > 0]
        for column, values in zip(
            (results.scores, *results.extras), (result.values, *result.extras), strict=True
        ):
            column[self.rows] = values[case_of_row]
        flagged = np.flatnonzero(result.values > self.cases.groups.per_row(baseline.cuts))
        if not len(flagged):
            return
        place = np.full(len(result.values), -1)
        place[flagged] = np.arange(len(flagged))
        place = place[case_of_row]
        rows, place = self.rows[place >= 0], place[place >= 0]
        a_row = np.empty(len(flagged), np.int64)
        a_row[place] = rows

        strange = self.cases.take(flagged)
        usual = verdicts.usual_values(self._detector, baseline, strange)
        wording = "neighbours near" if baseline.kept else "expected about"
        results.explain(
            rows,
            reasons.unlike_usual(self.features, a_row, strange, usual, self.scales, wording),
            place,
        )
        results.clusters[rows] = (flagged if result.clusters is None else result.clusters[flagged])[
            place
        ]


def _lay_out(features: list[Feature], selection: Selection) -> Layout:
    owners = np.repeat(np.arange(len(features)), [len(one.dimensions) for one in features])
    uses = (set(selection.features), set(selection.context), set(selection.categorical))
    return Layout(
        owners, *(np.flatnonzero([features[at].name in use for at in owners]) for use in uses)
    )
