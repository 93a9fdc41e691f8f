"""Promises that only a fresh process can show."""

import subprocess
import sys

from tests.support.project import ROOT, run_python


def test_importing_loads_no_heavy_library():
    code = """
import sys, polars_outliers
print(sorted({"numba", "scipy", "pandera", "duckdb", "pyarrow", "pandas"} & set(sys.modules)))"""
    assert run_python(code) == "[]"


def test_the_thread_count_changes_nothing():
    code = """
import hashlib, numpy as np, polars as pl, polars_outliers as po
wide = pl.DataFrame(np.random.default_rng(0).integers(0, 3, (5000, 30)))
for frame in (po.make_transactions(60_000), wide):
    result = frame.outliers.knmod(contamination=0.01)
    print(hashlib.sha256(result.write_csv().encode()).hexdigest())"""
    assert run_python(code, POLARS_MAX_THREADS="1") == run_python(code, POLARS_MAX_THREADS="5")


def test_a_lazy_call_uses_every_thread():
    code = """
import polars as pl
from polars_outliers.runtime.threads import thread_count
print(pl.LazyFrame({"n": [0]}).map_batches(lambda rows: rows + thread_count()).collect().item())"""
    assert run_python(code, POLARS_MAX_THREADS="3") == "3"


def test_collective_streams_inside_a_query_on_one_thread():
    code = """
import polars as pl, polars_outliers as po
rows, daily = po.make_transactions().lazy(), dict(group_by="merchant", time="ts", every="1d")
windows = rows.outliers.collective("amount", **daily)
print(pl.concat([windows, windows]).collect().height)
print(rows.select(pl.col("amount").outliers.collective(**daily)).collect().height)"""
    assert run_python(code, POLARS_MAX_THREADS="1").split() == ["448", "20000"]


def test_two_expressions_at_once_under_numbas_workqueue_layer():
    code = """
import polars as pl, polars_outliers as po
both = pl.col("amount", "items").outliers
print(po.make_transactions().select(a=both.knmod(), b=both.knmod(k=9)).shape)"""
    assert run_python(code, NUMBA_THREADING_LAYER="workqueue") == "(20000, 2)"


def test_type_checkers_see_the_options_and_the_frame_type(tmp_path):
    code = """
import polars as pl, polars_outliers as po
eager: pl.DataFrame = po.knmod(pl.DataFrame(), ["a"], k=5, group_by="b")
lazy: pl.LazyFrame = po.knmod(pl.LazyFrame())
po.knmod(eager, k="many")
po.knmod(eager, neighbours=5)"""
    command = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent"]
    done = subprocess.run([*command, "-c", code], cwd=ROOT, capture_output=True, text=True)
    errors = [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line]
    assert errors == ["5", "6"], done.stdout
