"""The same calls on a Spark DataFrame. Only the columns that a call reads become Polars columns."""

import copyreg
import io
import pickle
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, Window, functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema

from polars_outliers.bound import Bound, Fitted, Parts, Scope, Scorer, known_text
from polars_outliers.columns.names import Schema
from polars_outliers.columns.results import TIME_RESULTS, refuse_taken_names
from polars_outliers.errors import ColumnError, OptionError
from polars_outliers.methods import VIEWS, WITH_MODELS, bind
from polars_outliers.options import Method
from polars_outliers.surfaces.spark_values import (
    is_collated,
    polars_type,
    session_zone,
    with_one_spelling,
)
from polars_outliers.windows.monitor import Monitor

T = TypeVar("T")
_BATCH_ROWS = 250_000  # Spark's own 10,000 would spend the time on calls
_SAMPLE_ROWS = 100_000  # a few megabytes for each task
_RANK = "rank"  # no alias has this name
_DEFAULT_PARTITIONS = 200  # Spark's own default


@dataclass(frozen=True)
class _Reader:
    """Turns Arrow into the columns that a call reads, with times in the session's zone."""

    schema: Schema
    aliases: list[str]

    def __call__(self, table: pa.Table) -> pl.DataFrame:
        columns = [_in_utc(table[alias]) for alias in self.aliases]
        return pl.DataFrame(pa.table(columns, list(self.schema))).cast(pl.Schema(self.schema))


class SparkParts(Parts):
    """`frame` has the user's columns under aliases, then stand-ins for some that the call reads."""

    def __init__(self, frame: DataFrame, method: Method, fitted: Fitted | None = None) -> None:
        self.names = frame.columns
        # PySpark's Arrow functions fail on a name with a dot in it, and names can repeat.
        self.frame = frame.toDF(*(f"c{place}" for place in range(len(self.names))))
        self.fields = dict(zip(self.names, self.frame.schema, strict=True))
        self.schema = {name: polars_type(field.dataType) for name, field in self.fields.items()}
        for field in frame.schema:  # of namesakes, the one that could be a default feature
            if isinstance(field.dataType, types.NumericType):
                self.schema[field.name] = polars_type(field.dataType)
        # monitor watches text as it is spelled, and of a type that cannot be read, the nulls.
        watches = isinstance(method, Monitor)
        opaque = [name for name in self.schema if watches and self.schema[name] == pl.Object]
        self.schema |= dict.fromkeys(opaque, pl.List(pl.Boolean))
        reads = bind(method.during(None, None, None), self.schema, fitted).reads
        self._refuse_repeated(reads)
        self.aliases = {name: self.fields[name].name for name in reads}
        self._follow_session_zone(method.timing.get("time_zone"))
        self.bound, known = bind(method, self.schema, fitted), known_text(fitted)
        for name, alias in self.aliases.items():
            if name in opaque:
                self.aliases[name] = f"{alias}_read"
                presence = functions.expr(f"if({alias} IS NULL, NULL, array(true))")
                self.frame = self.frame.withColumn(f"{alias}_read", presence)
            elif is_collated(self.fields[name].dataType) and (
                name in self.bound.keys or not watches
            ):
                self.aliases[name] = f"{alias}_read"
                self.frame = with_one_spelling(self.frame, alias, f"{alias}_read", known.get(name))
        if unreadable := [key for key in self.bound.keys if key in opaque]:
            kind = self.fields[unreadable[0]].dataType.simpleString()
            raise ColumnError(
                f"group_by column {unreadable[0]!r} has type {kind}, which is no key."
            )
        needed = {name: self.schema[name] for name in self.aliases}
        self.read = _Reader(needed, list(self.aliases.values()))

    def _refuse_repeated(self, named: list[str]) -> None:
        counts = Counter(self.names)
        if repeated := [name for name in named if counts[name] > 1]:
            raise ColumnError(
                f"The table has {counts[repeated[0]]} columns named {repeated[0]!r}, and the call "
                "reads that name. Drop or rename all but one."
            )

    def _follow_session_zone(self, chosen_zone: str | None) -> None:
        """Under an offset that no zone keeps, such as -03:30, times are read as local times."""
        times = [
            name for name in self.aliases if self.fields[name].dataType == types.TimestampType()
        ]
        zone = (session_zone(self.frame.sparkSession) or chosen_zone) if times else None
        for name in times:
            self.schema[name] = pl.Datetime("us", zone)
            if zone is None:
                on_clock = functions.col(self.aliases[name]).cast("timestamp_ntz")
                self.aliases[name] += "_read"
                self.frame = self.frame.withColumn(self.aliases[name], on_clock)

    def has_stand_in(self, name: str) -> bool:
        return self.aliases[name] != self.fields[name].name

    def collect_schema(self) -> pl.Schema:
        return pl.Schema(self.schema)

    def collect(self) -> pl.DataFrame:
        return self.read(self._narrow().toArrow())

    def map_parts(self, summarise: Callable[[Iterable[pl.DataFrame]], T]) -> Iterator[T]:
        read = self.read

        def on_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            summary = summarise(map(read, _gathered(batches)))
            yield pa.record_batch({"summary": [zlib.compress(_pickled(summary), 1)]})

        # These pickles come from this job's own executors, as does every result in PySpark.
        summaries = self._narrow().mapInArrow(on_partition, "summary binary").collect()
        for (summary,) in summaries:
            yield pickle.loads(zlib.decompress(summary))
        if not summaries:
            yield summarise([])

    def sample(self) -> pl.DataFrame:
        """A small table whole. Of a large one, the same rows however it is partitioned."""
        narrow = self._narrow()
        return self.read(
            narrow.orderBy(functions.xxhash64(*narrow.columns)).limit(_SAMPLE_ROWS).toArrow()
        )

    def _narrow(self) -> DataFrame:
        return self.frame.select(self.read.aliases)


