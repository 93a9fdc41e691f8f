"""`polars-outliers check`: run a file's checks and write the evidence."""

import glob
import hashlib
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polars_outliers.checks.outcome import Status
from polars_outliers.checks.schedule import parse_moment
from polars_outliers.command import outputs
from polars_outliers.command.config import read_config
from polars_outliers.command.evidence import records, terminal
from polars_outliers.command.history import open_history
from polars_outliers.command.runner import Result, exit_code, publish, run_check
from polars_outliers.errors import OptionError, suggest

STANDARD_OUTPUT = Path("-")


class Evidence(NamedTuple):
    """Where each kind goes, if it is wanted."""

    json: Path | None
    junit: Path | None
    html: Path | None
    rows: Path | None  # a folder


def run(
    file: Path, as_of: str | None, only: tuple[str, ...], evidence: Evidence, remember: bool
) -> int:
    moment = parse_moment("--as-of", as_of) if as_of else datetime.now().astimezone()
    config = read_config(file)
    names = [check.name for check in config.checks]
    for name in only:
        if name not in names:
            raise OptionError(f"There is no check {name!r}. {suggest(name, names, 'checks')}")

    targets = [path for path in evidence[:3] if path and path != STANDARD_OUTPUT]
    targets += [evidence.rows / _file_name(name) for name in names] if evidence.rows else []
    named = [file, *(check.model for check in config.checks if check.model)]
    inputs = [pattern for check in config.checks for pattern in check.source.patterns]
    inputs += [glob.escape(str(path)) for path in named]
    outputs.refuse_overwrites([*targets, config.history], inputs)

    with open_history(config.history if remember else None) as history:
        results = []
        for check in config.checks:
            if not only or check.name in only:
                with terminal.progress(f"Checking {check.name}"):
                    results.append(run_check(check, moment, history))
        publish(results, moment, history, lambda: _report(results, moment, evidence))
    return exit_code(results)


def _report(results: list[Result], as_of: datetime, evidence: Evidence) -> None:
    terminal.print_summary(results, stderr=STANDARD_OUTPUT in evidence)
    if evidence.json:
        _write(records.as_json(results, as_of), evidence.json)
    if evidence.junit:
        _write(records.as_junit(results), evidence.junit)
    if evidence.html:
        from polars_outliers.command.evidence.report import as_html

        _write(as_html(results, as_of), evidence.html)
    for result in results if evidence.rows else ():
        # Even with no rows, so that yesterday's file is not taken for today's.
        broken = result.outcome.status is Status.ERROR
        rows = (
            pl.LazyFrame(schema={"outlier_reason": pl.String})
            if broken
            else result.outcome.offending
        )
        outputs.write_table(rows, Path(evidence.rows or "", _file_name(result.check.name)))
    sys.stdout.flush()


def _write(content: bytes, path: Path) -> None:
    if path == STANDARD_OUTPUT:
        sys.stdout.buffer.write(content)
        return
    with outputs.writing(path) as file:
        file.write(content)


def _file_name(check: str) -> str:
    """A name is the user's text, and must not lead out of the folder."""
    safe = re.sub(r"[^\w -]", "_", check)[:60]
    return f"{safe}{f'-{hashlib.sha256(check.encode()).hexdigest()[:6]}' * (safe != check)}.parquet"
