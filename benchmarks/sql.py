"""What SQL adds, and tables larger than memory: python -m benchmarks sql"""

import tempfile
from functools import partial
from pathlib import Path

import duckdb

import polars_outliers as po
from benchmarks.harness import header, in_new_process, row, seconds
from benchmarks.inputs import Shape

ROWS, MEMORY_LIMIT = 10**8, "1GB"
DAILY = "group_by := 'shop', time := 'ts', every := '1d'"
# A hundred shops over a hundred days, made as they are read.
FEED = """SELECT range AS id, (hash(range) % 100)::INT AS shop,
    TIMESTAMP '2026-01-05' + to_microseconds(range * (8640000000000 // {rows})) AS ts,
    random() + random() AS amount, random() + random() AS weight FROM range({rows})"""


def in_sql(connection, method, features, options):
    named = "".join(f', "{name}" := {value!r}' for name, value in options.items())
    return connection.sql(f"FROM outliers_{method}('t', {features}{named})").pl()


def sql_overhead():
    """Through a method that takes little time, so that its own variation hides nothing."""
    header("What SQL adds", "Added", "Export with `.pl()`", "Ratio")
    connection = duckdb.connect()
    po.register(connection)
    for shape in (
        Shape(1000, 4),
        Shape(100_000, 4),
        Shape(10**6, 4),
        Shape(10**6, 8),
        Shape(200_000, 4, "40 text columns"),
    ):
        table = shape.table()
        connection.register("rows", table.to_arrow())
        connection.execute("CREATE OR REPLACE TABLE t AS FROM rows")
        export = seconds(lambda: connection.sql("FROM t").pl())
        added = seconds(partial(in_sql, connection, "ospca", shape.names, {}), 5)
        added -= seconds(partial(po.ospca, table, shape.names), 5)
        row(shape, f"{1000 * added:.0f} ms", f"{1000 * export:.1f} ms", f"{added / export:.1f}x")


def larger_than_memory(folder, rows=ROWS, memory_limit=MEMORY_LIMIT):
    header(f"{rows:,} x 5, `memory_limit` {memory_limit}", "Time", "Peak memory")
    sample = duckdb.sql(FEED.format(rows=100_000)).pl()
    po.fit(sample, "ospca", ["amount", "weight"]).save(model := str(folder / "ospca.model"))
    settings = {"memory_limit": memory_limit, "temp_directory": str(folder / "spilled")}
    for name, arguments in [
        ("score", repr(model)),
        ("collective", f"'amount', {DAILY}"),
        ("monitor", DAILY),
    ]:
        query = f"SELECT max(COLUMNS(*)) FROM outliers_{name}('feed', {arguments})"
        setup = f"""import duckdb, polars_outliers as po
con = duckdb.connect(config={settings})
po.register(con)
con.execute({"CREATE VIEW feed AS " + FEED.format(rows=100_000)!r})
con.sql({query!r}).fetchall()
con.execute({"CREATE OR REPLACE VIEW feed AS " + FEED.format(rows=rows)!r})"""
        elapsed, peak = in_new_process(f"con.sql({query!r}).fetchall()", setup)
        row(f"`outliers_{name}`", f"{elapsed:.0f} s", f"{peak:.2f} GB")


def main():
    sql_overhead()
    with tempfile.TemporaryDirectory() as folder:
        larger_than_memory(Path(folder))
