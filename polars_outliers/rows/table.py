"""A table's rows by what can be done with them, and the usable ones as a detector's points."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns import keys as grouping
from polars_outliers.columns.roles import is_text
from polars_outliers.columns.types import check_unscaled_values
from polars_outliers.detectors.base import GraphDetector, RowDetector, StreamingDetector
from polars_outliers.detectors.points import Layout, Points
from polars_outliers.limits import LARGEST_VALUE
from polars_outliers.rows import impossible
from polars_outliers.rows.copies import collapse_in_order
from polars_outliers.rows.features import Category, Codes, Coding, Feature, Indicator, make_feature
from polars_outliers.rows.fitted import FittedRows
from polars_outliers.rows.impossible import Limits
from polars_outliers.rows.levels import Levels
from polars_outliers.rows.scaling import apply_scales, measure_scales
from polars_outliers.rows.selection import Selection
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups, owners
from polars_outliers.runtime.threads import run_ranges, run_tasks
from polars_outliers.search.distinct import collapse

_ONE_HOT_COLUMNS = 3  # the fewest that one category needs, and one flag does not
_VALUES_PER_TASK = 100_000  # about a millisecond of work


class Members(NamedTuple):
    """Some of a table's rows, group after group."""

    rows: Ints
    groups: Groups

    def where(self, keep: Bools) -> "Members":
        return self if keep.all() else Members(self.rows[keep], self.groups.where(keep))


