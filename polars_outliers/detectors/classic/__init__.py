"""The textbook neighbour scores: KNN, LOF, INFLO and COF."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from polars_outliers.detectors.base import GraphDetector, require_choice
from polars_outliers.limits import MIN_GROUP_ROWS

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats

Metric = Literal["euclidean", "manhattan"]


@dataclass(frozen=True, kw_only=True)
class _Classic(GraphDetector):
    """Args:
    metric: "euclidean" or "manhattan".
    """

    metric: Metric = "euclidean"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("metric", self.metric, Metric)

    @property
    def fewest_rows(self) -> int:
        return min(MIN_GROUP_ROWS, self.k + 2)

    @property
    def manhattan(self) -> bool:
        return self.metric == "manhattan"

    def score(self, points: "Points") -> "Scores":
        from polars_outliers.detectors.classic.scoring import own_scores

        return own_scores(self.name, points, int(self.k))

    def score_new(self, state: "State", kept: "Points", new: "Points") -> "Floats":
        from polars_outliers.detectors.classic.scoring import new_scores

        return new_scores(self.name, state, kept, new, int(self.k))


class Knn(_Classic):
    """Score each row by the distance to its k-th nearest neighbour."""

    name = "knn"


class Lof(_Classic):
    """Score each row by its local outlier factor: its neighbours' density over its own."""

    name = "lof"
    caution = 1.75


class Inflo(_Classic):
    """Like `lof`, but the rows that count this one as a neighbour are compared with it too."""

    name = "inflo"
    caution = 1.75


class Cof(_Classic):
    """Like `lof`, but by the cost of chaining through the neighbours: good for curves."""

    name = "cof"
    caution = 1.75
