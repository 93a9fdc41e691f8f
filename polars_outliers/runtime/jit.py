"""The one way kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_TESTED_NUMBA = "0.68."
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def source_digest() -> str:
    """A kernel holds steps and constants from other files, so any change makes it stale."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        with suppress(OSError):  # an editor's lock file
            digest.update(path.read_bytes())
    return digest.hexdigest()


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk if that works."""
    try:
        from polars_outliers.runtime.code_cache import CodeCache
        from polars_outliers.runtime.compiling import with_help

        compiled = numba.njit(**_OPTIONS, **_pipeline("KernelCompiler"))(function)
        _ = compiled._cache
        compiled._cache = CodeCache(function, source_digest())
        return cast(F, with_help(compiled))
    except (ImportError, AttributeError, TypeError):  # numba's internals have moved, or it is off
        return _with_public_cache(function)


def _pipeline(name: str) -> dict[str, Any]:
    if not numba.__version__.startswith(_TESTED_NUMBA):
        return {}
    from polars_outliers.runtime import pipelines

    return {"pipeline_class": getattr(pipelines, name)}


def _with_public_cache(function: F) -> F:
    # numba names its files after the function, and checks only the function's own source file.
    function.__qualname__ += f"_{source_digest()[:16]}"
    with suppress(RuntimeError):
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    return cast(F, numba.njit(**_OPTIONS)(function))


def routine(function: F) -> F:
    """Like `step`, but called and not inlined, for a part that is long or used in many places."""
    return _part(function, fastmath={"reassoc", "contract"})


def step(function: F) -> F:
    """Compile a part of a kernel. It may not allocate, and so pays for no reference counts.

    Sums may be reordered, so that they vectorise. Infinity and NaN keep their meaning.
    """
    return _part(function, forceinline=True, fastmath={"reassoc"})


def _part(function: F, **options: Any) -> F:
    options |= _OPTIONS | _pipeline("StepCompiler")
    return cast(F, numba.njit(_nrt=False, no_cpython_wrapper=True, **options)(function))
