"""What the row pipeline asks of a detector. Kernels are imported inside its methods, so that
importing the package does not load numba.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from polars_outliers.columns.names import Schema
from polars_outliers.columns.results import VERDICT
from polars_outliers.columns.roles import Roles, check_roles
from polars_outliers.errors import OptionError
from polars_outliers.limits import MAX_FEATURES, MAX_K, MIN_GROUP_ROWS
from polars_outliers.options import Columns, Method, require_choice, require_count
from polars_outliers.search.metric import Metric

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats

Scale = Literal["robust", "standard", "log", "none"]
Search = Literal["auto", "exact", "approximate"]


@dataclass(frozen=True)
class RowDetector(Method, ABC):
    subject = "features"
    column_options: ClassVar[tuple[str, ...]] = ("features", "group_by")
    results = VERDICT
    most_columns: ClassVar[int] = MAX_FEATURES
    # The least Pareto exponent of clean scores in many dimensions. From `benchmarks flag_rates`.
    lightest_tail: ClassVar[float] = 0.1
    judges_cells: ClassVar[bool] = False  # and so reads categories and times by default

    features: Columns | None = None
    _: KW_ONLY
    scale: Scale = "robust"
    roles: Roles | None = None
    top: int | None = None
    seed: int = 0

    @property
    def fewest_rows(self) -> int:
        return MIN_GROUP_ROWS

    @property
    def distance(self) -> Metric:
        return Metric.EUCLIDEAN

    @property
    def search_mode(self) -> str:
        return "exact"

    @property
    def finds_clusters(self) -> bool:
        return "outlier_cluster" in self.results

    def context(self, schema: Schema, keys: list[str]) -> tuple[list[str], list[str]]:
        """The quantities and the categories that are read but not judged."""
        return [], []

    @abstractmethod
    def score(self, points: "Points") -> "Scores":
        """Score the points among themselves."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("scale", self.scale, Scale)
        require_count("seed", self.seed, least=0)
        check_roles(self.roles)
        if self.top is not None:
            require_count("top", self.top, least=1)
            if self.threshold is not None or self.contamination is not None:
                raise OptionError(
                    "top, threshold and contamination all set the cut. Give only one."
                )


class NeighbourDetector(RowDetector):
    """A model of this kind keeps points, which also fill new rows' gaps and give their reasons."""

    @abstractmethod
    def score_new(self, state: "State", kept: "Points", new: "Points") -> "Floats":
        """Score complete new points, each on its own."""


@dataclass(frozen=True, kw_only=True)
class GraphDetector(NeighbourDetector):
    k: int = 20
    search: Search = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("k", self.k, least=1, limit=MAX_K)
        require_choice("search", self.search, Search)

    @property
    def search_mode(self) -> str:
        return self.search


class StreamingDetector(RowDetector):
    """A model of this kind keeps only statistics, and can go on learning. It accepts NaN."""

    lightest_tail = 0.03  # a distance from a centre has no gaps between neighbours in it
    scores_members_as_new: ClassVar[bool] = False

    @abstractmethod
    def score_new(self, state: "State", new: "Points") -> "Scores":
        """Score new points, each on its own."""

    @abstractmethod
    def expect(self, state: "State", new: "Points") -> "Floats":
        """What each judged feature of the points should have been, with gaps filled."""

    @abstractmethod
    def learn(self, state: "State", new: "Points") -> "State":
        """The state advanced by normal new points."""
