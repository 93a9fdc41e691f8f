"""What a column is for, where the user has not said."""

import re
from collections.abc import Collection

import polars as pl

from polars_outliers.columns.names import Schema
from polars_outliers.columns.results import is_result

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=Id$)")
# What Polars, pandas and spreadsheets call a row number.
_ROW_NUMBER = re.compile(r"index|idx|row_?(nr|num|number|id)|unnamed: 0|__index_level_\d+__|")


def quantities(schema: Schema, taken: Collection[str] = ()) -> list[str]:
    """The default features."""
    return [
        name
        for name, dtype in schema.items()
        if dtype.is_numeric() and not (name in taken or is_result(name) or is_identifier(name))
    ]


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_identifier(name: str) -> bool:
    words = [word.lower() for word in _WORD_BREAK.split(name) if word]
    return "id" in words[:1] + words[-1:] or bool(_ROW_NUMBER.fullmatch(name.lower()))
