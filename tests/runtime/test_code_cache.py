"""Compiled code on disk: never stale, and never fatal."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import polars_outliers as po

PROGRAM = """
{prelude}
import numpy as np
from polars_outliers.trial import call
print(call(np.ones(1)), len(call.stats.cache_hits))"""
KERNEL = """
from polars_outliers.runtime.jit import kernel
from polars_outliers.trial_step import times

@kernel
def call(values):
    return times(values[0])"""
STEP = """
from polars_outliers.runtime.jit import step

@step
def times(value):
    return {factor} * value"""
INTERNALS_MOVED = "import numba.core.ccallback, numba.core.caching as c; del c.NullCache"
UNTESTED_NUMBA = "import numba; numba.__version__ = '9.0'"


@pytest.fixture
def run(tmp_path):
    """Runs a kernel in a copy of the package. Returns its result, and whether it was loaded."""
    copy = tmp_path / "polars_outliers"
    shutil.copytree(Path(po.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "__init__.py").write_text("")
    (copy / "trial.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "home")

    def run(factor=2, prelude=""):
        (copy / "trial_step.py").write_text(STEP.format(factor=factor))
        command = [sys.executable, "-B", "-c", PROGRAM.format(prelude=prelude)]
        result, hits = subprocess.check_output(command, cwd=tmp_path, env=environment).split()
        return float(result), bool(int(hits))

    return run


@pytest.mark.parametrize(
    "prelude", ["", INTERNALS_MOVED, UNTESTED_NUMBA], ids=["ours", "public cache", "newer"]
)
def test_code_is_reused_until_any_source_file_changes(run, prelude):
    results = [run(factor, prelude) for factor in (2, 2, 3)]
    assert results == [(2, False), (2, True), (3, False)]


def test_a_damaged_file_is_replaced(run, tmp_path):
    run()
    (file,) = (tmp_path / "cache").rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in (b"", whole[:2000] + bytes(100) + whole[2100:]):
        file.write_bytes(damaged)
        assert run() == (2, False)
    assert run() == (2, True)


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_full_disk_costs_only_time_and_revives_no_old_code(run):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    assert [run(2), run(3, full), run(3)] == [(2, False), (3, False), (3, False)]


def test_it_runs_where_no_folder_is_writable_and_still_reads_from_them(run):
    # Permissions do not stop root, so writing is made to fail instead.
    refuse = """
import sys
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and "x" in str(arguments[1])):
        raise PermissionError
sys.addaudithook(refuse)"""
    assert [run(2, refuse), run(2, refuse)] == [(2, False)] * 2
    assert [run(2), run(2, refuse)] == [(2, False), (2, True)]
