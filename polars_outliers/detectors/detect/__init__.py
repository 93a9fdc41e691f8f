"""The method to use when in doubt."""

from typing import TYPE_CHECKING

from polars_outliers.detectors.base import NeighbourDetector

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats


class Detect(NeighbourDetector):
    name = "detect"
    caution = 1.25

    def score(self, points: "Points") -> "Scores":
        from polars_outliers.detectors.detect.scoring import own_scores

        return own_scores(points, self.seed)

    def score_new(self, state: "State", kept: "Points", new: "Points") -> "Floats":
        from polars_outliers.detectors.detect.scoring import new_scores

        return new_scores(state, kept, new)
