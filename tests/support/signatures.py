"""Keep runtime/signatures.json complete."""

import json
import sys

from numba.extending import is_jitted

from polars_outliers.methods import METHODS
from polars_outliers.runtime import signatures
from tests.support.project import run_python

_FIRST_CALL = """
import polars_outliers as po
from polars_outliers.runtime import code_cache
from tests.support.signatures import jobs_in_use
jobs, load = [], code_cache.CodeCache.load_overload
def load_in_turn(*arguments):
    jobs.extend(job for job in jobs_in_use() if job not in jobs)
    return load(*arguments)
code_cache.CodeCache.load_overload = load_in_turn
po.{}(po.make_transactions(), **{})
print("\\n".join(dict.fromkeys([*jobs, *jobs_in_use()])))"""
_DAILY = {"time": "ts", "every": "1d"}
_OPTIONS = {"conditional": {"given": "merchant"}, "collective": {"value": "amount", **_DAILY}}


def jobs_in_use():
    modules = [
        one for name, one in list(sys.modules.items()) if name.startswith("polars_outliers.")
    ]
    kernels = {
        id(one): one for module in modules for one in vars(module).values() if is_jitted(one)
    }
    return [
        signatures.job_of(kernel, types)
        for kernel in kernels.values()
        if not kernel.targetoptions.get("no_cpython_wrapper")
        for types in kernel.signatures
    ]


def unlisted():
    return sorted(
        set(jobs_in_use()) - {job for jobs in signatures.plans().values() for job in jobs}
    )


def record():
    """What each method's plain call needs, and then what else this process has used."""
    plans = {
        name: run_python(_FIRST_CALL.format(name, _OPTIONS.get(name, {}))).splitlines()
        for name, method in METHODS.items()
        if not method.is_causal
    }
    # The model of what is usual is interpreted for small tables.
    plans["collective"] = [job for job in plans["collective"] if "usual.follow" not in job]
    plans["others"] = sorted(set(jobs_in_use()).difference(*plans.values()))
    parts = (f"{json.dumps(name)}: [\n" + ",\n".join(jobs) + "\n]" for name, jobs in plans.items())
    signatures.FILE.write_text("{\n" + ",\n".join(parts) + "\n}\n")
