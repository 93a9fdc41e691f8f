"""A Polars column as numbers, and those numbers back in the user's units."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns.values import fits_python, time_text
from polars_outliers.errors import ColumnError
from polars_outliers.runtime.arrays import Floats, Ints

_EXACT_IN_FLOAT = 2**53
_PHYSICAL_RANGES: dict[object, tuple[int, int]] = {
    pl.Time: (0, 86_400 * 10**9 - 1),
    pl.Date: (1 - 2**31, 2**31 - 1),
}


class Coding(NamedTuple):
    """How a column became numbers, so that a later table's can in the same way."""

    levels: pl.Series  # the categories as text; otherwise empty, with the column's type
    origin: int


class Feature:
    def __init__(self, column: pl.Series, is_categorical: bool, coding: Coding | None) -> None:
        self.name, self.is_categorical = column.name, is_categorical
        self._column = (
            _as_fitted(column, coding.levels.dtype) if coding and not is_categorical else column
        ).alias("")  # Series methods read a name such as ^a.*$ as a pattern
        self.numbers: Floats
        if is_categorical:
            column = self._column
            whole = column.dtype.is_float() and (column.drop_nans() % 1 == 0).all()
            text = _text(column.cast(pl.Int64, strict=False) if whole else column)
            self.coding = coding or Coding(text.unique().sort(), 0)
            levels = self.coding.levels
            codes = text.replace_strict(levels, np.arange(len(levels), dtype=float), default=-1.0)
            self.numbers = codes.cast(pl.Float64).to_numpy()
            return
        physical = self._column.to_physical() if self._column.dtype.is_temporal() else self._column
        self.coding = coding or Coding(column.clear(), _origin_of(physical))
        if self.coding.origin:
            physical = _from_origin(physical, self.coding.origin)
        self.numbers = physical.cast(pl.Float64).to_numpy()

    @property
    def dimensions(self) -> list[Floats]:
        """Its coordinates in the space where rows are compared."""
        return [self.numbers]

    def show_rows(self, rows: Ints, gaps: Floats) -> list[str]:
        """The values of some rows, with enough digits to show a difference of `gaps`."""
        if self._is_fractional and not self.is_categorical:
            return self.show(self.numbers[rows], gaps)
        return [text or "null" for text in _as_text(self._column.gather(rows))]

    def show(self, numbers: Floats, gaps: Floats) -> list[str]:
        if self._is_fractional:
            return list(map(_round, numbers.tolist(), gaps.tolist()))
        whole = [round(number) + self.coding.origin for number in numbers.tolist()]
        if self._column.dtype.is_integer():
            return list(map(str, whole))
        # An expectation can lie outside the type, as a time of day before midnight does.
        low, high = _PHYSICAL_RANGES.get(self._column.dtype.base_type(), (1 - 2**63, 2**63 - 1))
        within = [min(max(number, low), high) for number in whole]
        return _as_text(pl.Series(within, dtype=pl.Int64).cast(self._column.dtype))

    @property
    def _is_fractional(self) -> bool:
        return self._column.dtype.is_float() or self._column.dtype in (pl.Decimal, pl.Null)


def _origin_of(physical: pl.Series) -> int:
    """Nanosecond times and other huge integers would lose their last digits as floats."""
    if not physical.dtype.is_integer() or physical.null_count() == len(physical):
        return 0
    low, high = int(physical.min()), int(physical.max())  # type: ignore[arg-type]
    if physical.dtype in (pl.Int128, pl.UInt128) and max(-low, high) > _EXACT_IN_FLOAT:
        return physical.drop_nulls().sort()[physical.count() // 2]  # median() is only a float
    return int(physical.median() or 0) if max(-low, high) > _EXACT_IN_FLOAT else 0  # type: ignore[arg-type]


def _from_origin(physical: pl.Series, origin: int) -> pl.Series:
    if not physical.dtype.is_integer():
        return physical.cast(pl.Float64) - float(origin)
    if physical.dtype not in (pl.Int128, pl.UInt128) and abs(origin) <= 2**64:
        return physical.cast(pl.Int128) - pl.Series([origin], dtype=pl.Int128)
    # The difference of two 128-bit numbers can overflow, but that of their quarters cannot.
    four = pl.Series([4], dtype=physical.dtype)
    quarters = (physical // four).cast(pl.Int128) - pl.Series([origin // 4], dtype=pl.Int128)
    return quarters.cast(pl.Float64) * 4 + (physical % four).cast(pl.Float64) - origin % 4


def _as_fitted(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Times in the unit that the model was fitted with. Numbers need no conversion."""
    if not (dtype.is_temporal() or column.dtype.is_temporal()) or column.dtype == pl.Null:
        return column
    zoned = [getattr(kind, "time_zone", None) is not None for kind in (dtype, column.dtype)]
    if column.dtype.base_type() != dtype.base_type() or zoned[0] != zoned[1]:
        raise ColumnError(
            f"Feature {column.name!r} has type {column.dtype}, but had {dtype} in the model."
        )
    return column.cast(dtype)


def _round(number: float, gap: float) -> str:
    """Cents at least, and three digits of the number or of the gap, whichever is finer."""
    if not abs(number) < 1e15:
        return f"{number:.6g}" if number == number else "null"
    gap = abs(gap) if 0 < abs(gap) < math.inf else 1.0
    finest = min(gap, max(abs(number), gap / 1000))
    decimals = max(2, 2 - math.floor(math.log10(finest)))
    return np.format_float_positional(round(number, decimals) + 0.0, trim="-")


def _text(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Duration):
        return values.dt.to_string("polars")
    if values.dtype.is_temporal() and not fits_python(values).all():
        return time_text(values)
    return values.cast(pl.String)


def _as_text(values: pl.Series) -> list[str]:
    if isinstance(values.dtype, pl.Datetime) and fits_python(values).all():
        return values.dt.to_string("%Y-%m-%d %H:%M:%S%.f").to_list()
    return _text(values).to_list()
