"""How a method declares itself. Its fields are its options on every surface."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from numbers import Integral, Real
from typing import Any, ClassVar, Self, get_args

import polars as pl

from polars_outliers.errors import LimitError, OptionError, suggest

Columns = str | pl.Expr | Sequence[str | pl.Expr]


@dataclass(frozen=True, kw_only=True)
class Method:
    """`surfaces.functions` documents the options."""

    name: ClassVar[str]
    subject: ClassVar[str]  # the option that holds the judged columns; an expression fills it in
    column_options: ClassVar[tuple[str, ...]]  # every option that names columns
    scoring_options: ClassVar[tuple[str, ...]] = ("suffix",)  # those that a model leaves open
    results: ClassVar[Mapping[str, pl.DataType]]  # every column that it can add
    is_causal: ClassVar[bool] = (
        False  # it learns from each call's past, and clean data has no flags
    )
    only_with: ClassVar[Mapping[str, str]] = {}  # those of them that need some `output`

    group_by: Columns | None = None
    threshold: float | None = None
    contamination: float | None = None
    suffix: str = ""

    @property
    def per_row(self) -> bool:
        """Whether the result is the input with more columns. If not, it has just the keys."""
        return True

    @property
    def timing(self) -> dict[str, Any]:
        """Its options about time. A method that knows nothing of time has none."""
        return {}

    def for_each_row(self) -> Self:
        """The method, set to give each input row a result."""
        return self

    def during(self, start: datetime | None, end: datetime | None, zone: str | None) -> Self:
        """The method for data that should cover this period."""
        return self

    def with_defaults(self, *options: str) -> Self:
        defaults: dict[str, Any] = {f.name: f.default for f in fields(self) if f.name in options}
        return replace(self, **defaults)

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
