"""A local Spark session beside Polars: python -m benchmarks spark"""

import os
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import polars as pl

import polars_outliers as po
from benchmarks.harness import header, row, timed

ROWS, WARM_UP_ROWS = 10**6, 20_000
FEATURES = ["amount", "items"]


def local_session(folder):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(2 * pl.thread_pool_size()),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def in_polars(call, path):
    call(pl.scan_parquet(path)).collect()


def in_spark(session, call, path):
    call(session.read.parquet(path)).write.format("noop").mode("overwrite").save()


def compare(folder, rows=ROWS):
    """From a Parquet file to a result that is not stored, once a small file has warmed both up."""
    payments = po.make_transactions(rows)
    payments.write_parquet(path := str(folder / "payments.parquet"))
    payments.sample(WARM_UP_ROWS, seed=0).write_parquet(small := str(folder / "small.parquet"))
    model = po.fit(pl.read_parquet(small), "knmod", FEATURES)
    calls = {
        "`knmod` by groups": partial(po.knmod, features=FEATURES, group_by="merchant"),
        "`score` with a `knmod` model": partial(po.score, model=model),
        "`monitor`": partial(po.monitor, time="ts", every="1d"),
    }
    with local_session(folder) as session:
        header(f"{rows:,} payments", "Polars", "Spark", "Ratio")
        for name, call in calls.items():
            times = []
            for run in (in_polars, partial(in_spark, session)):
                run(call, small)
                times.append(timed(partial(run, call, path))[0])
            row(name, *(f"{one:.1f} s" for one in times), f"{times[1] / times[0]:.0f}x")


def main():
    if not find_spec("pyspark"):
        print("Skipping Spark: pyspark is not installed.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder))
