"""A column's cells as Python values or as text, with nothing rounded and nothing refused.

Left alone, Polars panics on an infinite date, Python holds only the years 1 to 9999 and no
nanoseconds, and Polars writes an infinite number to JSON as null.
"""

import io
import re
import uuid
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

_PER_DAY = {"D": 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
# In days from 1970, with a day to spare for time zones: years 1 to 9999, and about ±260,000.
_PYTHON_DAYS, _POLARS_DAYS = (-719_161, 2_932_895), (-95_000_000, 94_000_000)
_TIMEDELTA_DAYS = 999_999_999
_NUMBER = uuid.uuid4().hex  # marks a number in a column of text; no user's text starts with it
_MARKED_NUMBER = re.compile(f'"{_NUMBER}([^"]*)"'.encode())


def to_python(column: pl.Series, exact: bool = True) -> list[Any]:
    """`to_list`, but a time that Python cannot hold is ISO text.

    Without `exact`, nanoseconds and a decimal's 39th digit are dropped as `to_list` drops them.
    """
    column = stored(column)
    dtype = column.dtype
    cells: list[Any]
    if isinstance(dtype, pl.Struct) and dtype.fields:
        fields = [to_python(field, exact) for field in column.struct.unnest()]
        names = column.struct.fields
        cells = [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)]
    elif isinstance(dtype, pl.List | pl.Array | pl.Map):
        lists = _as_lists(column)
        items = iter(to_python(lists.explode(empty_as_null=False, keep_nulls=False), exact))
        cells = [list(islice(items, length or 0)) for length in lists.list.len()]
        if isinstance(dtype, pl.Map):
            cells = [{_key(item["key"]): item["value"] for item in cell} for cell in cells]
    elif dtype.is_temporal():
        fits = fits_python(column, exact)
        if fits.all():
            return column.to_list()
        pairs = zip(_only(column, fits), time_text(_only(column, ~fits)), strict=True)
        return [text or value for value, text in pairs]
    elif dtype.is_decimal() and exact:
        return [text and Decimal(text) for text in column.cast(pl.String)]
    else:
        return column.to_list()
    return [None if null else cell for cell, null in zip(cells, column.is_null(), strict=True)]


def to_rows(frame: pl.DataFrame) -> list[tuple[Any, ...]]:
    return list(zip(*map(to_python, frame), strict=True))