def _pickled(summary: object) -> bytes:
    """A frame's own pickling can deadlock, so a clone is pickled while the frame keeps its buffers.

    Polars holds the GIL while its threads merge the frame's chunks, and a thread that frees one of
    Spark's buffers needs the GIL.
    """

    def reduce_frame(frame: pl.DataFrame) -> tuple[Any, ...]:
        return pl.DataFrame.deserialize, (io.BytesIO(frame.clone().serialize()),)

    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {pl.DataFrame: reduce_frame}
    pickler.dump(summary)
    return buffer.getvalue()


def on_spark(frame: DataFrame, method: Method, fitted: Fitted | None) -> DataFrame:
    parts = SparkParts(frame, method, fitted)
    bound = parts.bound
    refuse_taken_names(map(str.lower, bound.carried), map(str.lower, bound.added))
    if method.name in VIEWS:
        return _view(parts)
    if bound.scope is Scope.GROUP:
        result = _by_bucket(parts)
    elif method.per_row:
        result = _with_results(parts, bound.added, bound.scorer(parts))
    else:  # the executors summarise, and the driver judges the summaries
        table = _to_arrow(bound.run(parts))
        result = frame.sparkSession.createDataFrame(table, _fields(table.schema))
        result = _with_real_keys(result, parts, bound.keys)
    for name in (name + method.suffix for name in TIME_RESULTS):
        if name in bound.added and parts.has_stand_in(method.timing["time"]):
            result = result.withColumn(name, functions.col(_quoted(name)).cast("timestamp"))
    return result


def _by_bucket(parts: SparkParts) -> DataFrame:
    frame, bound = parts.frame, parts.bound
    has_model = isinstance(bound.method, WITH_MODELS)
    if not (keys := bound.keys) and has_model:
        raise OptionError(
            f"On Spark, {bound.method.name} needs group_by, since a group must fit on one machine. "
            "For one population, fit a model on a sample and score the table with it."
        )
    # Many groups share one call, which is far cheaper than a call each.
    partitions = frame.sparkSession.conf.get("spark.sql.shuffle.partitions")  # 'auto' on Databricks
    count = int(partitions) if partitions.isdigit() else _DEFAULT_PARTITIONS
    hashed = [parts.aliases[key] for key in keys] or [functions.lit(0)]  # a lone series
    bucket = functions.pmod(functions.xxhash64(*hashed), functions.lit(count))
    # Roles, and what a small group is judged against, must be the same on every machine.
    bound = bound.settled(parts.sample()) if has_model else bound
    top = getattr(bound.method, "top", None)
    added = bound.added | ({_RANK: pl.Float64()} if top else {})
    schema = _extended(parts, added)
    arrow_schema = _arrow_schema(frame, schema)
    read, cluster = parts.read, "outlier_cluster" + bound.method.suffix

    def on_bucket(key: tuple[pa.Scalar, ...], table: pa.Table) -> pa.Table:
        results, ranks = bound.ranked(read(table))
        if cluster in results:
            results = results.with_columns(
                (results[cluster].cast(pl.Int64) - 1) * count + key[0].as_py() + 1
            )
        if top:
            results = results.with_columns(pl.Series(_RANK, ranks))
        return _append(table, results).cast(arrow_schema)

    result = parts.frame.groupBy(bucket).applyInArrow(on_bucket, schema)
    return _named(_keep_top(result, bound, top) if top else result, parts, bound.added)


