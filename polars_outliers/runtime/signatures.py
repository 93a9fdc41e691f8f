"""The argument types with which each kernel is called, so that it can be compiled ahead.

signatures.json lists them by the method that needs them, in order of use. The tests hold it
complete, and `pytest --record-signatures` writes it anew. A stale entry costs only time.
"""

import json
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.np.numpy_support import as_dtype

FILE = Path(__file__).with_suffix(".json")
_RECORDS = (
    "detectors.cells.marginals.MARGINAL",
    "detectors.cells.spreads.SPREAD",
    "windows.usual.memory.STATE",
    "windows.usual.refit.FIT",
)
Job = str  # a kernel and its argument types, as JSON


@cache
def plans() -> dict[str, list[Job]]:
    return {
        name: list(map(json.dumps, jobs)) for name, jobs in json.loads(FILE.read_text()).items()
    }


def job_of(compiled: Any, signature: Any) -> Job:
    return json.dumps([_name(compiled.py_func), *map(_encode, signature)])


def kernel_of(job: Job) -> tuple[Any, tuple[Any, ...]]:
    name, *arguments = json.loads(job)
    return _find(name), tuple(map(_decode, arguments))


def _name(definition: Any) -> str:
    return f"{definition.__module__.partition('.')[2]}.{definition.__name__}"


def _find(name: str) -> Any:
    module, _, own = name.rpartition(".")
    return getattr(import_module(f"polars_outliers.{module}"), own)


def _encode(own: Any) -> Any:
    """An array is such as "float64 2C read-only"."""
    if isinstance(own, numba.types.BaseNamedTuple):
        return {_name(own.instance_class): list(map(_encode, own))}
    if isinstance(own, numba.types.BaseTuple):
        return list(map(_encode, own))
    if isinstance(own, numba.types.EnumMember):
        return _name(own.instance_class)
    if not isinstance(own, numba.types.Array):
        return str(own)
    if isinstance(own.dtype, numba.types.Record):
        return next((name for name in _RECORDS if _find(name) == as_dtype(own.dtype)), str(own))
    return f"{own.dtype} {own.ndim}{own.layout}{' read-only' * (not own.mutable)}"


def _decode(own: Any) -> Any:
    if isinstance(own, dict):
        ((name, parts),) = own.items()
        return numba.types.BaseTuple.from_types(list(map(_decode, parts)), _find(name))
    if isinstance(own, list):
        return numba.types.BaseTuple.from_types(list(map(_decode, own)))
    if "." in own:  # an array of records, or an enum
        return numba.typeof(np.zeros(1, _find(own)) if own in _RECORDS else next(iter(_find(own))))
    name, *array = own.split()
    scalar = numba.types.boolean if name == "bool" else getattr(numba.types, name)
    return (
        numba.types.Array(scalar, int(array[0][0]), array[0][1], len(array) > 1)
        if array
        else scalar
    )
