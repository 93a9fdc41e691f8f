"""Run a row detector on a table, or fit one and score other tables. Every surface ends up here."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns import keys as grouping
from polars_outliers.columns.names import Schema, Selection, by_name, select_columns
from polars_outliers.columns.types import check_types, check_unscaled_values
from polars_outliers.detectors.base import RowDetector, StreamingDetector
from polars_outliers.detectors.points import Points, Scores
from polars_outliers.errors import TooLittleDataError
from polars_outliers.rows import reasons, verdicts
from polars_outliers.rows.features import Coding, Feature
from polars_outliers.rows.results import Results
from polars_outliers.rows.scaling import Scales, apply_scales, measure_scales
from polars_outliers.runtime.arrays import Ints
from polars_outliers.runtime.calls import calling
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.threads import run_ranges
from polars_outliers.search.distinct import collapse

_VALUES_PER_TASK = 100_000
# Beside the square of a larger value, float64 keeps under ten digits of an ordinary one.
_SUMS_IN_ANY_ORDER = 1e3


class Fitted(NamedTuple):
    """All that is needed to score new rows."""

    detector: RowDetector
    selection: Selection
    codings: list[Coding]
    keys: pl.DataFrame  # a row per group
    scales: Scales
    baseline: verdicts.Baseline


def plan(schema: Schema, detector: RowDetector) -> Selection:
    """Choose and check the columns, without reading a row."""
    selection = select_columns(schema, detector)
    check_types(schema, selection)
    return selection


def read(frame: pl.DataFrame | pl.LazyFrame, selection: Selection) -> pl.DataFrame:
    return frame.lazy().select(map(by_name, selection.measured + selection.keys)).collect()


def judge(frame: pl.DataFrame, detector: RowDetector, selection: Selection) -> Results:
    with _calling(frame, detector):
        table = _Table(frame, detector, selection)
        if len(table.rows):
            table.report(*verdicts.learn(detector, table.cases, for_model=False))
    return table.results


def fit(frame: pl.DataFrame, detector: RowDetector, selection: Selection) -> Fitted:
    table = _Table(frame, detector, selection)
    if not len(table.rows):
        raise TooLittleDataError(
            f"There is nothing to fit: of {frame.height:,} rows, no group has "
            f"{detector.fewest_rows} with a finite feature."
        )
    with _calling(frame, detector):
        baseline = verdicts.learn(detector, table.cases, for_model=True)[0]
    # Selectors and defaults are settled here, so that scoring reads the same columns.
    named = {
        "features": selection.features,
        "group_by": selection.keys,
        "given": selection.context + selection.categorical,
        "categorical": selection.categorical,
    }
    detector = replace(detector, **{option: named[option] for option in detector.column_options})  # type: ignore[arg-type]
    codings = [feature.coding for feature in table.features]
    return Fitted(
        detector, selection, codings, grouping.portable(table.keys), table.scales, baseline
    )


def score(frame: pl.DataFrame, fitted: Fitted) -> Results:
    detector, baseline = fitted.detector, fitted.baseline
    with _calling(frame, detector):
        table = _Table(frame, detector, fitted.selection, fitted)
        if len(table.rows):
            table.report(baseline, verdicts.apply(detector, baseline, table.cases))
    return table.results


def advance(frame: pl.DataFrame, fitted: Fitted) -> Fitted:
    """Learn from the rows that the model does not flag."""
    detector, baseline = fitted.detector, fitted.baseline
    assert isinstance(detector, StreamingDetector)
    table = _Table(frame, detector, fitted.selection, fitted)
    if not len(table.rows):
        return fitted
    scores = verdicts.apply(detector, baseline, table.cases).values
    normal = table.cases.take(np.flatnonzero(scores <= table.cases.groups.per_row(baseline.cuts)))
    return fitted._replace(baseline=baseline._replace(state=detector.learn(baseline.state, normal)))


def _calling(frame: pl.DataFrame, detector: RowDetector) -> AbstractContextManager[None]:
    return calling(f"{detector.name} on {frame.height:,} rows")


class _Table:
    """A table's usable rows, grouped, scaled and collapsed into distinct cases."""

    def __init__(
        self,
        frame: pl.DataFrame,
        detector: RowDetector,
        selection: Selection,
        fitted: Fitted | None = None,
    ) -> None:
        self._detector, self._judged = detector, len(selection.features)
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
        self.results = Results(frame.height, detector)
        keys = grouping.key_table(frame, selection.keys)
        if fitted and keys.width:
            ids = grouping.find_groups(keys, fitted.keys, selection.keys)
            self.rows, self._groups = grouping.rows_of_groups(ids, len(fitted.keys))
            self.results.explain(np.flatnonzero(ids < 0), [reasons.UNKNOWN_GROUP], 0)
        else:
            self.rows, self._groups, self.keys = grouping.group_rows(keys, frame.height)
        self._set_aside_unusable(frame.height)
        if not fitted:
            self._set_aside_small_groups()
        if len(self.rows):
            self._collapse(selection, fitted)

    def _set_aside_unusable(self, height: int) -> None:
        infinite, empty, results = np.zeros(height, bool), np.ones(height, bool), self.results
        for place, feature in enumerate(self.features):
            infinite |= np.isinf(feature.numbers)
            if place < self._judged:
                empty &= np.isnan(feature.numbers)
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

    def _collapse(self, selection: Selection, fitted: Fitted | None) -> None:
        numbers = np.empty((len(self.features), len(self.rows)))

        def gather(start: int, stop: int) -> None:
            for place in range(start, stop):
                self.features[place].numbers.take(self.rows, out=numbers[place], mode="clip")

        run_ranges(gather, len(numbers), 1 + _VALUES_PER_TASK // len(self.rows))
        method, coded = self._detector.scale, len(selection.categorical)
        self.scales = (
            fitted.scales if fitted else measure_scales(numbers, self._groups, method, coded)
        )
        scaled, largest = apply_scales(numbers, self._groups, self.scales, method)
        # The order of the points settles ties between neighbours, and the rounding of sums.
        any_order = isinstance(self._detector, StreamingDetector) and largest < _SUMS_IN_ANY_ORDER
        distinct = collapse(scaled, self._groups, any_order)
        self._case_of_row: Ints = distinct.point_of_row
        space = (self._detector.manhattan, self._detector.search_mode)
        self.cases = Points(*distinct[:3], *space, len(selection.context), coded)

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
