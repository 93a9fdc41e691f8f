"""Put a run's evidence in place, each piece on its own, and take an older run's away."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

import polars as pl

from polars_outliers.checks.outcome import Outcome, Status
from polars_outliers.command import outputs
from polars_outliers.command.evidence import records, terminal
from polars_outliers.command.result import ANY_FAILURE, Report, Result
from polars_outliers.errors import SourceError, cause_of

STANDARD_OUTPUT = Path("-")
Renderer = Callable[[Report], bytes]
# What the start of each document has, in every release.
_SIGNATURE = re.compile(
    rb'^{\s*("as_of": "[^"]*",\s*)?"exit_code":'
    rb'|<testsuites name="polars-outliers"|<title>Outlier checks '
)
_SIGNATURE_WITHIN = 512
_MARK = "polars-outliers"  # a key in the metadata of a file of rows
_NO_ROWS = pl.LazyFrame(schema={"outlier_reason": pl.String})


class Evidence(NamedTuple):
    """Where each kind goes, if it is wanted."""

    json: Path | None
    junit: Path | None
    html: Path | None
    rows: Path | None  # a folder

    def documents(self) -> list[tuple[Path, Renderer]]:
        """JSON is last, so that its exit code counts a failure to write the others."""
        kinds = (self.html, _as_html), (self.junit, records.as_junit), (self.json, records.as_json)
        return [(path, render) for path, render in kinds if path]

    def rows_files(self, checks: Iterable[str]) -> list[Path]:
        return [self.rows / _file_name(name) for name in checks] if self.rows else []

    def targets(self, checks: Iterable[str]) -> list[Path]:
        documents = [path for path, _ in self.documents() if path != STANDARD_OUTPUT]
        return documents + self.rows_files(checks)


def write(evidence: Evidence, checks_file: Path, report: Report) -> list[Result]:
    """Returns the results whose evidence is complete. What failed joins the report's errors."""
    incomplete: set[str] = set()

    def fail(error: BaseException, results: list[Result], doing: str = "") -> None:
        if (message := doing + cause_of(error)) not in report.errors:
            report.errors.append(message)
        incomplete.update(result.check.name for result in results)

    def renderable(result: Result, render: Renderer) -> Result:
        try:
            render(Report([result], report.as_of))
        except ANY_FAILURE as error:
            fail(error, [result], f"Cannot show the findings of {result.check.name!r}: ")
            full = result.outcome
            verdict = Outcome(full.status, full.message, full.judged, full.unjudged)
            return replace(result, outcome=verdict)
        return result

    def put(target: Path | TextIO, render: Renderer) -> None:
        try:
            try:
                content = render(report)
            except ANY_FAILURE:
                results = [renderable(result, render) for result in report.results]
                content = render(replace(report, results=results))
            _write(content, target)
        except ANY_FAILURE as error:
            fail(error, report.results)

    stderr = STANDARD_OUTPUT in evidence
    put(sys.stderr if stderr else sys.stdout, partial(terminal.as_summary, stderr=stderr))
    for result in report.results:
        for path in evidence.rows_files([result.check.name]):
            # Even with no rows, so that yesterday's file is not taken for today's.
            rows = _NO_ROWS if result.outcome.status is Status.ERROR else result.outcome.offending
            try:
                outputs.write_table(rows, path, _mark(checks_file, path))
            except ANY_FAILURE as error:
                fail(error, [result])
    for path, render in evidence.documents():
        put(sys.stdout if path == STANDARD_OUTPUT else path, render)
    return [result for result in report.results if result.check.name not in incomplete]


def amend(evidence: Evidence, report: Report) -> None:
    """Write the documents again, for what happened after them."""
    for path, render in evidence.documents():
        with suppress(*ANY_FAILURE):  # if so, it failed the first time too
            if path != STANDARD_OUTPUT:
                _write_report(report, render, path)


def withdraw(
    evidence: Evidence,
    checks_file: Path,
    checks: Iterable[str] | None,
    inputs: list[str],
    cause: str,
) -> None:
    """Replace the evidence that is there with a failure, which keeps its permissions and links.

    The inputs may be only a guess, so a file is touched only if its content shows it to be ours.
    Where the checks are not known, files of rows are found by their mark.
    """
    report = Report([], datetime.now().astimezone(), [cause])
    stale: list[tuple[Path, Callable[[], None]]] = [
        (path, partial(_write_report, report, render, path))
        for path, render in reversed(evidence.documents())
        if path != STANDARD_OUTPUT and _is_document(path)
    ]
    every = (
        evidence.rows.glob("*.parquet") if evidence.rows and os.path.isdir(evidence.rows) else []
    )
    for path in sorted(every) if checks is None else evidence.rows_files(checks):
        mark = _mark(checks_file, path)
        if _is_rows(path, mark if checks is None else {}):
            stale.append((path, partial(outputs.write_table, _NO_ROWS, path, mark)))
    protected = outputs.Inputs(inputs if stale else [])
    for path, void in stale:
        # On a full disk a file can still be removed, and in a read-only folder emptied.
        for attempt in (void, partial(os.unlink, path.resolve()), partial(os.truncate, path, 0)):
            with suppress(*ANY_FAILURE):
                if path not in protected:
                    attempt()
                break


def _is_document(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(_SIGNATURE.search(file.read(_SIGNATURE_WITHIN)))
    return False


def _is_rows(path: Path, mark: dict[str, str]) -> bool:
    with suppress(*ANY_FAILURE):
        if path.is_file():
            with path.open("rb") as file:
                marked = mark.items() <= pl.read_parquet_metadata(file).items()
                file.seek(0)
                return marked and "outlier_reason" in pl.read_parquet_schema(file)
    return False


def _mark(checks_file: Path, path: Path) -> dict[str, str]:
    """A copy under another name, or a file of other checks, has another mark."""
    origin = os.fsencode(os.path.join(os.path.realpath(checks_file), path.name))
    return {_MARK: hashlib.sha256(origin).hexdigest()}


def _write_report(report: Report, render: Renderer, path: Path) -> None:
    _write(render(report), path)


def _write(content: bytes, target: Path | TextIO) -> None:
    if isinstance(target, Path):
        with outputs.writing(target) as file:
            file.write(content)
        return
    try:
        target.buffer.write(content)
        target.flush()
    except OSError as error:
        # Or Python would try again as it exits, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), target.fileno())
        raise SourceError(f"Cannot write to {target.name}: {cause_of(error)}.") from error


def _as_html(report: Report) -> bytes:
    from polars_outliers.command.evidence.report import as_html

    return as_html(report)


def _file_name(check: str) -> str:
    """A name is the user's text, and must not lead out of the folder."""
    safe = re.sub(r"[^\w -]", "_", check)[:60]
    return f"{safe}{f'-{hashlib.sha256(check.encode()).hexdigest()[:6]}' * (safe != check)}.parquet"
