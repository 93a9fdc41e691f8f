"""A Polars column as numbers, and those numbers back in the user's units."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns.number_times import to_time
from polars_outliers.columns.roles import Role, is_text, time_form
from polars_outliers.columns.values import fits_python, time_text
from polars_outliers.detectors.cells.spelling import corrections
from polars_outliers.errors import ColumnError
from polars_outliers.runtime.arrays import Bools, Floats, Ints

_EXACT_IN_FLOAT = 2**53
_PHYSICAL_RANGES: dict[object, tuple[int, int]] = {
    pl.Time: (0, 86_400 * 10**9 - 1),
    pl.Date: (1 - 2**31, 2**31 - 1),
}
_SLICE_ROWS = 500_000
_MOST_DIMENSIONS = 12  # of one category: past a dozen, exact search nears brute force
# A value seen once is a stray if every other has this many rows. Were sizes spread evenly in their
# logarithm, as by Zipf's law, such a gap would be rare.
_CLOSED_VOCABULARY_ROWS = 100


class Coding(NamedTuple):
    """How a column became numbers, so that a later table's can in the same way."""

    levels: pl.Series  # the categories as text; otherwise empty, with the column's type
    origin: int = 0
    counts: Ints | None = None  # of the levels, if the category is judged
    form: str | None = None  # how numbers read as times


class Feature:
    """A quantity. Its subclasses are the other kinds of column."""

    role: Role = "quantity"

    def __init__(self, column: pl.Series, coding: Coding | None) -> None:
        self.name = column.name
        # Series methods read a name such as ^a.*$ as a pattern.
        self.column = (_as_fitted(column, coding.levels.dtype) if coding else column).alias("")
        physical = self.column.to_physical() if self.column.dtype.is_temporal() else self.column
        self.coding = coding or Coding(column.clear(), _origin_of(physical))
        if self.coding.origin:
            physical = _from_origin(physical, self.coding.origin)
        self.numbers: Floats = physical.cast(pl.Float64).to_numpy()

    @property
    def dimensions(self) -> list[Floats]:
        """Its coordinates in the space where whole rows are compared."""
        return [self.numbers]

    @property
    def has_sign(self) -> bool:
        """Whether its numbers' zero is the column's own."""
        return not self.coding.origin and self.column.dtype not in (pl.Date, pl.Datetime)

    def strays(self, rows: Ints) -> Bools | None:
        """Which rows hold a value that is wrong in any group."""
        return None

    def show_rows(self, rows: Ints, gaps: Floats) -> list[str]:
        """The values of some rows, with enough digits to show a difference of `gaps`."""
        if self._is_fractional:
            return self.show(self.numbers[rows], gaps)
        return [text or "null" for text in _as_text(self.column.gather(rows))]

    def show(self, numbers: Floats, gaps: Floats) -> list[str]:
        if self._is_fractional:
            return list(map(_round, numbers.tolist(), gaps.tolist()))
        whole = [
            round(number) + self.coding.origin for number in np.clip(numbers, -1e40, 1e40).tolist()
        ]
        if self.column.dtype.is_integer():
            return list(map(str, whole))
        sizes = np.log10(np.clip(np.nan_to_num(np.abs(gaps)), 100, 1e30) / 100).astype(int).tolist()
        whole = [round(number, -size) for number, size in zip(whole, sizes, strict=True)]
        # An expectation can lie outside the type, as a time of day before midnight does.
        low, high = _PHYSICAL_RANGES.get(self.column.dtype.base_type(), (1 - 2**63, 2**63 - 1))
        within = [min(max(number, low), high) for number in whole]
        return _as_text(pl.Series(within, dtype=pl.Int64).cast(self.column.dtype))

    def exact_text(self, rows: Ints) -> pl.Series:
        return as_text(self.column.gather(rows))

    @property
    def _is_fractional(self) -> bool:
        return self.column.dtype.is_float() or self.column.dtype in (pl.Decimal, pl.Null)


