"""A Polars column as numbers, and those numbers back in the user's units."""

import math

import numpy as np
import polars as pl

from polars_outliers.runtime.arrays import Floats, Ints

_EXACT_IN_FLOAT = 2**53
_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_DAYS_SHOWN = (-719_162, 2_932_896)  # years 1 to 9999


class Feature:
    def __init__(self, column: pl.Series) -> None:
        self.name = column.name
        self._column = column
        physical = column.to_physical() if column.dtype.is_temporal() else column
        self._origin = 0
        if physical.dtype.is_integer() and physical.null_count() < len(physical):
            low, high = int(physical.min()), int(physical.max())  # type: ignore[arg-type]
            if max(-low, high) > _EXACT_IN_FLOAT:
                # Nanosecond times and other huge integers would lose their last digits.
                self._origin = int(physical.median() or 0)  # type: ignore[arg-type]
                physical = physical.cast(pl.Int128) - pl.Series([self._origin], dtype=pl.Int128)
        self.numbers: Floats = physical.cast(pl.Float64).to_numpy()

    def show_rows(self, rows: Ints, gaps: Floats) -> list[str]:
        """The values of some rows, with enough digits to show a difference of `gaps`."""
        if self._is_fractional:
            return self.show(self.numbers[rows], gaps)
        return _as_text(self._column.gather(rows))

    def show(self, numbers: Floats, gaps: Floats) -> list[str]:
        if self._is_fractional:
            return list(map(_round, numbers.tolist(), gaps.tolist()))
        whole = [round(number) + self._origin for number in numbers.tolist()]
        if self._column.dtype.is_integer():
            return list(map(str, whole))
        return _as_text(pl.Series(whole, dtype=pl.Int64).cast(self._column.dtype))

    @property
    def _is_fractional(self) -> bool:
        return self._column.dtype.is_float() or self._column.dtype.is_decimal()


def _round(number: float, gap: float) -> str:
    """Cents at least, and three digits of the number or of the gap, whichever is finer."""
    if not abs(number) < 1e15:
        return f"{number:.6g}"
    gap = abs(gap) if 0 < abs(gap) < math.inf else 1.0
    finest = min(gap, max(abs(number), gap / 1000))
    decimals = max(2, 2 - math.floor(math.log10(finest)))
    return np.format_float_positional(round(number, decimals) + 0.0, trim="-")


def _as_text(values: pl.Series) -> list[str]:
    dtype = values.dtype
    if isinstance(dtype, pl.Duration):
        return values.dt.to_string("polars").to_list()
    if isinstance(dtype, pl.Date | pl.Datetime):
        per_day = 86_400 * _SECOND[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1
        in_calendar = (values.to_physical() // per_day).is_between(*_DAYS_SHOWN)
        layout = "%Y-%m-%d" if per_day == 1 else "%Y-%m-%d %H:%M:%S%.f"
        text = pl.select(pl.when(in_calendar).then(values).dt.to_string(layout)).to_series()
        return text.fill_null("beyond the calendar").to_list()
    return values.cast(pl.String).to_list()
