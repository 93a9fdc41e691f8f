"""How a detector declares itself. Its fields are its options on every surface."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, get_args

import polars as pl

from polars_outliers.errors import LimitError, OptionError, suggest
from polars_outliers.limits import MAX_K, MIN_GROUP_ROWS

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats

Columns = str | pl.Expr | Sequence[str | pl.Expr]
Scale = Literal["robust", "standard", "none"]
Search = Literal["auto", "exact", "approximate"]


@dataclass(frozen=True, kw_only=True)
class Detector:
    """Args:
    group_by: Key columns. Each group is judged on its own.
    threshold: Flag scores above this, instead of using the default cut.
    contamination: Flag this share, instead of using the default cut.
    suffix: Appended to the names of the result columns.
    """

    name: ClassVar[str]
    subject: ClassVar[str]  # the option that holds the judged columns; an expression fills it in
    column_options: ClassVar[tuple[str, ...]]  # every option that names columns

    group_by: Columns | None = None
    threshold: float | None = None
    contamination: float | None = None
    suffix: str = ""

    @classmethod
    def from_options(cls, *columns: Any, **options: Any) -> Self:
        """The constructor, with this package's errors for a call that does not fit."""
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            advice = suggest(unknown[0], known, "options")
            raise OptionError(f"{cls.name} has no option {unknown[0]!r}. {advice}")
        if len(columns) + (cls.subject in options) > 1:
            raise OptionError(
                f"{cls.name} takes its {cls.subject} as one list and other options by name, "
                f"as in {cls.name}(['amount', 'items'], group_by='merchant')."
            )
        return cls(*columns, **options)

    def __post_init__(self) -> None:
        require("suffix", self.suffix, isinstance(self.suffix, str), "text")
        threshold, share = self.threshold, self.contamination
        if threshold is not None and share is not None:
            raise OptionError("threshold and contamination both set the cut. Give only one.")
        if threshold is not None:
            require("threshold", threshold, is_number(threshold), "a number")
        if share is not None:
            in_range = is_number(share) and 0 < share <= 0.5
            require("contamination", share, in_range, "a share above 0 and at most 0.5")


@dataclass(frozen=True)
class RowDetector(Detector, ABC):
    """Args:
    features: Names or selectors. By default, the columns of `default_features`.
    scale: How features are put on one scale: "robust", "standard" or "none".
    seed: Seeds every sample, such as the rows from which missing values are filled.
    """

    subject = "features"
    column_options: ClassVar[tuple[str, ...]] = ("features", "group_by")
    finds_clusters: ClassVar[bool] = False
    caution: ClassVar[float] = 1.0  # widens the default cut, for scores with a long clean tail
    extra_columns: ClassVar[tuple[str, ...]] = ()

    features: Columns | None = None
    _: KW_ONLY
    scale: Scale = "robust"
    seed: int = 0

    @property
    def fewest_rows(self) -> int:
        return MIN_GROUP_ROWS

    @property
    def manhattan(self) -> bool:
        return False

    @property
    def search_mode(self) -> str:
        return "exact"

    @abstractmethod
    def score(self, points: "Points") -> "Scores":
        """Score the points among themselves. Import kernels in here, not at the module's top."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("scale", self.scale, Scale)
        require_count("seed", self.seed, least=0)


class NeighbourDetector(RowDetector):
    """A model of this kind keeps points, which also fill new rows' gaps and give their reasons."""

    @abstractmethod
    def score_new(self, state: "State", kept: "Points", new: "Points") -> "Floats":
        """Score complete new points, each on its own."""


@dataclass(frozen=True, kw_only=True)
class GraphDetector(NeighbourDetector):
    """Args:
    k: How many other rows make a neighbourhood. It shrinks to fit a small group.
    search: "exact", "approximate", or "auto", which is exact unless that would take minutes.
    """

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


def require_choice(option: str, value: object, choices: Any) -> None:
    require(option, value, value in get_args(choices), f"one of {get_args(choices)}")


def require(option: str, value: object, holds: bool, expected: str) -> None:
    if not holds:
        raise OptionError(f"{option} must be {expected}, but it is {value!r}.")


def require_count(option: str, value: int, *, least: int, limit: int | None = None) -> None:
    whole = isinstance(value, Integral) and is_number(value)
    require(option, value, whole and value >= least, f"a whole number of {least} or more")
    if limit is not None and value > limit:
        raise LimitError(f"{option} is {value:,}, past the limit of {limit:,}. Use a smaller one.")


def is_number(value: object) -> bool:
    if isinstance(value, Integral):
        return not isinstance(value, bool) and abs(int(value)) <= sys.float_info.max
    return isinstance(value, Real) and value == value
