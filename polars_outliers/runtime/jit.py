"""The one way kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba's own first loads all that a compilation could need, which takes 0.4 s."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):  # then it is compiled again
            return self._load_overload(sig, target_context)


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # numba found no folder that it may write to
        compiled._cache = _QuickCache(function)
    return cast(F, compiled)


def routine(function: F) -> F:
    """Like `step`, but compiled once and called, for a part that is long or used in many places."""
    compiler = numba.njit(
        _nrt=False, no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS
    )
    return cast(F, compiler(function))


def step(function: F) -> F:
    """Compile a part of a kernel. It may not allocate, and so pays for no reference counts.

    Sums may be reordered, so that they vectorise. Infinity and NaN keep their meaning.
    """
    compiler = numba.njit(
        _nrt=False, forceinline=True, no_cpython_wrapper=True, fastmath={"reassoc"}, **_OPTIONS
    )
    return cast(F, compiler(function))
