"""Make a wait for the compiler short, and say what it is for.

numba compiles one kernel at a time. So while a call compiles the first that it needs, other
processes compile the last, and leave them in the cache.
"""

import gc
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from polars_outliers.runtime import signatures
from polars_outliers.runtime.calls import current_method, log, stop_if_interrupted
from polars_outliers.runtime.signatures import Job
from polars_outliers.runtime.threads import thread_count

_MOST_WORKERS = 4  # each takes 250 MB, and a method has only so many large kernels
_NOTICE_SECONDS, _POLL_SECONDS = 1.5, 0.05
_NOTICE = (
    "Compiling to machine code, which takes some seconds and is kept for later runs. "
    "`polars-outliers warm` does it ahead of time."
)
_WORKER = "import sys; from polars_outliers.runtime.compiling import serve; serve(sys.stdin)"
_taken: dict[Job, threading.Event] = {}  # each is set once its code is there, or never will be
_planned: set[str] = set()
_turn = threading.RLock()


class _Notice:
    """Given once, while a compilation takes the process's waits past the limit."""

    seconds_left = _NOTICE_SECONDS

    @contextmanager
    def if_long(self) -> Iterator[None]:
        timer, began = (
            threading.Timer(min(self.seconds_left, _NOTICE_SECONDS), self._give),
            time.monotonic(),
        )
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self.seconds_left -= time.monotonic() - began

    def _give(self) -> None:
        if self.seconds_left < math.inf:
            self.seconds_left = math.inf
            log.warning(_NOTICE)


notice = _Notice()


def with_help(compiled: Any) -> Any:
    """Change how a kernel with a `CodeCache` waits for its code."""
    compile_here = compiled.compile

    def compile_with_help(signature: Any) -> Any:
        if compiled._cache.has(signature):
            return compile_here(signature)
        job, done = signatures.job_of(compiled, signature), threading.Event()
        taken = _taken.setdefault(job, done)
        method = current_method()
        if method and method not in _planned:
            _planned.add(method)
            plan = signatures.plans().get(method, [])
            start_workers(reversed(plan), min(thread_count() - 1, _MOST_WORKERS) * bool(plan))
        try:
            with notice.if_long() if method else nullcontext():
                while taken is not done and not taken.wait(_POLL_SECONDS):
                    stop_if_interrupted()
                with _turn, _without_collections():
                    return compile_here(signature)
        finally:
            done.set()

    compiled.compile = compile_with_help
    return compiled


def start_workers(jobs: Iterable[Job], count: int) -> list[threading.Thread]:
    """They share `jobs`, and skip those that are taken."""
    waiting = iter(list(jobs))
    threads = [threading.Thread(target=_feed, args=(waiting,), daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    return threads


def _feed(jobs: Iterator[Job]) -> None:
    """If the worker fails, whoever needs the kernel compiles it."""
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.startswith("python"):
        return  # this interpreter is part of another program
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path + [os.getcwd()] * ("" in sys.path)))
    }
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    with (
        suppress(OSError),
        subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER], env=environment, bufsize=0, **pipes
        ) as worker,
    ):
        assert worker.stdin
        assert worker.stdout
        while worker.stdout.readline():
            done = threading.Event()
            job = next((job for job in jobs if _taken.setdefault(job, done) is done), None)
            if job is None:
                return
            try:
                worker.stdin.write(f"{job}\n".encode())
                worker.stdout.readline()
            finally:
                done.set()


def serve(jobs: Iterable[str]) -> None:
    """A worker's life. It writes a line when it is ready, and one when it is done."""
    gc.disable()
    print(flush=True)
    for job in jobs:
        with suppress(Exception):
            kernel, signature = signatures.kernel_of(job)
            if not kernel._cache.has(signature):
                type(kernel).compile(kernel, signature)
        print("\n", flush=True)
        gc.collect(0)


@contextmanager
def _without_collections() -> Iterator[None]:
    """A compilation makes many objects that last: looking for garbage takes a tenth of it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
