"""What the command prints."""

import re
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from polars_outliers.command.evidence.cells import describe, harmless, show, telling_columns

if TYPE_CHECKING:
    from polars_outliers.command.runner import Result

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
    for row in frame.iter_rows():
        table.add_row(*(Text(show(value).replace("\n", "\\n")) for value in row))
    out = console()
    with out.capture() as captured:
        out.print(table)
    out.file.write(re.sub(r" +$", "", captured.get(), flags=re.M))


def print_summary(results: list["Result"], stderr: bool) -> None:
    out = console(stderr)
    for result in results:
        outcome, new = result.outcome, sum(result.is_new)
        known = f" ({new:,} new, {len(result.is_new) - new:,} known)" * bool(result.is_new)
        verdict = (outcome.status.upper(), f"bold {_COLOURS.get(outcome.status, 'yellow')}")
        line = harmless(f" {result.check.name}: {outcome.message}{known}")
        out.print(Text.assemble(verdict, line), soft_wrap=True)
        for line in [*result.notes, *finding_lines(result, _FINDINGS_SHOWN)]:
            say(f"  {line}", stderr)
    counts = Counter(result.outcome.status.value for result in results)
    say(", ".join(f"{count} {status}" for status, count in counts.items()), stderr)


def finding_lines(result: "Result", limit: int) -> list[str]:
    if not result.is_new:
        return []
    findings = result.findings(limit)
    shown = telling_columns(findings, result.check.id + result.outcome.columns, 4)
    lines = [
        f"{'new  ' if is_new else 'known'} {describe(finding)}".replace("\n", "\\n")
        for is_new, finding in zip(findings["is_new"], shown.iter_slices(1), strict=True)
    ]
    rest = len(result.is_new) - len(lines)
    return lines + [f"and {rest:,} more"] * bool(rest)
