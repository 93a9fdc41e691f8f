"""The result columns of a row detector while they are being filled in."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_outliers.columns.results import CLUSTER, VERDICT
from polars_outliers.detectors.base import RowDetector
from polars_outliers.runtime.arrays import Floats, Ints


class Results:
    """A row with a cluster is flagged. `relative` scores are over their group's default cut."""

    def __init__(self, height: int, detector: RowDetector) -> None:
        self._detector = detector
        self.scores: Floats = np.full(height, np.nan)
        self.extras = [
            np.full(height, np.nan) for name in detector.results if name not in VERDICT | CLUSTER
        ]
        self.clusters: Ints = np.full(height, -1)
        self.relative: Floats = np.full(height if detector.top else 0, -np.inf)
        self.cuts: Floats = np.empty(0)  # of the groups that were judged
        self._texts: list[str | None] = [None]
        self._text_of_row = np.zeros(height, np.uint32)

    def explain(self, rows: Ints, texts: list[str]) -> None:
        """One text for each row, or one for all."""
        self._text_of_row[rows] = len(self._texts) + np.arange(len(texts))
        self._texts.extend(texts)

    def to_frame(self, names: Iterable[str]) -> pl.DataFrame:
        flagged = self.clusters >= 0
        columns = [
            pl.Series(self.scores, nan_to_null=True),
            pl.Series(flagged),
            _look_up(pl.Series(self._texts, dtype=pl.String), self._text_of_row),
            *(pl.Series(extra, nan_to_null=True) for extra in self.extras),
        ]
        if self._detector.finds_clusters:
            columns += self._numbered_clusters(np.flatnonzero(flagged))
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
            _look_up(pl.Series([None, *column.tolist()], dtype=pl.UInt32), place)
            for column in (ids, sizes)
        ]


def _look_up(values: pl.Series, places: NDArray[np.uint32]) -> pl.Series:
    """Place 0 is null."""
    return values.gather(pl.Series(places)) if len(values) > 1 else values.clear(len(places))
