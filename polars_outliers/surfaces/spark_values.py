"""Spark's types, time zones and collations in Polars' terms."""

import re

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, functions, types
from pyspark.sql.pandas.types import to_arrow_type

from polars_outliers.columns.values import is_known_zone

_BINARY = "UTF8_BINARY"
_READABLE = (
    *(types.NumericType, types.BooleanType, types.StringType, types.BinaryType, types.NullType),
    *(types.DateType, types.TimestampType, types.TimestampNTZType, types.DayTimeIntervalType),
)
# Polars knows only the tz database, where these zones have kept one offset since 1986 at least.
_ZONE_OF_OFFSET = {
    "Z": "UTC",
    "UT": "UTC",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+09:30": "Australia/Darwin",
    "-09:30": "Pacific/Marquesas",
    **{f"{hours:+03}:00": f"Etc/GMT{-hours:+}" for hours in range(-12, 15)},
}


def polars_type(kind: types.DataType) -> pl.DataType:
    if not isinstance(kind, _READABLE):
        return pl.Object()
    return pl.Series(pa.nulls(0, to_arrow_type(kind, timezone="UTC"))).dtype


def session_zone(session: SparkSession) -> str | None:
    """The session's zone under a name that Polars knows, if it has one."""
    # Spark spells PST out as America/Los_Angeles, and GMT+8 as GMT+08:00.
    zone = session.sql("SELECT date_format(now(), 'VV')").collect()[0][0]
    zone = _ZONE_OF_OFFSET.get(re.sub(r"^(GMT|UTC|UT)(?=[+-])", "", zone), zone)
    return zone if is_known_zone(zone) else None


def is_collated(kind: types.DataType) -> bool:
    return isinstance(kind, types.StringType) and kind.collation != _BINARY


def with_one_spelling(frame: DataFrame, name: str, new: str, known: pl.Series | None) -> DataFrame:
    """Add a column in which texts that are equal under the collation have one spelling.

    That is a `known` spelling, or else the commonest. Known spellings stay apart.
    """
    own, labels = functions.collate(name, _BINARY), [] if known is None else known.to_list()
    spellings = frame.sparkSession.createDataFrame(
        pa.table({"spelling": pa.array(labels, pa.string())})
    ).selectExpr("spelling", "0L AS count", "false AS is_new")
    if not frame.isStreaming:  # a stream cannot be counted
        counts = frame.groupBy(own.alias("spelling")).count()
        spellings = spellings.union(counts.withColumn("is_new", functions.lit(True)))
    collated = functions.collate("spelling", frame.schema[name].dataType.collation)
    sets = spellings.groupBy(collated.alias("text")).agg(
        functions.expr("min(struct(is_new, -count, spelling)).spelling AS chosen"),
        functions.expr("collect_list(if(is_new, NULL, spelling)) AS known"),
    )
    chosen = functions.when(~functions.array_contains("known", own), functions.col("chosen"))
    return frame.join(sets, functions.col(name) == functions.col("text"), "left").select(
        *frame.columns, functions.coalesce(chosen, own).alias(new)
    )
