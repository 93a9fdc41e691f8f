"""Finding the data, timing calls and printing Markdown tables."""

import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("POLARS_OUTLIERS_DATA", Path(__file__).parents[2] / "shared" / "data"))


def has_data():
    if not DATA.is_dir():
        print(f"Skipping real data: there is no {DATA}. Set POLARS_OUTLIERS_DATA.", file=sys.stderr)
    return DATA.is_dir()


def seconds(call, budget=3.0):
    """The best of up to five runs; a call that uses up the budget runs once."""
    times = []
    while len(times) < 5 and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def in_new_process(code, **environment):
    """The seconds and peak gigabytes of a fresh Python process that runs `code`."""
    # VmHWM, since ru_maxrss carries over this process's peak.
    report = "\nprint([l.split()[1] for l in open('/proc/self/status') if 'VmHWM' in l][0])"
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", code + report], env=os.environ | environment
    )
    return time.perf_counter() - start, int(output.split()[-1]) * 1024 / 1e9


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