class Table:
    """Each row is `infinite`, `empty`, `alone` (with no group to compare it with), `impossible`
    or `usable`.
    """

    def __init__(
        self,
        frame: pl.DataFrame,
        detector: RowDetector,
        selection: Selection,
        fitted: FittedRows | None,
    ) -> None:
        self.detector, self.height, self._judged = detector, frame.height, len(selection.features)
        self.features = _read_features(frame, detector, selection, fitted)
        # Among the columns of a one-hot category, a lone 1 is just a rare level.
        is_one_hot = sum(isinstance(one, Indicator) for one in self.features) >= _ONE_HOT_COLUMNS
        kinds = (Category, Indicator) if is_one_hot else Category
        self._are_levels = np.array([isinstance(one, kinds) for one in self.features])
        dimensions = [feature.dimensions for feature in self.features]
        self._dimensions = [part for own in dimensions for part in own]
        self.layout = _lay_out(list(map(len, dimensions)), selection)
        if not self._dimensions:  # only categories and times, which are judged cell by cell
            self._dimensions = [np.zeros(self.height)]
            self.layout = self.layout._replace(features=np.zeros(1, np.int64))

        keys = grouping.key_table(frame, selection.keys)
        if fitted and keys.width:
            ids = grouping.find_groups(keys, fitted.keys, selection.keys)
            self.usable = Members(*grouping.rows_of_groups(ids, len(fitted.keys)))
        else:
            rows, groups, self.keys = grouping.group_rows(keys, self.height)
            self.usable = Members(rows, groups)
        self.infinite, self.empty = np.zeros(self.height, bool), np.ones(self.height, bool)
        for place, feature in enumerate(self.features):
            if np.isfinite(feature.numbers).all():
                self.empty[: self.height * (place < self._judged)] = False
                continue
            self.infinite |= np.isinf(feature.numbers)
            if place < self._judged:
                self.empty &= np.isnan(feature.numbers)
        self.empty &= ~self.infinite
        self.alone = ~(self.infinite | self.empty)
        self.usable = self.usable.where(self.alone[self.index_of(self.usable)])
        if not fitted:
            self._set_aside_small_groups()
        self.alone[self.index_of(self.usable)] = False
        self.impossible = self.usable.where(np.zeros(len(self.usable.rows), bool))
        if len(self.usable.rows):
            self._measure(fitted)

    def index_of(self, members: Members) -> Ints | slice:
        """For rows that ascend within their groups. The whole table in order needs no copy."""
        is_whole = len(members.groups) == 1 and len(members.rows) == self.height
        return slice(None) if is_whole else members.rows

    def wrong_cells(self, members: Members) -> Bools:
        """(judged feature, row): the values that are impossible on their own."""
        wrong = np.zeros((self._judged, len(members.rows)), bool)
        for place, feature in enumerate(self.features[: self._judged]):
            if (
                self.detector.scale != "none"
                and (strays := feature.strays(members.rows)) is not None
            ):
                wrong[place] = strays
            elif self._limited[place]:
                values = feature.numbers[members.rows]
                wrong[place] = self.limits.exceeded(place, values, owners(members.groups))
        return wrong

    def points_of(self, members: Members) -> Points:
        """One for each row."""
        self.levels.hide_rare(numbers := self._gather(members.rows), members.groups)
        scaled = apply_scales(numbers, members.groups, self.scales, self.detector.scale)
        return self._points(scaled[0], members.groups, np.ones(len(members.rows), np.int64))

    def has_unknown_feature(self, members: Members) -> Bools:
        """Whether each row has a value in a feature in which its group never had one."""
        found = np.zeros(len(members.rows), bool)
        for dimension in np.flatnonzero(np.isinf(self.scales.spread).any(axis=1)):
            lacking = members.groups.per_row(np.isinf(self.scales.spread[dimension]))
            found |= lacking & ~np.isnan(self._dimensions[dimension][members.rows])
        return found

    def _set_aside_small_groups(self) -> None:
        rows, groups = self.usable
        if not (large := groups.sizes >= self.detector.fewest_rows).all():
            self.usable = Members(rows[groups.per_row(large)], Groups.of_sizes(groups.sizes[large]))
            self.keys = self.keys.filter(large) if len(self.keys) else self.keys

    def _measure(self, fitted: FittedRows | None) -> None:
        everyone, method = self.usable, self.detector.scale
        numbers = self._gather(self.index_of(everyone))
        if fitted:
            self.scales, self.limits, self.levels = fitted.scales, fitted.limits, fitted.levels
            self._limited = self.limits.exist
        else:
            self._find_limits(numbers)
            is_hidden = self._are_levels & (not self.detector.judges_cells) & (method != "none")
            dimensions = np.flatnonzero(is_hidden[self.layout.features])
            self.levels = Levels.of(numbers, dimensions, everyone.groups)
        wrong = np.asarray(self.wrong_cells(everyone).any(axis=0))
        if wrong.any() and not fitted:  # a group that would be left too small keeps all its rows
            spared = everyone.groups.sum(~wrong) < self.detector.fewest_rows
            self.limits.ends[:, :, spared] = np.array([-np.inf, np.inf])[:, None, None]
            wrong &= ~everyone.groups.per_row(spared)
        if wrong.any():
            self.impossible, self.usable = everyone.where(wrong), everyone.where(~wrong)
            numbers = numbers.compress(~wrong, axis=1)
        groups = self.usable.groups
        if not fitted and (wrong.any() or method == "log"):
            is_amount = [one.role == "quantity" and one.has_sign for one in self.features]
            logs = np.flatnonzero(np.array(is_amount)[self.layout.features] & (method == "log"))
            self.scales = measure_scales(
                numbers, groups, method, self.layout.codes, in_logs=logs.tolist()
            )
        if not fitted and method != "none":
            # Only to near neighbours is a level of a tenth of the rows a crowd of its own.
            are_excused = not isinstance(self.detector, GraphDetector) or self._are_levels.all()
            self.scales.regular[self._are_levels[self.layout.features]] = (
                LARGEST_VALUE * are_excused
            )
        self._limited = self.limits.exist
        if not len(self.usable.rows):
            return
        self.levels.hide_rare(numbers, groups)
        scaled, has_huge = apply_scales(numbers, groups, self.scales, method)
        del numbers
        # The order of the points settles ties between neighbours, and the rounding of sums.
        any_order = isinstance(self.detector, StreamingDetector) and not has_huge
        values, groups, copies, self.case_of_row = (collapse_in_order if any_order else collapse)(
            scaled, groups
        )
        self.cases = self._points(values, groups, copies)

    def _find_limits(self, numbers: Floats) -> None:
        """And the scales, as they are if no value is impossible."""
        rows, groups = self.usable
        self.limits, self._limited = (
            Limits.none(self._judged, len(groups)),
            np.zeros(self._judged, bool),
        )

        def find(place: int, ascending: Floats) -> None:
            feature = self.features[place]
            if place < self._judged and not self._are_levels[place]:
                kind = impossible.SIGNED if feature.has_sign else impossible.UNSIGNED
                kind = impossible.TIME if feature.role == "time" else kind
                impossible.find_limits(ascending, groups.offsets, kind, place, self.limits)
                least, greatest = ascending[groups.starts], ascending[groups.offsets[1:] - 1]
                if np.isnan(greatest).any():
                    greatest = np.fmax.reduceat(ascending, groups.starts)
                self._limited[place] = self.limits.exceeded(
                    place, np.array([least, greatest]), slice(None)
                ).any()

        def inspect(dimension: int, ascending: Floats) -> None:
            if dimension in self.layout.judged:
                find(self.layout.features[dimension], ascending)

        self.scales = measure_scales(
            numbers, groups, self.detector.scale, self.layout.codes, inspect
        )
        for place, feature in enumerate(self.features):
            if feature.role == "time" and self.detector.scale != "none":
                find(place, groups.sort(feature.numbers[rows]))

    def _gather(self, rows: Ints | slice) -> Floats:
        if isinstance(rows, slice):
            return np.array(self._dimensions)
        numbers = np.empty((len(self._dimensions), len(rows)))

        def gather(start: int, stop: int) -> None:
            for place in range(start, stop):
                self._dimensions[place].take(rows, out=numbers[place], mode="clip")

        run_ranges(gather, len(numbers), 1 + _VALUES_PER_TASK // max(len(rows), 1))
        return numbers

    def _points(self, values: Floats, groups: Groups, copies: Ints) -> Points:
        detector = self.detector
        return Points(values, groups, copies, detector.distance, detector.search_mode, self.layout)


def _read_features(
    frame: pl.DataFrame, detector: RowDetector, selection: Selection, fitted: FittedRows | None
) -> list[Feature]:
    columns, roles = [frame.get_column(name) for name in selection.measured], selection.roles or {}
    if detector.scale == "none":
        check_unscaled_values(columns)
    codings = fitted.codings if fitted else [None] * len(columns)

    def read(column: pl.Series, coding: Coding | None) -> Feature:
        if column.name in selection.categorical:
            return Codes(column, coding)
        return make_feature(
            column, roles.get(column.name, "quantity"), coding, not detector.judges_cells
        )

    pairs = list(zip(columns, codings, strict=True))
    if sum(is_text(column.dtype) for column in columns) > 1:  # numbers need no work
        return run_tasks(read, pairs)
    return [read(*pair) for pair in pairs]


def _lay_out(dimensions: list[int], selection: Selection) -> Layout:
    features = np.repeat(np.arange(len(dimensions)), dimensions)
    edges = np.cumsum([len(selection.features), len(selection.context)])
    return Layout(features, *np.split(np.arange(len(features)), np.searchsorted(features, edges)))
