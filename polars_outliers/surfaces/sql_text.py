"""When DuckDB takes two texts for the same: in names, and in values under a collation."""

import string
from collections.abc import Collection

import polars as pl

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def identifier(name: str) -> str:
    """DuckDB's names ignore the case of ASCII letters only: "É" and "é" are two columns."""
    return name.translate(_ASCII_LOWER)


def find_name(name: str, names: Collection[str]) -> str:
    """The one of `names` that DuckDB would pick, or else the only one that differs just in case."""
    if name in names:
        return name
    for fold in (identifier, _lower):
        if len(found := [other for other in names if fold(other) == fold(name)]) == 1:
            return found[0]
    return name


def _lower(name: str) -> str:
    """Letter by letter, as DuckDB's lower(). Python's has rules for final sigma and dotted I."""
    return "".join(letter.lower()[0] for letter in name)


def choose_spellings(
    counts: pl.DataFrame, pairs: pl.DataFrame, known: pl.Series | None
) -> pl.DataFrame:
    """One spelling for the values that a collation holds equal: a known one, or the commonest.

    `pairs` has the equal neighbours among the sorted distinct values, known ones included.
    `counts` has the `len` of each `value` in the table.
    """
    first, second = pairs
    number = first.ne_missing(second.shift()).cum_sum()
    spellings = pl.concat(pl.DataFrame({"value": side, "set": number}) for side in (first, second))
    return (
        spellings.unique("value")
        .join(counts, "value", "left")
        .with_columns(known=False if known is None else pl.col("value").is_in(known.implode()))
        .sort("known", "len", "value", descending=[True, True, False], nulls_last=True)
        .filter(pl.col("set").is_first_distinct() | ~pl.col("known"))  # known ones stay apart
        .select("value", chosen=pl.col("value").first().over("set"))
    )


def respell(column: pl.Series, choices: pl.DataFrame) -> pl.Series:
    found = column.to_frame("value").join(choices, "value", "left", maintain_order="left")
    return found.select(pl.coalesce("chosen", "value")).to_series().alias(column.name)
