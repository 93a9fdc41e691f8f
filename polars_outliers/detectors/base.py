"""How a detector declares itself. Its fields are its options on every surface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, get_args

import polars as pl

from polars_outliers.errors import LimitError, OptionError, suggest

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores

Columns = str | pl.Expr | Sequence[str | pl.Expr]
Scale = Literal["robust", "standard", "none"]


@dataclass(frozen=True)
class RowDetector(ABC):
    """Args:
    features: Names or selectors. By default, the columns of `default_features`.
    group_by: Key columns. Each group is judged on its own.
    scale: How features are put on one scale: "robust", "standard" or "none".
    threshold: Flag scores above this, instead of taking the cut from the data.
    contamination: Flag this share of each group, instead of taking the cut from the data.
    suffix: Appended to the names of the result columns.
    seed: Seeds the sample of rows from which missing values are filled.
    """

    name: ClassVar[str]
    finds_clusters: ClassVar[bool] = False

    features: Columns | None = None
    _: KW_ONLY
    group_by: Columns | None = None
    scale: Scale = "robust"
    threshold: float | None = None
    contamination: float | None = None
    suffix: str = ""
    seed: int = 0

    @abstractmethod
    def score(self, points: "Points") -> "Scores":
        """Finite scores of 0 or more, higher for stranger points. Import kernels in here."""

    @classmethod
    def from_options(cls, *features: Any, **options: Any) -> Self:
        """The constructor, with this package's errors for a call that does not fit."""
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            advice = suggest(unknown[0], known, "options")
            raise OptionError(f"{cls.name} has no option {unknown[0]!r}. {advice}")
        if len(features) + ("features" in options) > 1:
            raise OptionError(
                f"{cls.name} takes its features as one list and other options by name, "
                f"as in {cls.name}(['amount', 'items'], group_by='merchant')."
            )
        return cls(*features, **options)

    def __post_init__(self) -> None:
        require("scale", self.scale, self.scale in get_args(Scale), f"one of {get_args(Scale)}")
        require("suffix", self.suffix, isinstance(self.suffix, str), "text")
        require_count("seed", self.seed, least=0)
        threshold, share = self.threshold, self.contamination
        if threshold is not None and share is not None:
            raise OptionError("threshold and contamination both set the cut. Give only one.")
        if threshold is not None:
            require("threshold", threshold, _is_number(threshold), "a number")
        if share is not None:
            in_range = _is_number(share) and 0 < share <= 0.5
            require("contamination", share, in_range, "a share above 0 and at most 0.5")


def require(option: str, value: object, holds: bool, expected: str) -> None:
    if not holds:
        raise OptionError(f"{option} must be {expected}, but it is {value!r}.")


def require_count(option: str, value: int, *, least: int, limit: int | None = None) -> None:
    whole = isinstance(value, Integral) and _is_number(value)
    require(option, value, whole and value >= least, f"a whole number of {least} or more")
    if limit is not None and value > limit:
        raise LimitError(f"{option} is {value:,}, past the limit of {limit:,}. Use a smaller one.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value == value
