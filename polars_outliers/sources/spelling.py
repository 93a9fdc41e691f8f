"""What a user can state about a text file, where the file does not show it."""

import codecs
from dataclasses import dataclass, field

import polars as pl

from polars_outliers.detectors.base import require, require_count
from polars_outliers.errors import ColumnError, OptionError

_NO_VALUE = ["", "-", "--", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]


@dataclass(frozen=True)
class Spelling:
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None

    def __post_init__(self) -> None:
        if self.separator == "\\t":
            object.__setattr__(self, "separator", "\t")
        for option in ("separator", "date_format", "encoding"):
            value = getattr(self, option)
            require(option, value, isinstance(value, str | None), "text")
        single = self.separator is None or len(self.separator.encode()) == 1
        require("separator", self.separator, single, "one ASCII character")
        require("decimal", self.decimal, self.decimal in (None, ".", ","), "'.' or ','")
        if self.skip_rows is not None:
            require_count("skip_rows", self.skip_rows, least=0)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise OptionError(f"There is no encoding {self.encoding!r}. Try cp1252.") from None


@dataclass
class Remarks:
    """What reading noticed."""

    notes: list[str] = field(default_factory=list)
    usual_decimal: str | None = "."  # semicolons come from places that write decimal commas too


class UnreadableError(ColumnError):
    """A text column holds numbers or times, but some cannot be read for certain."""


def without_placeholders(text: pl.Series) -> pl.Series:
    """Null for "n/a" and the like, and plain spaces, digits and signs."""
    plain = text.str.normalize("NFKC").str.strip_chars().str.replace("\N{MINUS SIGN}", "-")
    return pl.select(pl.when(~plain.str.to_lowercase().is_in(_NO_VALUE)).then(plain)).to_series()


def sample(text: pl.Series) -> pl.Series:
    """Enough of the values, from all over the column, to tell what it holds."""
    present = len(text) - text.null_count()
    spread = text if 2 * present > len(text) else text.drop_nulls()
    rows = pl.int_range(0, len(spread), 1 + present // 200, eager=True)
    return without_placeholders(spread.gather(rows)).drop_nulls()


def first_unread(text: pl.Series, read: pl.Series) -> str:
    """Such as "'abc' in row 7", or nothing if `read` has every value."""
    rows = (text.is_not_null() & read.is_null()).arg_true()
    return f"{text[rows[0]]!r} in row {rows[0] + 1:,}" if len(rows) else ""
