"""The same calls on a Spark DataFrame. Only the columns that a call reads become Polars columns."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema, to_arrow_type

from polars_outliers.detectors.base import Detector, RowDetector
from polars_outliers.detectors.collective import Collective
from polars_outliers.errors import OptionError
from polars_outliers.models.model import Model
from polars_outliers.surfaces.frames import prepare
from polars_outliers.table.columns import Schema, expand, refuse_taken_names, select_columns
from polars_outliers.windows import results
from polars_outliers.windows.plan import make_plan
from polars_outliers.windows.source import Parts

T = TypeVar("T")
_BATCH_ROWS = 250_000  # Spark's own 10,000 would spend the time on calls
_READABLE = (
    *(types.NumericType, types.BooleanType, types.StringType, types.BinaryType, types.NullType),
    *(types.DateType, types.TimestampType, types.TimestampNTZType, types.DayTimeIntervalType),
)


@dataclass(frozen=True)
class _Reader:
    """Turns Arrow into the columns that a call reads, with times in the session's zone."""

    schema: Schema
    aliases: list[str]

    def __call__(self, table: pa.Table) -> pl.DataFrame:
        columns = table.select(self.aliases).rename_columns(list(self.schema))
        return pl.DataFrame(columns).cast(pl.Schema(self.schema))


class SparkParts(Parts):
    def __init__(self, frame: DataFrame, detector: Detector) -> None:
        zone = frame.sparkSession.conf.get("spark.sql.session.timeZone")
        # PySpark's Arrow functions fail on a name with a dot in it.
        self.aliases = {name: f"c{place}" for place, name in enumerate(frame.columns)}
        self.frame = frame.toDF(*self.aliases.values())
        self.schema = {field.name: _polars_type(field.dataType, zone) for field in frame.schema}
        named = [
            name
            for option in detector.column_options
            for name in expand(self.schema, getattr(detector, option), option)
        ]
        if isinstance(detector, RowDetector):
            named += select_columns(self.schema, detector).features
        needed = {name: self.schema[name] for name in named}
        self.read = _Reader(needed, [self.aliases[name] for name in needed])

    def collect_schema(self) -> pl.Schema:
        return pl.Schema(self.schema)

    def collect(self) -> pl.DataFrame:
        return self.read(self._narrow().toArrow())

    def map_parts(self, summarise: Callable[[Iterable[pl.DataFrame]], T]) -> Iterator[T]:
        read = self.read

        def on_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            summary = summarise(map(read, _gathered(batches)))
            yield pa.record_batch({"summary": [zlib.compress(pickle.dumps(summary), 1)]})

        # These pickles come from this job's own executors, as does every result in PySpark.
        summaries = self._narrow().mapInArrow(on_partition, "summary binary").collect()
        for (summary,) in summaries:
            yield pickle.loads(zlib.decompress(summary))
        if not summaries:
            yield summarise([])

    def _narrow(self) -> DataFrame:
        return self.frame.select(self.read.aliases)


def on_spark(frame: DataFrame, detector: Detector, model: Model | None) -> DataFrame:
    parts = SparkParts(frame, detector)
    if isinstance(detector, Collective):
        return _collective(parts, detector, model)
    scorer = prepare(parts.schema, detector, model)
    if model:
        return _with_results(parts, scorer.added, scorer.run)
    if not (keys := expand(parts.schema, detector.group_by, "group_by")):
        raise OptionError(
            f"On Spark, {detector.name} needs group_by, since a group must fit on one machine. "
            "For one population, fit a model on a sample and score the table with it."
        )
    # Many groups share one call, which is far cheaper than a call each.
    count = int(frame.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1)
    bucket = functions.pmod(
        functions.xxhash64(*(parts.aliases[key] for key in keys)), functions.lit(count)
    )
    schema, names = _extended(parts, scorer.added)
    arrow_schema = to_arrow_schema(schema, timezone="UTC")
    read, cluster = parts.read, "outlier_cluster" + detector.suffix

    def on_bucket(key: tuple[pa.Scalar, ...], table: pa.Table) -> pa.Table:
        added = scorer.run(read(table))
        if cluster in added:
            added = added.with_columns(
                (added[cluster].cast(pl.Int64) - 1) * count + key[0].as_py() + 1
            )
        return _append(table, added).cast(arrow_schema)  # Spark takes times back in UTC only

    return parts.frame.groupBy(bucket).applyInArrow(on_bucket, schema).toDF(*names)


def _collective(parts: SparkParts, detector: Collective, model: Model | None) -> DataFrame:
    """The executors count, and the driver judges the counts, so every window has its say."""
    plan, fitted = make_plan(parts.schema, detector), model and model.fitted
    refuse_taken_names(plan.keys, plan.added)
    verdicts = results.judge(parts, plan, fitted)  # type: ignore[arg-type]
    if detector.output == "rows":
        return _with_results(parts, plan.added, results.RowVerdicts(verdicts))
    windows = _to_arrow(results.window_table(verdicts)[1])
    return parts.frame.sparkSession.createDataFrame(windows, _fields(windows.schema))


def _with_results(
    parts: SparkParts, added: Schema, run: Callable[[pl.DataFrame], pl.DataFrame]
) -> DataFrame:
    read = parts.read

    def on_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in _gathered(batches):
            yield from _append(table, run(read(table))).to_batches()

    schema, names = _extended(parts, added)
    return parts.frame.mapInArrow(on_partition, schema).toDF(*names)


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= _BATCH_ROWS:
            yield pa.Table.from_batches(waiting)
            waiting = []
    if waiting:
        yield pa.Table.from_batches(waiting)


def _append(table: pa.Table, added: pl.DataFrame) -> pa.Table:
    columns = _to_arrow(added)
    return pa.table(table.columns + columns.columns, table.column_names + columns.column_names)


def _to_arrow(frame: pl.DataFrame) -> pa.Table:
    """Spark has no unsigned integers, and expects its own kinds of text and time."""
    table = frame.cast({pl.UInt32: pl.Int64}).to_arrow(compat_level=pl.CompatLevel.oldest())
    return table.cast(to_arrow_schema(_fields(table.schema), timezone="UTC"))


def _fields(schema: pa.Schema) -> types.StructType:
    return types.StructType(
        [
            types.StructField(f.name, from_arrow_type(f.type, prefer_timestamp_ntz=True))
            for f in schema
        ]
    )


def _extended(parts: SparkParts, added: Schema) -> tuple[types.StructType, list[str]]:
    """The result's schema under the aliases, and its real names."""
    refuse_taken_names(map(str.lower, parts.schema), map(str.lower, added))
    new = _fields(_to_arrow(pl.DataFrame(schema=added)).schema)
    return types.StructType(parts.frame.schema.fields + new.fields), [*parts.schema, *added]


def _polars_type(kind: types.DataType, zone: Any) -> pl.DataType:
    if isinstance(kind, types.TimestampType):
        return pl.Datetime("us", zone)
    return (
        pl.Series(pa.nulls(0, to_arrow_type(kind))).dtype
        if isinstance(kind, _READABLE)
        else pl.Object()
    )
