"""KNMOD, after Zhu, Fan and Feng (2014)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from polars_outliers.columns.results import CLUSTER, VERDICT
from polars_outliers.detectors.base import GraphDetector
from polars_outliers.limits import MAX_NEIGHBOUR_PAIRS
from polars_outliers.options import require_count

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Knmod(GraphDetector):
    name = "knmod"
    lightest_tail = 0.145  # the rows of a cluster share a score, so the tail comes in steps
    results = VERDICT | CLUSTER

    max_cluster_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_cluster_size is not None:
            size = self.max_cluster_size
            require_count("max_cluster_size", size, least=1, limit=MAX_NEIGHBOUR_PAIRS)

    def score(self, points: "Points") -> "Scores":
        from polars_outliers.detectors.knmod.scoring import knmod_scores

        return knmod_scores(points, int(self.k), self.max_cluster_size)

    def score_new(self, state: "State", kept: "Points", new: "Points") -> "Floats":
        from polars_outliers.detectors.knmod.scoring import new_scores

        return new_scores(state, kept, new, int(self.k))
