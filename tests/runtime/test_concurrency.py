"""Threads, worker processes, Ctrl-C and long calls."""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from polars_outliers.methods import METHODS
from polars_outliers.runtime import calls, threads
from tests.support.project import ROOT
from tests.support.scenes import table
from tests.support.surfaces import literal

DAILY = {"time": "ts", "every": "1d"}
OPTIONS = {
    "conditional": {"given": "merchant"},
    "collective": DAILY,
    "series": {"time": "payment_id"},
    "monitor": DAILY | {"output": "metrics"},
}


def job(number, database=None):
    method = list(METHODS)[number % len(METHODS)]
    rows, options = po.make_transactions(4000, seed=number), OPTIONS.get(method, {})
    columns = ["amount"] if method == "series" else ["amount", "items"]
    if database is None:
        frame = rows.lazy() if number % 2 else rows
        return getattr(po, method)(frame, columns, **options).lazy().collect()
    with database.cursor() as cursor:
        po.register(cursor)
        cursor.register("payments", rows)
        named = "".join(f", {name} := {literal(value)}" for name, value in options.items())
        return cursor.sql(f"FROM outliers_{method}('payments', {literal(columns)}{named})").pl()


def test_eight_threads_in_polars_and_duckdb_at_once():
    with duckdb.connect() as database, ThreadPoolExecutor(8) as pool:
        results = list(pool.map(job, range(36), [None, database, database, None] * 9))
    for number, result in enumerate(results):
        assert_frame_equal(result, job(number))


def test_spawned_workers_run_calls_and_receive_models():
    payments = po.make_transactions(2000)
    scorer = partial(po.score, model=po.fit(payments, "knmod"))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for number, result in enumerate(pool.map(job, range(len(METHODS)))):
            assert_frame_equal(result, job(number))
        assert_frame_equal(pool.submit(scorer, payments).result(), scorer(payments))


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize(
    "call",
    [
        "po.knmod(rows, search='exact')",
        "pl.concat([po.lof(rows.lazy(), search='exact')] * 2).collect()",
        "rows.select(pl.all().outliers.knn(search='exact').over(pl.int_range(pl.len()) % 2))",
        "con.sql(\"FROM outliers_knmod('rows', search := 'exact')\").fetchall()",
    ],
    ids=["eager", "lazy", "over", "sql"],
)
def test_ctrl_c_stops_minutes_of_work_and_the_next_call_is_right(call):
    code = f"""
import duckdb, numpy as np, polars as pl, polars_outliers as po
from polars_outliers.search import index
rows = pl.DataFrame(np.random.default_rng(0).normal(size=(600_000, 40)))
con = duckdb.connect()
po.register(con)
search = index.compare_all_pairs
index.compare_all_pairs = lambda *given: (print(flush=True), search(*given))
try:
    try:
        {call}
    finally:
        for _ in range(9): pass  # Polars may raise a second KeyboardInterrupt
except (KeyboardInterrupt, duckdb.Error, RuntimeError):  # DuckDB raises either, by thread
    x = pl.col("x").outliers.knmod().over(pl.col("x") > 0).struct.field("is_outlier")
    print("flagged", pl.DataFrame({{"x": [1, 2, 3, 4, 1000]}}).select(x.sum()).item())"""
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=40)[0].split() == ["flagged", "1"]
        finally:
            process.kill()


def test_a_long_call_says_what_it_is_doing(monkeypatch, caplog):
    monkeypatch.setattr(calls, "QUIET_SECONDS", 0.0)
    monkeypatch.setattr(threads, "_POLL_SECONDS", 60)  # leaves the search's own reports
    monkeypatch.setattr(threads, "Progress", lambda: type("Silent", (), {"reached": id}))
    with caplog.at_level(logging.WARNING, "polars_outliers"):
        po.knmod(table(np.random.default_rng(0).normal(size=(5000, 40))))
    (record,) = caplog.records
    assert record.message.startswith("knmod on 5,000 rows: searching for exact neighbours")
    assert 'search="approximate"' in record.message


def test_a_failure_in_one_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run_ranges(lambda start, stop: 1 / (start - 5), 10, 1)


def test_a_groups_results_do_not_depend_on_the_other_groups(method):
    rows = po.make_transactions(3000).with_columns(till=pl.col("payment_id").clip(8).log(2).floor())
    detect = partial(
        getattr(po, method), features=["amount", "checkout_seconds"], **OPTIONS.get(method, {})
    )
    alone = pl.concat(detect(part) for part in rows.partition_by("till"))
    verdict = ["outlier_score", "is_outlier", "outlier_reason"]
    assert_frame_equal(detect(rows, group_by="till")[verdict], alone[verdict])


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("default_int_handler", "signal.SIG_DFL", -signal.SIGINT),
        ("default_int_handler", "signal.SIG_IGN", 0),
        ("SIG_DFL", "lambda *_: os._exit(7)", 7),
    ],
)
def test_what_the_host_sets_for_sigint_after_a_call_stays_set(before, after, status):
    code = f"""
import os, signal, threading, time, polars as pl, polars_outliers as po
signal.signal(signal.SIGINT, signal.{before})
call = threading.Thread(target=po.knn, args=(pl.DataFrame({{"x": range(9)}}),))
call.start(), call.join()
signal.signal(signal.SIGINT, {after})
time.sleep(0.7)
os.kill(os.getpid(), signal.SIGINT)
time.sleep(0.2)"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == status
