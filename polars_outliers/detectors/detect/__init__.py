"""The method to use when in doubt: the whole-row distance here, and `detectors.cells`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from polars_outliers.detectors.base import NeighbourDetector
from polars_outliers.options import require_choice

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats

How = Literal["null", "expected", "drop"]
_TEXTS = dict.fromkeys(("column", "value", "expected", "cause", "given"), pl.String())


class Detect(NeighbourDetector):
    name = "detect"
    judges_cells = True

    def score(self, points: "Points") -> "Scores":
        from polars_outliers.detectors.detect.scoring import own_scores

        return own_scores(points, self.seed)

    def score_new(self, state: "State", kept: "Points", new: "Points") -> "Floats":
        from polars_outliers.detectors.detect.scoring import new_scores

        return new_scores(state, kept, new)


@dataclass(frozen=True, kw_only=True)
class Cells(Detect):
    """The wrong cells of the rows that `detect` flags."""

    name = "cells"
    results = {"row": pl.Int64()} | _TEXTS | {"outlier_score": pl.Float64()}

    model: Any = None

    @property
    def per_row(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class Clean(Cells):
    """The input, without those cells."""

    name = "clean"
    results = {}  # noqa: RUF012

    how: How = "null"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("how", self.how, How)
