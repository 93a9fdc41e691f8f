"""How files spell names and values, and what a user can state where a file does not show it."""

import re
from dataclasses import dataclass

import polars as pl

from polars_outliers.errors import ColumnError, OptionError
from polars_outliers.options import require, require_count

_NO_VALUE = ["", "-", "--", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]


@dataclass(frozen=True)
class Spelling:
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator == "\\t":
            object.__setattr__(self, "separator", "\t")
        for option in ("separator", "date_format", "encoding", "sheet"):
            value = getattr(self, option)
            require(option, value, isinstance(value, str | None), "text")
        single = self.separator is None or len(self.separator.encode()) == 1
        require("separator", self.separator, single, "one ASCII character")
        require("decimal", self.decimal, self.decimal in (None, ".", ","), "'.' or ','")
        if self.skip_rows is not None:
            require_count("skip_rows", self.skip_rows, least=0)
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise OptionError(f"There is no encoding {self.encoding!r}. Try cp1252.") from None


class UnreadableError(ColumnError):
    """A text column holds numbers or times, but some cannot be read for certain."""


class MixedError(UnreadableError):
    """A column holds values of more than one kind, which no option can settle."""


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


def respelled(names: list[str], wanted: list[str]) -> dict[str, str]:
    """Renames that let "Unit Price" answer to "unit_price", unless two columns could."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(plain_name(name), []).append(name)
    return {
        found[0]: name
        for name in wanted
        if name not in names
        and len(found := alike.get(plain_name(name), [])) == 1
        and found[0] not in wanted
    }


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()
