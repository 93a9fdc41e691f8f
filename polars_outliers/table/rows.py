"""Run a row detector on a table. Every surface ends up here."""

import numpy as np
import polars as pl

from polars_outliers.detectors.base import RowDetector
from polars_outliers.limits import MIN_GROUP_ROWS
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.table import reasons
from polars_outliers.table.columns import Schema, Selection, result_schema, select_columns
from polars_outliers.table.features import Feature
from polars_outliers.table.scaling import scale_features
from polars_outliers.table.schema import check_types, check_unscaled_values
from polars_outliers.table.verdicts import reach_verdicts


def plan(schema: Schema, detector: RowDetector) -> Selection:
    """Choose and check the columns, without reading a row."""
    selection = select_columns(schema, detector)
    check_types(schema, selection)
    return selection


def judge(frame: pl.DataFrame, detector: RowDetector, selection: Selection) -> pl.DataFrame:
    """The result columns, row for row."""
    columns = [frame.get_column(name) for name in selection.features]
    if detector.scale == "none":
        check_unscaled_values(columns)
    features = [Feature(column) for column in columns]
    rows, groups = _group_rows([frame.get_column(name) for name in selection.keys], frame.height)
    results = _Results(frame.height)
    rows, groups = _set_aside_unusable(features, rows, groups, results)
    if len(rows):
        numbers = np.empty((len(features), len(rows)))
        for feature, gathered in zip(features, numbers, strict=True):
            feature.numbers.take(rows, out=gathered, mode="clip")
        scaled = scale_features(numbers, groups, detector.scale)
        del numbers
        verdicts = reach_verdicts(detector, features, rows, groups, scaled)
        results.scores[rows] = verdicts.scores[verdicts.case_of_row]
        place = np.full(len(verdicts.scores), -1)
        place[verdicts.flagged] = np.arange(len(verdicts.flagged))
        place = place[verdicts.case_of_row]
        rows, place = rows[place >= 0], place[place >= 0]
        results.explain(rows, verdicts.reasons, place)
        results.clusters[rows] = verdicts.clusters[place]
    return results.to_frame(detector)


def _group_rows(keys: list[pl.Series], height: int) -> tuple[Ints, Groups]:
    """The rows, group after group in key order."""
    if not keys or not height:
        return np.arange(height), Groups.of_sizes([height])
    table = pl.DataFrame({f"key {place}": key for place, key in enumerate(keys)})
    members = table.with_row_index("rows").group_by(table.columns).agg("rows").sort(table.columns)
    rows = members["rows"]
    return rows.explode().to_numpy().astype(np.int64), Groups.of_sizes(rows.list.len().to_numpy())


def _set_aside_unusable(
    features: list[Feature], rows: Ints, groups: Groups, results: "_Results"
) -> tuple[Ints, Groups]:
    """Settle the rows that are infinite, empty or in too small a group, and return the rest."""
    infinite, empty = np.zeros(len(rows), bool), np.ones(len(rows), bool)
    for feature in features:
        infinite |= np.isinf(feature.numbers)
        empty &= np.isnan(feature.numbers)
    results.explain(np.flatnonzero(empty), [reasons.NO_FEATURES], 0)
    if len(unbounded := np.flatnonzero(infinite)):
        where = np.column_stack([np.isinf(feature.numbers[unbounded]) for feature in features])
        patterns, pattern = np.unique(where, axis=0, return_inverse=True)
        results.explain(unbounded, reasons.infinite_values(features, patterns), pattern)
        results.scores[unbounded] = np.inf
        results.clusters[unbounded] = len(rows) + unbounded

    usable = ~(infinite | empty)[rows]
    if not usable.all():
        rows, groups = rows[usable], groups.where(usable)
    large = groups.sizes >= MIN_GROUP_ROWS
    if large.all():
        return rows, groups
    judged = groups.per_row(large)
    too_few = [reasons.too_few_rows(count) for count in range(MIN_GROUP_ROWS)]
    results.explain(rows[~judged], too_few, groups.per_row(groups.sizes)[~judged])
    return rows[judged], Groups.of_sizes(groups.sizes[large])


class _Results:
    """The result columns while they are being filled in. A row with a cluster is flagged."""

    def __init__(self, height: int) -> None:
        self.scores: Floats = np.full(height, np.nan)
        self.clusters: Ints = np.full(height, -1)
        self._texts: list[str | None] = [None]
        self._text_of_row = np.zeros(height, np.uint32)

    def explain(self, rows: Ints, texts: list[str], choice: Ints | int) -> None:
        self._text_of_row[rows] = len(self._texts) + choice
        self._texts.extend(texts)

    def to_frame(self, detector: RowDetector) -> pl.DataFrame:
        flagged = self.clusters >= 0
        columns = [
            pl.Series(self.scores, nan_to_null=True),
            pl.Series(flagged),
            pl.Series(self._texts, dtype=pl.String).gather(self._text_of_row),
        ]
        if detector.finds_clusters:
            columns += self._numbered_clusters(np.flatnonzero(flagged))
        names = result_schema(type(detector), detector.suffix)
        return pl.DataFrame(dict(zip(names, columns, strict=True)))

    def _numbered_clusters(self, rows: Ints) -> list[pl.Series]:
        """Ids from 1, strangest cluster first, and sizes."""
        _, cluster, sizes = np.unique(self.clusters[rows], return_inverse=True, return_counts=True)
        strangest = np.zeros(len(sizes))
        np.maximum.at(strangest, cluster, self.scores[rows])
        ids = np.argsort(np.argsort(-strangest, kind="stable")) + 1
        place = np.zeros(len(self.scores), np.uint32)
        place[rows] = cluster + 1
        return [
            pl.Series([None, *column.tolist()], dtype=pl.UInt32).gather(place)
            for column in (ids, sizes)
        ]
