"""What a method is once it is bound to a table's schema. `methods.bind` makes one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar, get_args, get_origin

import polars as pl

from polars_outliers.columns.names import Schema, by_name
from polars_outliers.columns.results import TIME_RESULTS
from polars_outliers.errors import ModelError
from polars_outliers.options import Method

T = TypeVar("T")
Content = dict[str, Any]  # JSON values, NumPy arrays and Polars frames
Scorer = Callable[[pl.DataFrame], pl.DataFrame]  # gives rows their added columns


class Parts(ABC):
    """A table that lies in parts, on other machines."""

    @abstractmethod
    def collect_schema(self) -> pl.Schema: ...

    @abstractmethod
    def collect(self) -> pl.DataFrame:
        """The columns that the call reads."""

    @abstractmethod
    def map_parts(self, summarise: Callable[[Iterable[pl.DataFrame]], T]) -> Iterator[T]:
        """Summarise each part where it lies. There is at least one summary."""


Source = pl.DataFrame | pl.LazyFrame | Parts


class Scope(Enum):
    """Which rows a verdict depends on, and so how an engine may split the table."""

    ROW = auto()
    GROUP = auto()
    TABLE = auto()  # the method reads the table in parts by itself


class Fitted(Protocol):
    """What a model holds."""

    @property
    def method(self) -> Method: ...

    @property
    def labels(self) -> dict[str, pl.Series]:
        """By column, the keys and categories that it knows."""

    def to_content(self) -> Content: ...


@dataclass
class Judgement:
    """A result, with what a check and its report need beside it."""

    units: pl.DataFrame  # each row or window, with its verdict
    cuts: Any  # the score above which each group's units are flagged
    shortfall: str | None = None  # why the scores say too little
    # A flagged unit's distribution beside the usual one, if it has one.
    distributions: Callable[[pl.DataFrame], pl.DataFrame | None] = lambda _: None
    metrics: pl.DataFrame | None = None  # every measurement behind the units, with its band


class Edits(NamedTuple):
    """How a result with the input's schema differs from the input."""

    dropped: Any  # an array of rows
    cells: dict[str, tuple[Any, pl.Series]]  # by column: some rows, and their new values


class Bound(ABC):
    """A method whose columns are resolved and checked. It runs, fits and scores."""

    unit: ClassVar[str]  # what gets a verdict, in the user's words
    aspects: ClassVar[tuple[str, ...]] = ()  # the result columns that tell a unit's findings apart
    scope: Scope

    def __init__(
        self, method: Method, schema: Schema, fitted: Any, columns: dict[str, list[str]]
    ) -> None:
        """`columns` has the names that each of the method's column options stands for."""
        self.schema, self.fitted, self.columns = schema, fitted, columns
        self.method: Any = naming(method, columns)
        self.keys = columns["group_by"]
        self.reads = list(dict.fromkeys(self.keys + [n for ns in columns.values() for n in ns]))
        self.added = added_columns(method, self.time_type)
        self.carried = list(schema) if method.per_row else self.keys

    @property
    def time_type(self) -> pl.DataType | None:
        return None

    @property
    def result_schema(self) -> dict[str, pl.DataType]:
        return {name: self.schema[name] for name in self.carried} | self.added

    @abstractmethod
    def run(self, source: Source) -> pl.DataFrame:
        """For a method that is `per_row`, the added columns alone. Otherwise the whole result."""

    def settled(self, sample: pl.DataFrame) -> Self:
        """With whatever depends on the table's values decided, for engines that split the table."""
        return self

    def located(self, source: Source) -> tuple[Any, pl.DataFrame] | None:
        """If each row of the result is about one input row: those rows, and the added columns."""
        return None

    def edits(self, source: Source) -> Edits:
        """If the result is the input with some changes."""
        raise NotImplementedError

    def ranked(self, source: Source) -> tuple[pl.DataFrame, Any]:
        """For the option `top`: the added columns, and scores that compare across groups."""
        return self.run(source), None

    def scorer(self, source: Source) -> Scorer:
        """For a method that is `per_row`: scores any part of `source` that its scope allows."""
        return self.run

    @abstractmethod
    def judge(self, rows: pl.LazyFrame) -> Judgement: ...

    def unit_of_row(self) -> dict[str, pl.Expr]:
        """Beside the keys, the result columns that tell which unit an input row is in."""
        return {}

    def blames(self, findings: pl.DataFrame, own: Callable[[str], pl.Expr]) -> pl.Expr:
        """Of a unit's rows, each beside a finding: those that it is about. `own` is a row's column."""
        return pl.lit(True)

    def fit(self, source: Source) -> Fitted:
        raise ModelError(
            f"{self.method.name} learns from the earlier rows of each call, so it has no model."
        )

    def update(self, source: Source) -> Fitted:
        raise ModelError(
            f"Only ospca and conditional models can be updated. Fit {self.method.name} again."
        )

    @staticmethod
    def restore(method: Any, content: Content) -> Fitted:
        """The inverse of `Fitted.to_content`."""
        raise ModelError(f"{method.name} has no model.")

    def read(self, source: Source) -> pl.DataFrame:
        if isinstance(source, pl.LazyFrame):
            return source.select(map(by_name, self.reads)).collect()
        return source.collect() if isinstance(source, Parts) else source


def naming(method: Method, columns: dict[str, list[str]]) -> Method:
    """The method with these names in place of its selectors and defaults."""
    named: dict[str, Any] = dict(columns)
    if "time" in named:
        named["time"] = next(iter(named["time"]), None)
    return replace(method, **named)


def added_columns(method: Method, time_type: Any) -> dict[str, pl.DataType]:
    output = getattr(method, "output", None)
    types = {
        name: time_type if name in TIME_RESULTS else dtype
        for name, dtype in method.results.items()
        if method.only_with.get(name, output) == output
    }
    return {name + method.suffix: dtype for name, dtype in types.items() if dtype is not None}


def known_text(fitted: Fitted | None) -> dict[str, pl.Series]:
    """By column, the keys and categories that a model holds as text."""
    labels = fitted.labels if fitted else {}
    return {name: text.drop_nulls() for name, text in labels.items() if text.dtype == pl.String}


def to_plain(part: Any) -> Any:
    """Named tuples as dictionaries, at any depth."""
    if hasattr(part, "_asdict") or isinstance(part, dict):
        items = part if isinstance(part, dict) else part._asdict()
        return {name: to_plain(value) for name, value in items.items()}
    return list(map(to_plain, part)) if isinstance(part, list) else part


def from_plain(kind: Any, content: Any) -> Any:
    """The inverse, led by the annotations of `kind`."""
    if get_origin(kind) is list:
        return [from_plain(get_args(kind)[0], item) for item in content]
    if hasattr(kind, "_fields"):
        return kind(**{n: from_plain(kind.__annotations__[n], part) for n, part in content.items()})
    return content
