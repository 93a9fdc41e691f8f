"""`polars-outliers warm`: compile every kernel ahead of time."""

from polars_outliers.command.evidence import terminal
from polars_outliers.errors import SourceError
from polars_outliers.runtime import signatures
from polars_outliers.runtime.code_cache import folders
from polars_outliers.runtime.compiling import start_workers
from polars_outliers.runtime.threads import thread_count

_MOST_WORKERS = 8


def run() -> None:
    jobs = list(dict.fromkeys(job for plan in signatures.plans().values() for job in plan))
    kernels = dict(zip(jobs, map(signatures.kernel_of, jobs), strict=True))

    def missing() -> list[str]:
        return [job for job, (kernel, types) in kernels.items() if not kernel._cache.has(types)]

    if wanted := missing():
        terminal.say(f"Compiling {len(wanted)} kernels, which takes about a minute on two cores.")
        # This process is one of those that compile.
        workers = start_workers(reversed(wanted), min(thread_count(), _MOST_WORKERS) - 1)
        for job in wanted:
            kernel, types = kernels[job]
            kernel.compile(types)
        for worker in workers:
            worker.join()
    if missing():
        raise SourceError(
            f"Cannot write the machine code to {' or '.join(map(str, folders()))}. "
            "Set NUMBA_CACHE_DIR to a folder that can take it."
        )
    used = [str(folder) for folder in folders() if any(folder.glob("*.nbc"))]
    terminal.say(f"All {len(jobs)} kernels are compiled, in {' and '.join(used)}.")
