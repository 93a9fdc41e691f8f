"""Numbers as people write them: 1,234.5, 1.234,5, 1 234,5 and $12."""

from collections.abc import Iterable

import polars as pl

from polars_outliers.sources.spelling import (
    MixedError,
    UnreadableError,
    first_unread,
    sample,
    without_placeholders,
)

_OTHER_MARK = {".": ",", ",": "."}
_UNIT = r"\p{Sc}|%"
_WHOLE = r"(?:\d+|[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+|[1-9]\d?(?:[{0}]\d\d)+[{0}]\d{{3}})"  # noqa: RUF001
_NUMBER = {
    mark: rf"[+-]?(?:{_WHOLE.format(other)}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    for mark, other in _OTHER_MARK.items()
}
_NUMBER_LIKE = rf"^[^\w#]{{0,3}}(?:{'|'.join(_NUMBER.values())})\W{{0,2}}(?: \pL\S{{0,4}})?$"


def holds_numbers(text: pl.Series) -> bool:
    values = sample(text)
    return 2 * values.str.contains(_NUMBER_LIKE).sum() > len(values)


def holds_codes(text: pl.Series) -> bool:
    """Digits that a number would not keep: leading zeros, or too many."""
    suspects = text.filter(text.str.starts_with("0") | (text.str.len_bytes() > 18))
    long = suspects.str.contains(r"^\d{19,}$") & suspects.cast(pl.Int64, strict=False).is_null()
    return (suspects.str.contains(r"^0\d+$") | long).any()


def decimal_marks(columns: Iterable[pl.Series]) -> tuple[set[str], set[str]]:
    """The marks that some column needs as its decimal mark, and all that the numbers have."""
    shown, used = set(), set()
    for values in map(sample, columns):
        marks = {mark for mark in _NUMBER if values.str.contains(mark, literal=True).any()}
        if marks:
            values = values.str.replace_all(rf"\s*(?:{_UNIT})\s*", "")
            fits = [mark for mark in _NUMBER if values.str.contains(f"^{_NUMBER[mark]}$").all()]
            shown |= set(fits) if len(fits) == 1 else set()
            used |= marks
    return shown, used


def to_numbers(text: pl.Series, decimal: str | None, usual: str | None) -> pl.Series:
    """`decimal` is the stated mark. `usual` is the file's, for values that fit both."""
    for dtype in (pl.Int64, pl.Float64) if (decimal or usual) == "." else (pl.Int64,):
        if _casts(sample(text), dtype) is not None and (plain := _casts(text, dtype)) is not None:
            return plain

    bare = _without_unit(text := without_placeholders(text))
    readings = {mark: _read(bare, mark) for mark in ([decimal] if decimal else _NUMBER)}
    fitting = [mark for mark, read in readings.items() if not first_unread(text, read)]
    if not fitting:
        nearest = min(readings.values(), key=pl.Series.null_count)
        raise MixedError(
            f"Column {text.name!r} holds numbers, but also {first_unread(text, nearest)}."
        )
    if len(fitting) == 1 or readings["."].equals(readings[","]):
        return readings[fitting[0]]
    if usual:
        return readings[usual]
    raise UnreadableError(
        f"Column {text.name!r} has {text.filter(text.str.contains('[.,]'))[0]!r}, in which the "
        "mark could stand for thousands or for decimals. Give decimal as '.' or ','."
    )


def _casts(text: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    plain = text.cast(dtype, strict=False)
    rest = text.filter(plain.is_null()).unique()
    return plain if without_placeholders(rest).is_null().all() else None


def units(text: pl.Series) -> list[str]:
    return text.str.extract(f"({_UNIT})").drop_nulls().unique(maintain_order=True).to_list()


def _without_unit(text: pl.Series) -> pl.Series:
    """One currency or percent sign says nothing. Two different ones must not be mixed up."""
    if len(units(text)) != 1:
        return text
    return text.str.replace(rf"\s*(?:{_UNIT})\s*", "")


def _read(text: pl.Series, mark: str) -> pl.Series:
    digits = text.str.replace_all(f"[^0-9eE+{mark}-]", "").str.replace(",", ".")
    well_formed = text.str.contains(f"^{_NUMBER[mark]}$")
    infinite = text.str.contains(r"^(?i)[+-]?inf(inity)?$")
    digits = pl.select(pl.when(well_formed).then(digits).when(infinite).then(text)).to_series()
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == digits.null_count() else digits.cast(pl.Float64)
