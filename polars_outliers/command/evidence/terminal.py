"""What the command prints."""

import re
from collections import Counter
from contextlib import AbstractContextManager, nullcontext

import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from polars_outliers.command.evidence.cells import describe_findings, harmless, shown_rows
from polars_outliers.command.history.lives import State
from polars_outliers.command.result import Report, Result

_COLOURS = {"passed": "green", "failed": "red", "error": "red"}
_FINDINGS_SHOWN = 5
_UNLIMITED_WIDTH = 10_000


def console(stderr: bool = False) -> Console:
    result = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not result.is_terminal:  # a log is searched by line
        result.width = _UNLIMITED_WIDTH
    return result


def progress(activity: str) -> AbstractContextManager[object]:
    errors = console(stderr=True)
    return errors.status(Text(harmless(activity))) if errors.file.isatty() else nullcontext()


def say(text: str, stderr: bool = False) -> None:
    console(stderr).print(harmless(text), soft_wrap=True)


def print_table(frame: pl.DataFrame) -> None:
    table = Table(box=None, pad_edge=False)
    for name, dtype in frame.schema.items():
        side = "right" if dtype.is_numeric() else "left"
        table.add_column(Text(harmless(name)), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in shown_rows(frame):
        table.add_row(*(Text(cell.replace("\n", "\\n")) for cell in row))
    out = console()
    with out.capture() as captured:
        out.print(table)
    out.file.write(re.sub(r" +$", "", captured.get(), flags=re.M))


def as_summary(report: Report, stderr: bool) -> bytes:
    out, lines = console(stderr), []
    for result in report.results:
        outcome, new, accepted = (
            result.outcome,
            result.count(State.NEW),
            result.count(State.ACCEPTED),
        )
        known = f" ({new:,} new, {len(result.lives) - new - accepted:,} known)" * (
            len(result.lives) > accepted
        )
        verdict = (outcome.status.upper(), f"bold {_COLOURS.get(outcome.status, 'yellow')}")
        line = harmless(f" {result.check.name}: {outcome.message}{known}")
        lines.append(Text.assemble(verdict, line))
        for line in [*result.notes, *finding_lines(result, _FINDINGS_SHOWN)]:
            lines.append(Text(harmless(f"  {line}")))
    counts = Counter(result.outcome.status.value for result in report.results)
    lines.append(Text(", ".join(f"{count} {status}" for status, count in counts.items())))
    with out.capture() as captured:
        for text in lines:
            out.print(text, soft_wrap=True)
    return captured.get().encode(out.encoding, "backslashreplace")


def finding_lines(result: Result, limit: int) -> list[str]:
    lines = [f"{life.state:8} {life.id} {line}" for life, line in describe_findings(result, limit)]
    lines += [f"and {len(result.lives) - limit:,} more"] * (len(result.lives) > limit)
    lines += [f"resolved {life.id} {life.ending}" for life in result.resolved[:limit]]
    lines += [f"and {len(result.resolved) - limit:,} more"] * (len(result.resolved) > limit)
    return [harmless(line).replace("\n", "\\n") for line in lines]
