"""The textbook neighbour scores: KNN, LOF, INFLO and COF."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from polars_outliers.detectors.base import GraphDetector
from polars_outliers.limits import MIN_GROUP_ROWS
from polars_outliers.options import require_choice
from polars_outliers.search.metric import Metric

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats

MetricName = Literal["euclidean", "manhattan"]


@dataclass(frozen=True, kw_only=True)
class _Classic(GraphDetector):
    metric: MetricName = "euclidean"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("metric", self.metric, MetricName)

    @property
    def fewest_rows(self) -> int:
        return min(MIN_GROUP_ROWS, self.k + 2)

    @property
    def distance(self) -> Metric:
        return Metric[self.metric.upper()]

    def score(self, points: "Points") -> "Scores":
        from polars_outliers.detectors.classic.scoring import own_scores

        return own_scores(self.name, points, int(self.k))

    def score_new(self, state: "State", kept: "Points", new: "Points") -> "Floats":
        from polars_outliers.detectors.classic.scoring import new_scores

        return new_scores(self.name, state, kept, new, int(self.k))


class Knn(_Classic):
    name = "knn"


class Lof(_Classic):
    name = "lof"


class Inflo(_Classic):
    name = "inflo"


class Cof(_Classic):
    name = "cof"

    @property
    def search_mode(self) -> str:
        """A chain depends on every neighbour, so approximate search changes the ranking."""
        return "exact" if self.search == "auto" else self.search
