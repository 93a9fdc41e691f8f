"""Run GIL-free kernels on as many threads as Polars uses.

numba's own `prange` aborts the process when two Polars expressions enter it at once.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import polars as pl

T = TypeVar("T")


def thread_count() -> int:
    return pl.thread_pool_size()


def run_tasks(function: Callable[..., T], tasks: Iterable[Sequence[Any]]) -> list[T]:
    """Return `function(*task)` for each task, in order."""
    tasks = list(tasks)
    workers = min(thread_count(), len(tasks))
    if workers <= 1:
        return [function(*task) for task in tasks]
    # A pool per call has no state to go stale in a forked child, and an interrupt drops its queue.
    with ThreadPoolExecutor(workers, thread_name_prefix="polars-outliers") as pool:
        return list(pool.map(lambda task: function(*task), tasks))


def run_ranges(function: Callable[..., T], count: int, chunk: int, *shared: Any) -> list[T]:
    """Call `function(start, stop, *shared)` over consecutive chunks of `range(count)`."""
    starts = range(0, count, chunk)
    return run_tasks(function, ((start, min(start + chunk, count), *shared) for start in starts))
