"""A new process with no compiled code: python -m benchmarks first_use

RELEASE names a checkout of the last release, to compare with.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, row, timed
from trials.feeds import DAY, orders, real_feeds

CALLS = {
    "knmod": "",
    "detect": "",
    "collective": ", 'amount', group_by='merchant', time='ts', every='1d'",
}
CHECK = '[[check]]\nname="a"\nsource="a.parquet"\nmethod="monitor"\ntime="ts"\nevery="1d"'


def process_time(arguments, package, cache=None, folder=None):
    """With an empty cache, unless one is given."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache or empty, "PYTHONPATH": str(package)}
        command = [sys.executable, *arguments]
        took, done = timed(
            lambda: subprocess.run(
                command, env=environment, cwd=folder or empty, capture_output=True
            )
        )
    assert b"Error" not in done.stderr, done.stderr
    return took


def main():
    ours, release = Path(po.__file__).parents[1], os.environ.get("RELEASE")
    command = ["-m", "polars_outliers"]
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as folder:
        warming = process_time([*command, "warm"], ours, cache)
        header("A new process", "Empty cache", "After `warm`", "0.1.0, empty cache", "Ratio")
        for name, options in CALLS.items():
            script = [
                "-c",
                f"import polars_outliers as po; po.{name}(po.make_transactions(){options})",
            ]
            cold, warm = process_time(script, ours), process_time(script, ours, cache)
            before = process_time(script, release) if release else None
            compared = (f"{before:.1f} s", f"{cold / before:.2f}") if before else ("", "")
            row(f"`{name}`, 20,000 rows", f"{cold:.1f} s", f"{warm:.1f} s", *compared)
        feeds = {
            "56 days of payments": po.make_transactions(),
            "90 days of orders": orders([1000] * 90),
        }
        feeds |= {feed.name: feed.rows for feed in real_feeds(DATA)} if has_data() else {}
        Path(folder, "checks.toml").write_text(CHECK)
        for name, rows in feeds.items():
            rows.write_parquet(Path(folder, "a.parquet"))
            check = [
                *command,
                "check",
                "checks.toml",
                "--no-history",
                "--as-of",
                str(rows.select(DAY.max()).item()),
            ]
            times = (process_time(check, ours, own, folder) for own in (None, cache))
            row(f"A `monitor` check, {name}", *(f"{took:.1f} s" for took in times), "", "")
        row("`polars-outliers warm`", f"{warming:.0f} s", "", "", "")
