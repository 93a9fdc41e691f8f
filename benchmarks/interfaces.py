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
from benchmarks.inputs import (
    ON_ROWS,
    PEER_OF,
    TIME_METHODS,
    Shape,
    peer_seconds,
    rolling_median,
    warm_up,
)
from benchmarks.monitor_speed import summary
from benchmarks.sql import in_sql

SHAPES, GROUPS = (Shape(1000, 6), Shape(100_000, 6)), 30
BUDGET = 0.5


def on_command_line(method, features, options):
    command = [sys.executable, "-m", "polars_outliers", "scan", "t.parquet", "-m", method]
    command += [f"--set={name}={value!r}" for name, value in options.items()]
    subprocess.run([*command, "-f", ",".join(features)], check=True, stdout=subprocess.DEVNULL)


def every_interface():
    warm_up()
    for shape in SHAPES:
        interfaces_on(shape)


def interfaces_on(shape):
    table, grouped = shape.timed_table(), shape._replace(groups=GROUPS)
    keyed = grouped.timed_table()
    table.write_parquet("t.parquet")
    connection = duckdb.connect()
    po.register(connection)
    connection.execute("CREATE TABLE t AS FROM 't.parquet'")
    times = {name: peer_seconds(name, table, shape.names) for name in set(PEER_OF.values())}
    peers = {method: (name, times[name]) for method, name in PEER_OF.items()}
    peers["series"] = "Rolling median", seconds(partial(rolling_median, table))
    peers["monitor"] = "`group_by(day)`", seconds(partial(summary, table.drop("step")))
    titles = (
        "Eager",
        "Lazy",
        "SQL",
        "Model",
        "Command",
        f"`group_by=`, {GROUPS} groups",
        "`.over`",
    )
    header(shape, *titles, "Memory", "Peer")
    for method in ON_ROWS + TIME_METHODS:
        features, options = shape.call(method)
        eager = shape.bound(method, table)
        calls = [
            eager,
            shape.bound(method, table.lazy())().collect,
            partial(in_sql, connection, method, features, options),
            with_a_model(method, table, features, options),
            method != "cells" and partial(on_command_line, method, features, options),
            *by_group(method, keyed, features, options),
        ]
        cells = [f"{seconds(call, BUDGET):.3f}" if call else "" for call in calls]
        peer = "{} {:.3f}".format(*peers[method]) if method in peers else ""
        row(f"`{method}`", *cells, f"{peak_growth(eager):.2f} GB", peer)


def with_a_model(method, table, features, options):
    if method in ("series", "monitor"):
        return None
    model = po.fit(table, "detect" if method == "cells" else method, features, **options)
    new_rows = table.with_columns(pl.col(features) * 1.01)
    return partial(po.cells if method == "cells" else po.score, new_rows, model=model)


def by_group(method, table, features, options):
    """The same result in both ways. A method that returns a table has no expression."""
    options = options | ({"output": "rows"} if method == "collective" else {})
    keyed = partial(getattr(po, method), table, features, group_by="key", **options)
    if method in ("cells", "monitor"):
        return keyed, None
    per_group = getattr(pl.col(features).outliers, method)(**options).over("key")
    return keyed, partial(table.select, per_group)


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        every_interface()
