"""Numbers as times: day keys such as 20260301, epoch counts and spreadsheet serial dates."""

import re
import time
from datetime import datetime

import polars as pl

from polars_outliers.errors import ColumnError

_DAY = 86_400
_SERIAL_1970 = 25_569  # spreadsheets count days from 1899-12-30
_PER_SECOND = {"epoch_s": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9}
COUNTS = (*_PER_SECOND, "epoch_days", "spreadsheet")
# 1980 to 2100, in seconds. No number lies in this span in two of the units that are detected.
_FIRST, _LAST = 315_532_800, 4_102_444_800
_KEYS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_WIDTHS = {"%Y": 4, "%j": 3, "%3f": 3}  # other fields have two digits
_FIELD = r"%3f|%[YymdjHMS]"


def reads_numbers(date_format: str | None) -> bool:
    return date_format in (*COUNTS, "%s") or bool(re.fullmatch(f"({_FIELD})+", date_format or ""))


def to_time(
    column: pl.Expr, dtype: pl.DataType, low: float, high: float, date_format: str | None = None
) -> pl.Expr:
    """The times that a column of numbers from `low` to `high` stands for; null where there is none.

    Whole days are Dates, and epoch counts are in UTC. A range that shows no one reading is refused.
    """
    if dtype in (pl.Float16, pl.Float32) and high > 2**24:
        raise ColumnError(f"{dtype} has too few digits for times such as {high:.0f}.")
    form = date_format if date_format and reads_numbers(date_format) else detect_form(low, high)
    exact = dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale)
    number = column.cast(pl.Int64 if exact else pl.Float64, strict=False)
    if form in ("spreadsheet", "epoch_days"):
        days = number - _SERIAL_1970 * (form == "spreadsheet")
        # An hour is no exact decimal fraction of a day, so 02:00 would fall just before its window.
        times = _from_epoch((days * _DAY).round(), 1)
        return times.cast(pl.Date) if exact else times
    if form == "%s":
        return _from_epoch(number, 1)
    if form in _PER_SECOND:
        return _from_epoch(number, _PER_SECOND[form]).dt.replace_time_zone("UTC")
    return _from_key(number if exact else pl.when(number == number.floor()).then(number), form)


def detect_form(low: float, high: float) -> str:
    layout = _KEYS.get(len(f"{low:.0f}"), "")
    are_keys = [_is_key(end, layout) for end in (low, high)]
    if all(are_keys) and "1900" <= f"{low:.0f}" < "2100":
        return layout
    spans = {form: (low / unit, high / unit) for form, unit in _PER_SECOND.items()}
    spans["spreadsheet"] = ((low - _SERIAL_1970) * _DAY, (high - _SERIAL_1970) * _DAY)
    for form, (first, last) in spans.items():
        # Hour keys with a mistyped one among them would pass for seconds that are yet to come.
        if first >= _FIRST and last < _LAST and not (any(are_keys) and first > time.time()):
            return form
    raise ColumnError(
        f"Numbers from {low} to {high} are not clearly one kind of time. Correct stray values, or "
        f"give date_format: a layout such as '%Y%m%d', or one of {', '.join(COUNTS)}."
    )


def _is_key(number: float, layout: str) -> bool:
    try:
        return datetime.strptime(digits := f"{number:.0f}", layout).strftime(layout) == digits
    except ValueError:
        return False


def _from_epoch(count: pl.Expr, per_second: int) -> pl.Expr:
    in_calendar = (count / per_second).is_between(-62_135_596_800, 253_402_300_799)  # years 1-9999
    micros = count // 1000 if per_second > 10**6 else (count * (10**6 // per_second)).round()
    return pl.when(in_calendar).then(micros).cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def _from_key(key: pl.Expr, layout: str) -> pl.Expr:
    width = sum(_WIDTHS.get(field, 2) for field in re.findall(_FIELD, layout))
    digits = key.cast(pl.Int64, strict=False).cast(pl.String)
    # A number drops the zero in front of a day or a month. In a year, a digit is missing.
    digits = digits if layout.startswith("%Y") else digits.str.zfill(width)
    digits = pl.when(digits.str.len_bytes() == width).then(digits)
    if "%H" not in layout:
        return digits.str.to_date(layout, strict=False)
    if "%M" not in layout:  # Polars reads no hour without its minutes
        digits, layout = digits + "00", layout + "%M"
    return digits.str.to_datetime(layout, time_unit="us", strict=False)
