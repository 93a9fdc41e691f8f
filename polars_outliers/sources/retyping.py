"""Give text columns their types, and columns the spelling under which they were asked for."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

import polars as pl

from polars_outliers.sources import numbers, times
from polars_outliers.sources.spelling import Spelling, UnreadableError, sample
from polars_outliers.table.columns import is_identifier

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.I)
_BOOLEANS = {"true": True, "false": False}


class Role(Enum):
    QUANTITY = auto()  # numbers or times
    TIME = auto()
    VALUE = auto()  # a quantity or a category, whichever it holds
    KEY = auto()
    TEXT = auto()


class Needs(NamedTuple):
    roles: Mapping[str, Role]
    every_number: bool = False  # the default features are used


def respelled(names: list[str], wanted: list[str]) -> dict[str, str]:
    """Renames that let "Unit Price" answer to "unit_price", unless two columns could."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(_plain(name), []).append(name)
    return {
        found[0]: name
        for name in wanted
        if name not in names
        and len(found := alike.get(_plain(name), [])) == 1
        and found[0] not in wanted
    }


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def retype(
    table: pl.DataFrame, needs: Needs, spelling: Spelling, usual_mark: str | None
) -> pl.DataFrame:
    """A column that the job would use is read in full or refused. Others may stay text."""
    texts = [column for column in table if column.dtype == pl.String]
    numeric = {column.name for column in texts if numbers.holds_numbers(column)}
    shown = {numbers.decimal_mark_shown(table[name]) for name in numeric} - {None}
    mark = shown.pop() if len(shown) == 1 else None if shown else usual_mark

    def typed(column: pl.Series) -> pl.Series:
        role, is_numeric = needs.roles.get(column.name), column.name in numeric
        is_judged = role in (Role.QUANTITY, Role.VALUE) or (
            role is None and needs.every_number and is_numeric and not is_identifier(column.name)
        )
        try:
            if role is Role.TEXT:
                pass
            elif role is Role.TIME or times.holds_times(column):
                return times.to_times(column, spelling.date_format)
            elif _holds_booleans(column):
                return column.str.to_lowercase().replace_strict(_BOOLEANS, return_dtype=pl.Boolean)
            elif (is_numeric and (role is Role.QUANTITY or not numbers.holds_codes(column))) or (
                role is Role.QUANTITY and not len(sample(column))
            ):
                read = numbers.to_numbers(column, spelling.decimal, mark)
                if role is not Role.KEY or read.dtype.is_integer():  # 1.10 is not version 1.1
                    return read
        except UnreadableError as error:
            if role is None and is_judged:
                raise UnreadableError(f"{error} Or name the features, to leave it out.") from None
            if is_judged or role is Role.TIME:
                raise
        return _in_one_spelling(column) if role else column

    return table.with_columns(typed(column).alias(column.name) for column in texts)


def _in_one_spelling(text: pl.Series) -> pl.Series:
    """Two spellings of an accent or a space would split a group."""
    if (text.str.len_bytes() == text.str.len_chars()).all():
        return text
    return text.str.normalize("NFC").str.replace_all("\xa0", " ")


def _holds_booleans(text: pl.Series) -> bool:
    return len(values := sample(text)) > 0 and all(
        part.str.to_lowercase().is_in(list(_BOOLEANS)).all() for part in (values, text)
    )


def without_total_row(cells: pl.DataFrame, spelling: Spelling) -> pl.DataFrame:
    """Drop a last row that is labelled as a total, or not labelled at all, if it is one."""
    if cells.height < 3 or not (
        any(_TOTAL.fullmatch(cell or "") for cell in cells.row(-1))
        or (cells[-1, 0] is None and cells[:, 0].null_count() == 1)
    ):
        return cells
    for column in retype(cells, Needs({}), spelling, "."):
        last = column[-1] if column.dtype.is_numeric() else None
        if last and abs(column[:-1].sum() - last) <= 1e-4 * abs(last):
            return cells[:-1]
    return cells
