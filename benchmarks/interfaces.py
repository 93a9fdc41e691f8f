"""Every method through every interface: python -m benchmarks interfaces"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial

import duckdb
import polars as pl

import polars_outliers as po
from benchmarks.harness import header, peak_growth, row, seconds
from benchmarks.inputs import PEER_OF, ROW_METHODS, Shape, peer_seconds
from benchmarks.sql import in_sql

SHAPE, GROUPED = Shape(300_000, 6), Shape(300_000, 6, groups=30)
DAILY = {"time": "ts", "every": "1d"}


def on_command_line(method, features, options):
    command = [sys.executable, "-m", "polars_outliers", "scan", "t.parquet", "-m", method]
    command += [f"--set={name}={value!r}" for name, value in options.items()]
    subprocess.run([*command, "-f", ",".join(features)], check=True, stdout=subprocess.DEVNULL)


def every_interface():
    minutes = pl.duration(minutes=pl.int_range(pl.len()))
    table = GROUPED.table().with_columns(ts=pl.datetime(2026, 1, 5) + minutes)
    table.write_parquet("t.parquet")
    connection = duckdb.connect()
    po.register(connection)
    connection.execute("CREATE TABLE t AS FROM 't.parquet'")
    peers = {name: peer_seconds(name, table, SHAPE.names) for name in set(PEER_OF.values())}
    header(
        f"{SHAPE}",
        "Eager",
        "Lazy",
        "`.over`, 30 groups",
        "SQL",
        "Model",
        "Command",
        "Memory",
        "Peer",
    )
    for method in (*ROW_METHODS, "collective"):
        features, options = (
            (SHAPE.names[:1], DAILY) if method == "collective" else SHAPE.call(method)
        )
        function, model = getattr(po, method), po.fit(table, method, features, **options)
        eager = partial(function, table, features, **options)
        per_group = getattr(pl.col(features).outliers, method)(**options).over("key")
        new_rows = table.with_columns(pl.col(SHAPE.names) * 1.01)
        calls = [
            eager,
            function(table.lazy(), features, **options).collect,
            partial(table.select, per_group),
            partial(in_sql, connection, method, features, options),
            partial(po.score, new_rows, model),
            partial(on_command_line, method, features, options),
        ]
        peer = f"{PEER_OF[method]} {peers[PEER_OF[method]]:.2f}" if method in PEER_OF else ""
        times = [f"{seconds(call, budget=2):.2f}" for call in calls]
        row(f"`{method}`", *times, f"{peak_growth(eager):.2f} GB", peer)


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        every_interface()
