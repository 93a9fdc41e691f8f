"""What the command prints."""

import re
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from polars_outliers.command.evidence.cells import describe, harmless, shown_rows, telling_columns

if TYPE_CHECKING:
    from polars_outliers.command.runner import Report, Result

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


def as_summary(report: "Report", stderr: bool) -> bytes:
    out, lines = console(stderr), []
    for result in report.results:
        outcome, new = result.outcome, sum(result.is_new)
        known = f" ({new:,} new, {len(result.is_new) - new:,} known)" * bool(result.is_new)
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


def finding_lines(result: "Result", limit: int) -> list[str]:
    findings, is_new = result.findings(limit)
    if not is_new:
        return []
    shown = telling_columns(findings, result.check.id + result.outcome.columns, 4)
    lines = [
        f"{'new  ' if new else 'known'} {line}".replace("\n", "\\n")
        for new, line in zip(is_new, describe(shown), strict=True)
    ]
    rest = len(result.is_new) - len(lines)
    return lines + [f"and {rest:,} more"] * bool(rest)