class Indicator(Feature):
    """A category of 0 and 1, which is its own code and its own coordinate."""

    role = "category"

    def show(self, numbers: Floats, gaps: Floats) -> list[str]:
        return super().show(np.clip(numbers, 0, 1).round(), gaps)


class Time(Feature):
    """A time that gives other columns their context. Its numbers are seconds on the wall clock."""

    role = "time"

    def __init__(self, column: pl.Series, coding: Coding | None) -> None:
        self.name, self.column, form = column.name, column.alias(""), coding and coding.form
        times = self.column
        if column.dtype.is_numeric():
            numbers = times.cast(pl.Float64)
            form = form or time_form("time", numbers.drop_nans().drop_nulls()) or "epoch_s"
            times = pl.select(to_time(pl.lit(numbers), pl.Float64(), 0, 0, form)).to_series()
        elif column.dtype not in (pl.Date, pl.Datetime, pl.Null):
            raise ColumnError(f"Feature {self.name!r} has type {column.dtype}, but is a time.")
        self.coding = coding or Coding(column.clear(), form=form)
        if getattr(times.dtype, "time_zone", None) and fits_python(times, exact=False).all():
            times = times.dt.replace_time_zone(None)
        per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}.get(
            getattr(times.dtype, "time_unit", ""), 1 / 86_400
        )
        self.numbers = times.to_physical().cast(pl.Float64).to_numpy() / per_second
        if form:  # a number that is no time at all, such as a day key of 0
            self.numbers[
                (times.is_null() & numbers.is_not_nan()).fill_null(False).to_numpy()
            ] = -1e12

    @property
    def dimensions(self) -> list[Floats]:
        return []

    @property
    def has_sign(self) -> bool:
        return False

    def show_rows(self, rows: Ints, gaps: Floats) -> list[str]:
        return [text or "null" for text in _as_text(self.column.gather(rows))]

    def show(self, numbers: Floats, gaps: Floats) -> list[str]:
        return _as_text(pl.Series(numbers // 86_400).cast(pl.Int32).cast(pl.Date))


class Codes(Feature):
    """A category that is only context. Its numbers are places among the levels, or -1."""

    role = "category"

    def __init__(self, column: pl.Series, coding: Coding | None) -> None:
        self.name, self.column = column.name, column.alias("")
        text = _category_text(self.column)
        self.coding = coding or Coding(text.unique().sort())
        levels = self.coding.levels
        codes = text.replace_strict(levels, np.arange(len(levels), dtype=float), default=-1.0)
        self.numbers = codes.cast(pl.Float64).to_numpy()

    def show_rows(self, rows: Ints, gaps: Floats) -> list[str]:
        return [text or "null" for text in _as_text(self.column.gather(rows))]


class Category(Feature):
    """A judged category. Its numbers are places among the levels, commonest first.

    A misspelled value has its right spelling's number. One that a model has not seen has -2.
    """

    role = "category"

    def __init__(self, column: pl.Series, coding: Coding | None, has_dimensions: bool) -> None:
        self.name, self.column = column.name, column.alias("")
        values = self.column.fill_nan(None) if column.dtype.is_float() else self.column
        seen = (
            values.to_frame("value")
            .lazy()
            .group_by("value")
            .len("count")
            .drop_nulls()
            .collect(engine="streaming" if len(values) > _SLICE_ROWS else "in-memory")
        )
        seen = seen.with_columns(text=_category_text(seen["value"]))
        seen = seen.sort("count", "text", descending=[True, False])
        self.coding = coding or Coding(
            seen["text"], counts=seen["count"].to_numpy().astype(np.int64)
        )
        known, counts = self.coding.levels.alias("text"), np.asarray(self.coding.counts)
        levels, places = known, pl.Series(np.arange(len(known), dtype=np.int32))
        if coding:
            levels = pl.concat([known, seen["text"].filter(~seen["text"].is_in(known.implode()))])
            places = seen["text"].cast(pl.Enum(levels)).to_physical().cast(pl.Int32)
        all_counts = np.append(counts, np.ones(len(levels) - len(known), np.int64))
        right = (
            corrections(levels, all_counts, len(known))
            if is_text(column.dtype)
            else np.arange(len(levels))
        )
        regular = all_counts[(right == np.arange(len(right))) & (all_counts > 1)]
        is_closed = len(regular) > 0 and regular.min() >= _CLOSED_VOCABULARY_ROWS
        self._places = pl.concat(  # in slices, since a look-up takes several times their memory
            values.slice(start, _SLICE_ROWS).replace_strict(
                seen["value"], places, default=-1, return_dtype=pl.Int32
            )
            for start in range(0, max(len(values), 1), _SLICE_ROWS)
        ).to_numpy()
        self._misspelled = np.append(right != np.arange(len(right)), False)
        self._stray = self._misspelled | np.append(is_closed & (all_counts == 1), False)
        self.numbers = np.append(np.where(right < len(known), right, -2.0), np.nan)[self._places]
        self._shown = min(len(known), _MOST_DIMENSIONS) * has_dimensions

    @property
    def dimensions(self) -> list[Floats]:
        """One for each of the commonest levels. The last one is for all the rest too."""
        places = np.where(
            self.numbers < 0, self._shown - 1, np.minimum(self.numbers, self._shown - 1)
        )
        return [np.where(np.isnan(places), np.nan, places == level) for level in range(self._shown)]

    @property
    def has_sign(self) -> bool:
        return False

    def strays(self, rows: Ints) -> Bools | None:
        return self._stray[self._places[rows]]

    def misspelled(self, rows: Ints) -> Bools:
        return self._misspelled[self._places[rows]]

    def show_rows(self, rows: Ints, gaps: Floats) -> list[str]:
        return [text or "null" for text in _as_text(self.column.gather(rows))]

    def show(self, numbers: Floats, gaps: Floats) -> list[str]:
        return self.coding.levels.alias("").gather(numbers.astype(np.int64)).to_list()


def make_feature(column: pl.Series, role: Role, coding: Coding | None, one_hot: bool) -> Feature:
    if role == "category":
        if coding.counts is not None if coding else not _is_indicator(column.alias("")):
            return Category(column, coding, one_hot)
        return Indicator(column, coding)
    return (Time if role == "time" else Feature)(column, coding)


def _is_indicator(column: pl.Series) -> bool:
    if not column.dtype.is_numeric():
        return column.dtype == pl.Boolean
    numbers = column.cast(pl.Float64).drop_nans()
    return ((numbers == 0) | (numbers == 1)).all()


def _category_text(column: pl.Series) -> pl.Series:
    whole = column.dtype.is_float() and (column.drop_nans() % 1 == 0).all()
    return as_text(column.cast(pl.Int64, strict=False) if whole else column)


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
    if is_text(column.dtype):
        raise ColumnError(f"Feature {column.name!r} is text, but had type {dtype} in the model.")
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
    finest = min(gap, max(abs(number), gap / 1000)) or gap
    decimals = max(2, 2 - math.floor(math.log10(finest)))
    text = repr(rounded := round(number, decimals) + 0.0)  # far faster, but for its exponents
    return np.format_float_positional(rounded, trim="-") if "e" in text else text.removesuffix(".0")


def as_text(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Duration):
        return values.dt.to_string("polars")
    if values.dtype.is_temporal() and not fits_python(values).all():
        return time_text(values)
    return values.cast(pl.String)


def _as_text(values: pl.Series) -> list[str]:
    if isinstance(values.dtype, pl.Datetime) and fits_python(values).all():
        return values.dt.to_string("%Y-%m-%d %H:%M:%S%.f").to_list()
    return as_text(values).to_list()