def fits_python(times: pl.Series, exact: bool = True) -> pl.Series:
    unit, ticks = _unit(times), times.alias("").to_physical()
    if isinstance(times.dtype, pl.Duration):
        fits = (ticks // _PER_DAY[unit]).abs() <= _TIMEDELTA_DAYS
    else:
        fits = (ticks // _PER_DAY[unit]).is_between(*_PYTHON_DAYS)
    return fits & (ticks % 1000 == 0) if exact and unit == "ns" else fits


def time_text(times: pl.Series) -> pl.Series:
    """ISO 8601, or "infinity" and "-infinity" for the values that DuckDB gives that meaning."""
    times, dtype = times.alias(""), times.dtype
    if not isinstance(dtype, pl.Date | pl.Datetime):
        return times.dt.to_string("iso")
    zone = getattr(dtype, "time_zone", None)
    layout = "%Y-%m-%d" + "T%H:%M:%S%.f" * (dtype != pl.Date) + "%:z" * bool(zone)
    fits = _fits_polars(times)
    text, far = _only(times, fits).dt.to_string(layout), (~fits).arg_true()
    ticks, end = times.to_physical().gather(far).to_numpy().astype(np.int64), _infinity(times)
    spelled = np.datetime_as_string(
        ticks.view(f"M8[{_unit(times)}]"), timezone="UTC" if zone else "naive"
    )
    spelled = np.select([ticks >= end, ticks <= -end], ["infinity", "-infinity"], spelled)
    return text.scatter(far, pl.Series(spelled, dtype=pl.String))


def json_lines(frame: pl.DataFrame) -> bytes:
    """JSON has no infinity, so it is the text "inf", as NaN is "nan"."""
    buffer = io.BytesIO()
    written = pl.DataFrame([writable(column, in_json=True) for column in frame])
    written.write_ndjson(buffer)
    lines = buffer.getvalue()
    return lines if written.schema == frame.schema else _MARKED_NUMBER.sub(rb"\1", lines)


def to_json(column: pl.Series) -> pl.Series:
    lines = json_lines(column.alias("v").to_frame()).decode().split("\n")[:-1]
    text = pl.Series(lines, dtype=pl.String).str.strip_prefix('{"v":').str.strip_suffix("}")
    return _only(text, stored(column).is_not_null()).alias(column.name)


def writable(column: pl.Series, in_json: bool = False) -> pl.Series:
    """The column, with text at any depth for what Polars would not write as it is."""
    name, column = column.name, stored(column)
    dtype = column.dtype
    if isinstance(dtype, pl.Struct) and dtype.fields:
        fields = pl.DataFrame([writable(field, in_json) for field in column.struct.unnest()])
        column = _only(fields.to_struct(), column.is_not_null())
    elif isinstance(dtype, pl.List | pl.Array | pl.Map):
        lists = _as_lists(column)
        items = writable(lists.explode(empty_as_null=False, keep_nulls=False), in_json)
        if isinstance(dtype, pl.Map):  # JSON's keys are text
            key, value = items.struct.unnest()
            key = to_json(key) if key.dtype.is_nested() else key.cast(pl.String)
            items = pl.DataFrame([key.str.strip_prefix(_NUMBER), value]).to_struct()
        column = _regrouped(items, lists)
        column = column.cast(pl.Map(pl.String, value.dtype)) if dtype == pl.Map else column
    elif isinstance(dtype, pl.Date | pl.Datetime) and not _fits_polars(column).all():
        column = time_text(column)
    elif isinstance(dtype, pl.Binary):
        column = column.bin.encode("hex")
    elif in_json and dtype.is_float() and not (finite := column.is_finite()).all():
        text = column.cast(pl.String)
        column = (_NUMBER + text).zip_with(finite, text.str.to_lowercase())
    return column.alias(name)


def stored(column: pl.Series) -> pl.Series:
    """With no name, since Series methods read one such as ^a.*$ as a pattern."""
    column = column.alias("")
    return column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column


def _as_lists(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Map):
        return column.map.entries()
    return column.arr.to_list() if isinstance(column.dtype, pl.Array) else column


def _regrouped(items: pl.Series, like: pl.Series) -> pl.Series:
    lengths = like.list.len().cast(pl.Int64)
    owners = np.repeat(np.arange(len(like)), lengths.fill_null(0).to_numpy())
    filled = pl.DataFrame({"owner": owners, "items": items}).group_by("owner").agg("items")
    every = pl.DataFrame({"owner": np.arange(len(like))})
    lists = every.join(filled, "owner", "left", maintain_order="left")["items"]
    return _only(lists.fill_null(pl.lit([], lists.dtype)), lengths.is_not_null())


def _only(column: pl.Series, kept: pl.Series) -> pl.Series:
    return pl.select(pl.when(kept).then(column)).to_series()


def _key(key: Any) -> Any:
    return key if isinstance(key, str | int | float) else str(key)


def _fits_polars(times: pl.Series) -> pl.Series:
    ticks, day, end = times.to_physical(), _PER_DAY[_unit(times)], _infinity(times)
    return ticks.is_between(
        max(_POLARS_DAYS[0] * day, 1 - end), min(_POLARS_DAYS[1] * day, end - 1)
    )


def _unit(times: pl.Series) -> str:
    return "D" if times.dtype == pl.Date else getattr(times.dtype, "time_unit", "ns")


def _infinity(times: pl.Series) -> int:
    return 2**31 - 1 if times.dtype == pl.Date else 2**63 - 1


def is_known_zone(zone: str | None) -> bool:
    try:
        pl.Series(dtype=pl.Int64).cast(pl.Datetime("us", zone))
    except pl.exceptions.ComputeError:
        return False
    return True
