"""Tell a finding again without keeping its values."""

import hashlib
import json
from collections import Counter
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from polars_outliers.columns.values import stored, to_python

_MICROSECONDS = {"D": 86_400 * 10**6, "ms": 1000, "us": 1, "ns": Decimal("0.001")}


class Fingerprint(NamedTuple):
    exact: bytes
    rounded: bytes  # as release 0.1 recorded it, which for most findings is the same


def fingerprints(
    findings: pl.DataFrame, ids: list[str], counts_copies: bool = True
) -> list[Fingerprint]:
    """A hash of each row that outlasts the order of rows and columns, and a change of types."""
    exact, rounded = [], []
    for column in sorted(findings, key=lambda column: column.name.casefold()):
        name, dtype, column = column.name, column.dtype, stored(column)
        exact.append(values := _named(name, _exact_values(column)))
        if dtype.is_decimal() or dtype.is_temporal() or dtype.is_nested():
            values = _named(name, _rounded_values(column))
        if name in ids or not name.startswith(("outlier_", "is_outlier")):
            rounded.append(values)
    hashes = _hashes(exact, counts_copies)
    return list(
        map(
            Fingerprint,
            hashes,
            _hashes(rounded, counts_copies) if [] != rounded != exact else hashes,
        )
    )


def _hashes(columns: list[list[Any]], counts_copies: bool) -> list[bytes]:
    seen: Counter[str] = Counter()
    hashes = []
    for row in zip(*columns, strict=True):
        text = json.dumps([cell for cell in row if cell], default=str)
        seen[text] += counts_copies  # a second copy of a known row is a new finding
        hashes.append(hashlib.sha256(f"{seen[text]} {text}".encode()).digest()[:16])
    return hashes


def _named(name: str, values: list[Any]) -> list[tuple[str, Any] | None]:
    name = name.casefold()
    return [None if value is None else (name, value) for value in values]


def _exact_values(column: pl.Series) -> list[Any]:
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        tick = _MICROSECONDS[getattr(column.dtype, "time_unit", "D")]
        values = [ticks and ticks * tick for ticks in column.to_physical().to_list()]
        return values if isinstance(tick, int) else list(map(_exact, values))
    values = to_python(column)
    return list(map(_exact, values)) if column.dtype.is_numeric() else values


def _exact(value: Any) -> Any:
    plain = _rounded(value)
    if isinstance(value, Decimal) and Decimal(str(plain)) != value:
        return f"{value:f}".rstrip("0")
    return plain


def _rounded_values(column: pl.Series) -> list[Any]:
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return column.dt.epoch("us").to_list()
    return list(map(_rounded, to_python(column, exact=False)))


def _rounded(value: Any) -> Any:
    if isinstance(value, float | Decimal):
        return int(value) if float(value).is_integer() else float(value)
    return value
