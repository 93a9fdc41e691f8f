"""Finding the data, timing calls and printing Markdown tables."""

import ctypes
import os
import re
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("POLARS_OUTLIERS_DATA", Path(__file__).parents[2] / "shared" / "data"))


def has_data():
    if not DATA.is_dir():
        print(f"Skipping real data: there is no {DATA}. Set POLARS_OUTLIERS_DATA.", file=sys.stderr)
    return DATA.is_dir()


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def seconds(call, budget=3.0):
    """The best of up to nine runs; a call that uses up the budget runs once."""
    times = []
    while len(times) < 9 and sum(times) < budget:
        times.append(timed(call)[0])
    return min(times)


def gigabytes(field):
    return (
        int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
    )


def peak_growth(call):
    """The most gigabytes that `call` takes, beyond what the process holds. Linux only."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = gigabytes("VmRSS")
    call()
    return gigabytes("VmHWM") - before


def in_new_process(code, setup="", **environment):
    """The seconds that `code` takes in a fresh Python process, and that one's peak gigabytes."""
    script = f"""{setup}
from benchmarks.harness import gigabytes, timed
print(timed(lambda: exec({code!r}, globals()))[0], gigabytes("VmHWM"))"""
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | environment, cwd=Path(__file__).parents[1]
    )
    return tuple(map(float, output.split()[-2:]))


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
