"""Compiling ahead of time, and beside a first call."""

import pytest

from polars_outliers.command import warm
from polars_outliers.runtime import signatures
from tests.support.project import run_python
from tests.support.running import invoke

COMPONENTS = next(job for job in signatures.plans()["knmod"] if "components.components" in job)
WITH_A_WORKER = f"""
from polars_outliers.runtime import compiling, signatures
for worker in compiling.start_workers(["no job", {COMPONENTS!r}], 1):
    worker.join()
kernel, types = signatures.kernel_of({COMPONENTS!r})
kernel.compile(types)
print(len(kernel.stats.cache_hits))"""
NOTICE = f"""
import logging, sys
from polars_outliers.runtime import calls, compiling, signatures
logging.basicConfig(stream=sys.stdout)
compiling.notice.seconds_left = 0
with calls.calling("series"):
    kernel, types = signatures.kernel_of({COMPONENTS!r})
    kernel.compile(types)"""


def test_every_listed_signature_names_a_kernel_and_reads_back():
    for job in {job for jobs in signatures.plans().values() for job in jobs}:
        kernel, types = signatures.kernel_of(job)
        assert signatures.job_of(kernel, types) == job
        assert len(types) == kernel.py_func.__code__.co_argcount


@pytest.mark.parametrize(
    ("prelude", "hits"), [("", "1"), ("import sys; sys.executable = '/no/python'", "0")]
)
def test_a_worker_leaves_its_code_in_the_cache_or_costs_nothing(tmp_path, prelude, hits):
    assert run_python(prelude + WITH_A_WORKER, NUMBA_CACHE_DIR=str(tmp_path)) == hits


def test_a_wait_says_what_it_is_for(tmp_path):
    outputs = [run_python(NOTICE, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert ["polars-outliers warm" in output for output in outputs] == [True, False]


def test_warm_compiles_what_is_listed_or_says_that_it_cannot_keep_it(monkeypatch):
    monkeypatch.setattr(signatures, "plans", lambda: {"one": [COMPONENTS]})
    monkeypatch.setattr(warm, "thread_count", lambda: 1)
    assert "All 1 kernels are compiled" in invoke("warm").output
    kernel, _ = signatures.kernel_of(COMPONENTS)
    monkeypatch.setattr(kernel._cache, "has", lambda _: False)
    assert "Set NUMBA_CACHE_DIR" in invoke("warm").output
