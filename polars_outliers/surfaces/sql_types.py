"""DuckDB's values as Polars values, the same under each of DuckDB's Arrow settings."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from polars_outliers.columns.values import is_known_zone
from polars_outliers.errors import OptionError

_WIDE_INTEGERS = {"HUGEINT": pl.Int128(), "UHUGEINT": pl.UInt128()}
_NEWEST = pl.CompatLevel.newest()  # spares text a copy
_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])


def to_series(array: pa.Array, sql_type: str = "", is_label: bool = False) -> pl.Series:
    """A label is only ever compared, so it must keep all that tells it from another."""
    if sql_type in _WIDE_INTEGERS:
        # An extension type, or a 38-digit decimal that holds the bits whether they fit or not.
        words = getattr(array, "storage", array).view(pa.binary(16))
        return pl.Series(words).bin.reinterpret(dtype=_WIDE_INTEGERS[sql_type])
    column = pl.Series(_plain(array))
    if sql_type == "BIGNUM":
        whole = column.cast(pl.Int128, strict=False)
        if whole.null_count() == column.null_count():
            return whole
        return column if is_label else column.cast(pl.Float64)
    if sql_type == "TIME WITH TIME ZONE" and not is_label:
        return column.str.extract(r"^([\d:.]+)").str.to_time("%H:%M:%S%.f", strict=False)
    return column


def as_one_list(column: pl.Series | None, kind: pl.DataType) -> pa.Array:
    """No list at all for a column of nulls: unpacking fills it in."""
    if column is None or 0 < column.null_count() == len(column):
        return pa.nulls(1, pa.large_list(pl.Series(dtype=kind).to_arrow(compat_level=_NEWEST).type))
    values = column.cast(kind).rechunk().to_arrow(compat_level=_NEWEST)
    return pa.LargeListArray.from_arrays([0, len(values)], values)


def as_literal(column: pl.Series) -> pl.Series:
    """As text that DuckDB casts back."""
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds().cast(pl.String) + " microseconds"
    return column.cast(pl.String)


def castable(column: pl.Series, sql_type: str) -> pl.Series:
    """Bytes as the text that DuckDB casts back to them, since JSON has no bytes."""
    if column.dtype != pl.Binary:
        return column
    if sql_type == "BIT":  # the first byte counts the bits of padding
        return column.map_elements(
            lambda bits: "".join(f"{byte:08b}" for byte in bits[1:])[bits[0] :], pl.String
        )
    return column.bin.encode("hex").str.replace_all("..", r"\x$0")


def _plain(array: pa.Array) -> pa.Array:
    """Without the Arrow types that Polars lacks, at any depth."""
    kind = array.type
    if isinstance(kind, pa.Bool8Type):
        return array.storage.cast(pa.bool_())
    if isinstance(kind, pa.BaseExtensionType):
        return array.storage
    if pa.types.is_interval(kind):
        # Polars has no calendar intervals. A month is 30 days, as when DuckDB compares them.
        parts = np.frombuffer(array.buffers()[1], _INTERVAL, len(array), array.offset * 16)
        days = 30 * parts["months"].astype(np.int64) + parts["days"]
        microseconds = days * 86_400_000_000 + parts["nanoseconds"] // 1000
        return pa.array(microseconds, pa.duration("us"), mask=np.asarray(array.is_null()))
    if pa.types.is_timestamp(kind) and not is_known_zone(kind.tz):
        raise OptionError(
            f"The connection's TimeZone, {kind.tz!r}, is not in the tz database. "
            "Set it to a name such as 'America/Los_Angeles' or 'UTC'."
        )
    if not pa.types.is_nested(kind):
        return array
    nulls = array.is_null()
    if pa.types.is_struct(kind) or pa.types.is_union(kind):
        members = [_plain(array.field(place)) for place in range(kind.num_fields)]
        return pa.StructArray.from_arrays(members, [field.name for field in kind], mask=nulls)
    if pa.types.is_map(kind):
        items, offsets = _plain(array.values), array.offsets.to_numpy()
    else:
        items = _plain(array.flatten())
        offsets = np.append(0, np.cumsum(pc.list_value_length(array).fill_null(0)))
    return pa.LargeListArray.from_arrays(offsets, items, mask=nulls)
