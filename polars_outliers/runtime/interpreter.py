"""Run a kernel as plain Python, for work that is over before a compilation would be."""

from contextlib import suppress
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted

F = TypeVar("F")


def interpreted(compiled: F) -> F:
    """The same code, calling the Python form of every step that it names."""
    return cast(F, _interpreted(compiled))


@cache
def _interpreted(compiled: Any) -> Any:
    function = getattr(compiled, "py_func", compiled)  # NUMBA_DISABLE_JIT leaves it plain
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if is_jitted(names.get(name)):
            names[name] = _interpreted(names[name])
    return FunctionType(function.__code__, names, function.__name__, function.__defaults__)


def plain_records(count: int, dtype: np.dtype[Any]) -> list[SimpleNamespace]:
    """Zeros whose fields are attributes, as a kernel sees those of a structured array."""
    names = dtype.names or ()
    return [SimpleNamespace(**{n: row[n] for n in names}) for row in np.zeros(count, dtype)]


class Starter:
    """Lets a process interpret so much work, while a kernel has no machine code."""

    def __init__(self, compiled: Any, allowance: int) -> None:
        self._compiled, self.allowance = compiled, allowance

    def should_interpret(self, work: int, arguments: tuple[Any, ...]) -> bool:
        self.allowance -= work
        if self.allowance >= 0 and self._is_on_disk(arguments):
            self.allowance = -1
        return self.allowance >= 0

    def _is_on_disk(self, arguments: tuple[Any, ...]) -> bool:
        with suppress(AttributeError):  # numba's public cache cannot be asked
            return self._compiled._cache.has(tuple(map(numba.typeof, arguments)))
        return True
