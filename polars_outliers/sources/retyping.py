"""Give text its type. What a column holds is decided from its text in all the files."""

import re

import polars as pl

from polars_outliers.columns import number_times
from polars_outliers.columns.names import by_name
from polars_outliers.columns.roles import is_identifier, is_text
from polars_outliers.sources import numbers, times
from polars_outliers.sources.cells import (
    Cells,
    Marks,
    decimal_marks,
    joined,
    split,
    to_numbers,
    to_times,
)
from polars_outliers.sources.parts import Need, Needs, Part, by_type
from polars_outliers.sources.spelling import (
    MixedError,
    Spelling,
    UnreadableError,
    sample,
    without_placeholders,
)

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.I)
_BOOLEANS = {"true": True, "false": False}
_PLAIN_NUMBER = r"^-?\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?$"
_WHOLE_FLOAT = r"^-?\d+\.0$"


def is_ready(dtype: pl.DataType, need: Need | None) -> bool:
    """Whether a stored column serves as it is, with no look at all of its values."""
    if need is Need.TIME:
        return dtype.is_temporal()
    return need is not Need.QUANTITY or not is_text(dtype)


def retype(parts: list[Part], needs: Needs, spelling: Spelling) -> dict[str, MixedError]:
    """Type each part's text. Returns the columns to be judged that are mixed, and so stay text."""
    marks, mixed = decimal_marks(parts), {}
    for name in dict.fromkeys(name for part in parts for name in part.schema):
        role, types = needs.roles.get(name), by_type(parts, name)
        holders = [part for part in parts if is_text(part.schema.get(name, pl.Null()))]
        beside = [dtype for dtype in types if not is_text(dtype) and dtype != pl.Null]
        # Where text could have had another type, it is text by choice.
        is_wanted = role in (Need.QUANTITY, Need.TIME) or (role is Need.VALUE and beside)
        is_read = role is not Need.TEXT and (
            is_wanted or all(name in part.untyped for part in holders)
        )
        cells = {part: part.text(name) for part in holders if is_read or part.is_text}
        cells = _without_float_keys(cells, len(parts)) if role in (Need.KEY, Need.TEXT) else cells
        try:
            cells = _typed(cells, beside, needs, spelling, marks) if cells and is_read else cells
        except MixedError as error:
            mixed[name] = error
        for part, column in cells.items():
            part.put(column)
        if role and any(part.is_text for part in holders):
            for part in by_type(holders, name).get(pl.String(), []):
                _in_one_spelling(part, name)
    return mixed


def _typed(
    cells: Cells, beside: list[pl.DataType], needs: Needs, spelling: Spelling, marks: Marks
) -> Cells:
    """`beside` are the column's types in the other files."""
    text, date_format = joined(cells), spelling.date_format
    role = needs.roles.get(text.name)
    if beside and not len(sample(text)) and not without_placeholders(text).count():
        return split(pl.repeat(None, len(text), eager=True).alias(text.name), cells)
    if role is Need.TIME:
        counts = {part: one for part, one in cells.items() if _holds_counts(one, date_format)}
        dates = {part: one for part, one in cells.items() if part not in counts}
        return to_numbers(counts, spelling.decimal, marks) | to_times(
            dates, date_format, is_named=True
        )
    is_judged = role in (Need.QUANTITY, Need.VALUE)
    beside_numbers = any(dtype.is_numeric() for dtype in beside)
    is_numeric = numbers.holds_numbers(text) or (beside_numbers and role is not Need.VALUE)
    try:
        if times.holds_times(text):
            return to_times(cells, date_format, is_judged)
        if _holds_booleans(text):
            read = text.str.to_lowercase().replace_strict(_BOOLEANS, return_dtype=pl.Boolean)
            return split(read, cells)
        if (is_numeric and (role is Need.QUANTITY or not numbers.holds_codes(text))) or (
            role is Need.QUANTITY and not len(sample(text))
        ):
            is_judged |= not role and needs.every_number and not is_identifier(text.name)
            typed = to_numbers(cells, spelling.decimal, marks)
            if role is not Need.KEY or _keeps_keys(text, typed, beside_numbers):
                return typed
    except UnreadableError:
        if is_judged:
            raise
    return cells


def _keeps_keys(text: pl.Series, typed: Cells, beside_numbers: bool) -> bool:
    """1.10 is not version 1.1, unless another file stores such keys as numbers."""
    if all(column.dtype.is_integer() for column in typed.values()):
        return True
    distinct = pl.concat(column.cast(pl.Float64) for column in typed.values()).n_unique()
    return beside_numbers and distinct == text.n_unique()


def _without_float_keys(cells: Cells, files: int) -> Cells:
    """pandas writes the key 7 as 7.0 in those files in which a key is missing."""
    if files == 1 or not cells:
        return cells
    floats = [
        part
        for part, keys in cells.items()
        if keys.str.ends_with(".0").any() and keys.str.contains(_WHOLE_FLOAT).all()
    ]
    rest = [keys for part, keys in cells.items() if part not in floats]
    if len(floats) == files or any(keys.str.contains(r"^\d+\.\d+$").any() for keys in rest):
        return cells
    return cells | {part: cells[part].str.strip_suffix(".0") for part in floats}


def _holds_counts(text: pl.Series, date_format: str | None) -> bool:
    values = sample(text)
    if 2 * values.str.contains(_PLAIN_NUMBER).sum() <= len(values):
        return False
    if not date_format or number_times.reads_numbers(date_format):
        return True
    return not times.clock_of(values[0], date_format)  # as '%Y.%m' reads 2026.10


def _in_one_spelling(part: Part, name: str) -> None:
    """Two spellings of an accent or a space would split a group."""
    if (
        part.is_text
        and (text := part.text(name)).str.len_bytes().sum() == text.str.len_chars().sum()
    ):
        return
    plain = by_name(name).str.normalize("NFC").str.replace_all("\xa0", " ")
    part.compute(name, plain, pl.String())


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
    retype([part := Part("", cells.clone())], Needs({}), spelling)
    for column in map(part.text, part.schema):
        last = column[-1] if column.dtype.is_numeric() else None
        if last and abs(column[:-1].sum() - last) <= 1e-4 * abs(last):
            return cells[:-1]
    return cells
