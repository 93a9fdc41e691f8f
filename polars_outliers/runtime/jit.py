"""The one way kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # numba found no folder that it may write to
        return cast(F, numba.njit(**_OPTIONS)(function))


def step(function: F) -> F:
    """Compile a part of a kernel. It may not allocate, and so pays for no reference counts.

    Sums may be reordered, so that they vectorise. Infinity and NaN keep their meaning.
    """
    compiler = numba.njit(
        _nrt=False, forceinline=True, no_cpython_wrapper=True, fastmath={"reassoc"}, **_OPTIONS
    )
    return cast(F, compiler(function))