def _keep_top(result: DataFrame, bound: Bound, top: int) -> DataFrame:
    """Each bucket has flagged its own strangest rows, and only those meet on one machine."""
    flag = functions.col(_quoted("is_outlier" + bound.method.suffix))
    alone = functions.when(~flag, functions.spark_partition_id())
    place = functions.row_number().over(Window.partitionBy(alone).orderBy(functions.desc(_RANK)))
    result = result.withColumn(_RANK, flag & (place > top))
    unflagged = {
        name: functions.when(~functions.col(_RANK), functions.col(_quoted(name))).otherwise(
            functions.lit(False if dtype == pl.Boolean else None)
        )
        for name, dtype in bound.added.items()
        if dtype != pl.Float64
    }
    return result.withColumns(unflagged).drop(_RANK)


def _view(parts: SparkParts) -> DataFrame:
    """`cells` or `clean`. A Spark table has no order, so `row` is a number that only ascends."""
    bound, read, frame = parts.bound, parts.read, parts.frame
    if not bound.fitted:
        raise OptionError(
            f"On Spark, {bound.method.name} needs a detect model. Fit one on a sample of the table."
        )
    carried = [
        parts.frame.columns[place]
        for place, name in enumerate(parts.names)
        if name in bound.carried
    ]
    fields = [frame.schema[alias] for alias in carried]
    added = _fields(_to_arrow(pl.DataFrame(schema=bound.added)).schema).fields
    schema = types.StructType(added[:1] + fields + added[1:])
    arrow_schema, own = (
        _arrow_schema(frame, schema),
        {name: field.name for name, field in parts.fields.items()},
    )

    def on_batch(table: pa.Table) -> pa.Table:
        if located := bound.located(read(table)):
            rows, cells = table.take(located[0]), _to_arrow(located[1]).columns
            return pa.table([rows[_RANK], *rows.select(carried).columns, *cells[1:]], schema.names)
        edits, kept = bound.edits(read(table)), table.select(carried)
        for name, (places, values) in edits.cells.items():
            order = np.arange(len(table))
            order[places] = len(table) + np.arange(len(places))
            new = _to_arrow(values.to_frame()).column(0).cast(kept[own[name]].type)
            column = pa.chunked_array([*kept[own[name]].chunks, *new.chunks]).take(order)
            kept = kept.set_column(carried.index(own[name]), own[name], column)
        return kept.take(np.setdiff1d(np.arange(len(table)), edits.dropped))

    def on_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in _gathered(batches):
            yield from on_batch(table).cast(arrow_schema).to_batches()

    numbered = frame.withColumn(_RANK, functions.monotonically_increasing_id())
    names = [name for name in parts.names if name in bound.carried]
    results = list(bound.added)
    return numbered.mapInArrow(on_partition, schema).toDF(*results[:1], *names, *results[1:])


def _with_real_keys(windows: DataFrame, parts: SparkParts, keys: list[str]) -> DataFrame:
    """In place of a stand-in, a value from one of the group's own rows, with its own type."""
    if not (replaced := [key for key in keys if parts.has_stand_in(key)]):
        return windows
    columns = [f"w{place}" for place in range(len(windows.columns))]
    values = dict(zip(windows.columns, map(functions.col, columns), strict=True))
    fields = [parts.fields[key] for key in replaced]
    real = parts.frame.groupBy(*(parts.aliases[key] for key in keys)).agg(
        *(functions.min(field.name).alias(field.name) for field in fields)
    )
    same = [values[key].eqNullSafe(functions.col(parts.aliases[key])) for key in keys]
    for key, field in zip(replaced, fields, strict=True):  # a model's group may have no rows
        values[key] = functions.coalesce(field.name, values[key].cast(field.dataType))
    joined = windows.toDF(*columns).join(real, same, "left")
    return joined.select(*values.values()).toDF(*values)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _with_results(parts: SparkParts, added: Schema, run: Scorer) -> DataFrame:
    read, schema = parts.read, _extended(parts, added)
    arrow_schema = _arrow_schema(parts.frame, schema)

    def on_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in _gathered(batches):
            yield from _append(table, run(read(table))).cast(arrow_schema).to_batches()

    return _named(parts.frame.mapInArrow(on_partition, schema), parts, added)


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


def _arrow_schema(frame: DataFrame, schema: types.StructType) -> pa.Schema:
    """What Spark takes back: times in UTC, and text of the size that the session asks for."""
    large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes")
    return to_arrow_schema(schema, timezone="UTC", prefers_large_types=large.lower() == "true")


def _in_utc(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spark labels times with its own spelling of the zone, which Polars may not know."""
    has_zone = pa.types.is_timestamp(column.type) and column.type.tz
    return column.cast(pa.timestamp(column.type.unit, "UTC")) if has_zone else column


def _extended(parts: SparkParts, added: Schema) -> types.StructType:
    """The result's schema under the aliases."""
    new = _fields(_to_arrow(pl.DataFrame(schema=added)).schema)
    return types.StructType(parts.frame.schema.fields + new.fields)


def _named(result: DataFrame, parts: SparkParts, added: Schema) -> DataFrame:
    return result.drop(*parts.frame.columns[len(parts.names) :]).toDF(*parts.names, *added)
