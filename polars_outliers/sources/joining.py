"""One table from many parts. Each column gets a type that keeps every part's values."""

import polars as pl

from polars_outliers.columns.names import by_name
from polars_outliers.columns.number_times import to_time
from polars_outliers.columns.roles import is_identifier, is_text
from polars_outliers.errors import ColumnError
from polars_outliers.sources.parts import Need, Needs, Part, by_type, column_of
from polars_outliers.sources.retyping import retype
from polars_outliers.sources.spelling import MixedError, Spelling

_EXACT_IN_FLOATS = 2**53
Types = dict[pl.DataType, list[Part]]


def join(parts: list[Part], needs: Needs, spelling: Spelling, notes: list[str]) -> pl.LazyFrame:
    names = list(dict.fromkeys(name for part in parts for name in part.schema))
    for name in names:
        _forget_empty_types(parts, name)
    mixed = retype(parts, needs, spelling)
    for name in names:
        role = needs.roles.get(name)
        for dtype, holders in by_type(parts, name).items():
            if role is Need.TIME and dtype.is_numeric():
                _numbers_to_times(holders, name, spelling.date_format)
        types = by_type(parts, name)
        is_retyped = needs.is_check and role is Need.VALUE and len(types) > 1
        if not (error := mixed.get(name, _to_one_type(types, name, role))):
            continue
        if role and not (needs.takes_any and is_retyped):
            raise MixedError(f"{error} Correct that first.")
        if not needs.takes_any:
            notes.append(f"{error} It is not judged.")
    if all(part.is_text for part in parts):
        rows = [part.rows for part in parts if isinstance(part.rows, pl.DataFrame)]
        return pl.concat(rows, how="diagonal_relaxed", rechunk=len(rows) > 1).lazy()
    return pl.concat((part.rows.lazy() for part in parts), how="diagonal_relaxed")


def _forget_empty_types(parts: list[Part], name: str) -> None:
    """A writer gives a column with no values any type, which must not change the other files'."""
    stored = by_type((part for part in parts if name not in part.untyped), name)
    untyped = [part for part in parts if name in part.untyped]
    groups = [*stored.values(), *[untyped] * bool(untyped)]
    if len(groups) > 1:
        empty = [group for group in groups if not _any(group, name, pl.first().is_not_null())]
        for group in empty[len(empty) == len(groups) :]:
            for part in group:
                part.compute(name, pl.lit(None), pl.Null())
                part.untyped.discard(name)


def _any(parts: list[Part], name: str, condition: pl.Expr) -> bool:
    return not column_of(parts, name).filter(condition).head(1).collect().is_empty()


def _numbers_to_times(parts: list[Part], name: str, date_format: str | None) -> None:
    """Files are read together while one reading fits them."""
    dtype = parts[0].schema[name]
    number = by_name(name).fill_nan(None) if dtype.is_float() else by_name(name)
    numbers = column_of(parts, name).select(number).drop_nulls()
    low, high = numbers.select(low=number.min(), high=number.max()).collect().row(0)
    times = pl.lit(None, pl.Datetime("us"))
    try:
        times = times if low is None else to_time(number, dtype, low, high, date_format)
        if len(unread := numbers.filter(times.is_null()).head(1).collect()):
            raise ColumnError(f"{unread.item()} is not a time. Correct it, or give date_format.")
    except ColumnError as error:
        if len(parts) == 1:
            raise ColumnError(f"{parts[0].origin}, column {name!r}: {error}") from None
        for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :]):
            _numbers_to_times(half, name, date_format)
    else:
        result = numbers.select(times).collect_schema().dtypes()[0]
        for part in parts:
            part.compute(name, times, result)


def _to_one_type(types: Types, name: str, role: Need | None) -> MixedError | None:
    """Where no type fits all, the column is text. Returns why, unless text is what it is for."""
    types.pop(pl.Null(), None)
    if len(types) < 2 and not (role is Need.TEXT and not all(map(is_text, types))):
        return None
    common = None if role is Need.TEXT else _common_type(types, name, role)
    is_flat = not any(dtype.is_nested() or dtype in (pl.Binary, pl.Object) for dtype in types)
    for dtype, parts in types.items():
        values = _as_text(name, dtype) if common is None else _as(name, dtype, common, role)
        for part in parts * (dtype != (common or pl.String)):
            part.compute(name, values, common or pl.String())
    are_categories = any(map(is_text, types)) and not any(dtype.is_float() for dtype in types)
    are_labels = role in (Need.KEY, Need.TEXT) or (role is Need.VALUE and are_categories)
    if common or (is_flat and are_labels and not all(dtype.is_temporal() for dtype in types)):
        return None
    found = (f"{dtype} in {parts[0].origin}" for dtype, parts in types.items())
    return MixedError(f"Column {name!r} is {', but '.join(found)}.")


def _common_type(types: Types, name: str, role: Need | None) -> pl.DataType | None:
    if all(map(is_text, types)):
        return pl.String()
    if all(isinstance(dtype, pl.Date | pl.Datetime) for dtype in types):
        zones = {dtype.time_zone for dtype in types if isinstance(dtype, pl.Datetime)}
        if len(zones) == 1:
            return pl.Datetime("us", zones.pop())
        return None if None in zones else pl.Datetime("us", "UTC")
    are_numbers = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types)
    if not are_numbers and len({dtype.base_type() for dtype in types}) > 1:
        return None
    try:
        nothing = (pl.DataFrame(schema={name: dtype}) for dtype in types)
        common = pl.concat(nothing, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        return None
    if common.is_float() and role is not Need.QUANTITY:
        value = pl.first().cast(pl.Float64).fill_nan(None)
        exact = [parts for dtype, parts in types.items() if not dtype.is_float()]
        if any(_any(parts, name, value.abs() >= _EXACT_IN_FLOATS) for parts in exact):
            is_broken = (value != value.floor()) | (value.abs() >= 2.0**63)
            if not any(_any(parts, name, is_broken) for parts in types.values()):
                return pl.Int64()
            return None if role is Need.KEY or is_identifier(name) else common
    return common


def _as(name: str, dtype: pl.DataType, common: pl.DataType, role: Need | None) -> pl.Expr:
    column = by_name(name)
    if isinstance(common, pl.Datetime) and common.time_zone and dtype == pl.Date:
        midnight = column.cast(pl.Datetime("us"))
        return midnight.dt.replace_time_zone(
            common.time_zone, ambiguous="earliest", non_existent="null"
        )
    if dtype.is_float() and common.is_integer():
        return column.fill_nan(None)
    if dtype == pl.Float32 and role is Need.KEY:  # widened, 1.1 would be 1.100000024
        return column.cast(pl.String)
    return column


def _as_text(name: str, dtype: pl.DataType) -> pl.Expr:
    column = by_name(name)
    if dtype.is_float() or dtype.is_decimal():  # the key 7.0 is "7"
        column = column.fill_nan(None) if dtype.is_float() else column
        whole = column.cast(pl.Int128, strict=False).cast(pl.String)
        return pl.when(column == column.floor()).then(whole).fill_null(column.cast(pl.String))
    if dtype.is_nested():
        return pl.when(column.is_not_null()).then(pl.struct(column).struct.json_encode())
    if dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.dt.to_string("iso") if dtype == pl.Duration else column
