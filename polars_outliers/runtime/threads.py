"""Run GIL-free kernels on as many threads as Polars uses.

numba's own `prange` aborts the process when two Polars expressions enter it at once. Threads made
for each use have no state to go stale in a forked child, and being daemons, they hold up no exit.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from functools import cache
from itertools import islice, pairwise
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_outliers.runtime.calls import Progress, stop_if_interrupted
from polars_outliers.runtime.groups import Groups

T = TypeVar("T")
_MOST_IN_A_WAVE = 8  # tuned on `benchmarks collective_speed`
_POLL_SECONDS, _GRACE_SECONDS = 0.05, 0.5  # well within the two seconds promised for Ctrl-C
_WORK_PER_TASK = 2_000_000  # operations: about a millisecond of work


@cache
def thread_count() -> int:
    """Asked on a new thread, since Polars answers 1 inside a LazyFrame's callback."""
    answers: list[int] = []
    asking = threading.Thread(target=lambda: answers.append(pl.thread_pool_size()))
    asking.start()
    asking.join()
    return answers[0]


def run_tasks(
    function: Callable[..., T], tasks: Iterable[Sequence[Any]], progress: Progress | None = None
) -> list[T]:
    """Return `function(*task)` for each task, in order."""
    stop_if_interrupted()
    tasks = list(tasks)
    if len(tasks) <= 1:
        return [function(*task) for task in tasks]
    return _on_threads(function, tasks, progress or Progress())


def run_ranges(
    function: Callable[..., T],
    count: int,
    chunk: int,
    *shared: Any,
    progress: Progress | None = None,
) -> list[T]:
    """Call `function(start, stop, *shared)` over consecutive chunks of `range(count)`."""
    tasks = ((start, min(start + chunk, count), *shared) for start in range(0, count, chunk))
    return run_tasks(function, tasks, progress)


def run_pieces(function: Callable[..., T], pieces: Groups, work: int, *shared: Any) -> list[T]:
    """`run_ranges` over pieces of uneven size. `work` is about the operations that a row takes."""
    if 0 < pieces.offsets[-1] <= _WORK_PER_TASK // work:
        return run_tasks(function, [(0, len(pieces), *shared)])
    rows = np.arange(0, pieces.offsets[-1], 1 + _WORK_PER_TASK // work)
    edges = [*np.unique(np.searchsorted(pieces.starts, rows)).tolist(), len(pieces)]
    return run_tasks(function, ((a, b, *shared) for a, b in pairwise(edges) if a < b))


def run_aside(function: Callable[..., T], *arguments: Any) -> T:
    """One long kernel, during which Ctrl-C must still be heard."""
    return _on_threads(function, [arguments], Progress())[0]


def _on_threads(
    function: Callable[..., T], tasks: list[Sequence[Any]], progress: Progress
) -> list[T]:
    results: dict[int, T] = {}
    failures: list[BaseException] = []
    waiting = iter(range(len(tasks)))

    def work() -> None:
        try:
            while not failures and (place := next(waiting, None)) is not None:
                results[place] = function(*tasks[place])
        except BaseException as failure:
            failures.append(failure)

    threads = [
        threading.Thread(target=copy_context().run, args=(work,), daemon=True)
        for _ in range(min(thread_count(), len(tasks)))
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(_POLL_SECONDS)
                stop_if_interrupted()
                progress.reached(len(results) / len(tasks))
    except BaseException as interruption:
        failures.append(interruption)
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))
        raise
    if failures:
        raise failures[0]
    return [results[place] for place in range(len(tasks))]


def in_waves(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """In order, with no more items in memory than there are threads."""
    rest = iter(items)
    while tasks := [(item,) for item in islice(rest, min(thread_count(), _MOST_IN_A_WAVE))]:
        yield from run_tasks(function, tasks)
