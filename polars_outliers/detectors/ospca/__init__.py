"""Oversampling PCA, after Lee, Yeh and Wang (2013)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from polars_outliers.columns.results import ANGLE, VERDICT
from polars_outliers.detectors.base import StreamingDetector
from polars_outliers.options import is_number, require, require_choice, require_count

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats

Solver = Literal["exact", "power", "loo", "online"]


@dataclass(frozen=True, kw_only=True)
class Ospca(StreamingDetector):
    name = "ospca"
    results = VERDICT | ANGLE

    solver: Solver = "exact"
    ratio: float = 1.0
    clean: float = 0.05
    memory: int = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("solver", self.solver, Solver)
        require("ratio", self.ratio, is_number(self.ratio) and 0 < self.ratio < 1e9, "above 0")
        require(
            "clean", self.clean, is_number(self.clean) and 0 <= self.clean < 0.5, "0 to under 0.5"
        )
        require_count("memory", self.memory, least=10)

    def score(self, points: "Points") -> "Scores":
        from polars_outliers.detectors.ospca.scoring import own_scores

        return own_scores(points, self.solver, self.ratio, self.clean, self.scale)

    def score_new(self, state: "State", new: "Points") -> "Scores":
        from polars_outliers.detectors.ospca.scoring import new_scores

        return new_scores(state, new, self.solver, self.ratio)

    def expect(self, state: "State", new: "Points") -> "Floats":
        from polars_outliers.detectors.moments import expected_values

        return expected_values(state, new)

    def learn(self, state: "State", new: "Points") -> "State":
        from polars_outliers.detectors.moments import advance

        return advance(state, new, self.memory)
