"""Read one column's text from many files, each of which may spell numbers and dates its own way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import TypeVar

import polars as pl

from polars_outliers.columns import number_times
from polars_outliers.sources import numbers, times
from polars_outliers.sources.parts import Part
from polars_outliers.sources.spelling import MixedError, UnreadableError

T = TypeVar("T")
Cells = dict[Part, pl.Series]  # one column, file by file
Marks = dict[Part, str | None]
_DAY_FOR_MONTH = str.maketrans("dm", "md")


def decimal_marks(parts: list[Part]) -> Marks:
    """The mark for each file's numbers that fit both, such as 1,234.

    A file that shows none follows the files with its kind of separator, if those agree and their
    numbers have the marks that its own have.
    """
    numeric = {
        name
        for name in set().union(*(part.untyped for part in parts))
        if numbers.holds_numbers(
            pl.concat(part.text(name) for part in parts if name in part.untyped)
        )
    }
    seen = {part: numbers.decimal_marks(map(part.text, part.untyped & numeric)) for part in parts}
    siblings: dict[str | None, tuple[set[str], set[str]]] = {
        ".": (set(), set()),
        None: (set(), set()),
    }
    for part, (shown, used) in seen.items():
        siblings[part.usual_decimal][0].update(shown)
        siblings[part.usual_decimal][1].update(used if shown else ())
    marks = {}
    for part, (shown, used) in seen.items():
        if not shown and used <= siblings[part.usual_decimal][1]:
            theirs = siblings[part.usual_decimal][0]
            shown = theirs if len(theirs) == 1 else shown
        marks[part] = min(shown) if len(shown) == 1 else None if shown else part.usual_decimal
    return marks


def to_numbers(cells: Cells, decimal: str | None, marks: Marks) -> Cells:
    alike: dict[tuple[str | None, str | None, Part | None], Cells] = {}
    for part, text in cells.items():
        stated = "." if text.name in part.with_points else decimal
        usual = marks.get(part, ".")
        alike.setdefault((stated, usual, None if stated or usual else part), {})[part] = text
    runs = [
        run
        for (stated, usual, _), group in alike.items()
        for run in _in_runs(group, partial(numbers.to_numbers, decimal=stated, usual=usual))
    ]
    if len(runs) > 1 and len(units := numbers.units(text := joined(cells))) > 1:
        raise MixedError(f"Column {text.name!r} holds numbers in {' and in '.join(units)}.")
    return {part: one for run, read in runs for part, one in split(read, run).items()}


def to_times(cells: Cells, date_format: str | None, is_named: bool) -> Cells:
    """A file whose dates fit two spellings has the one that other files show."""

    def read(text: pl.Series) -> dict[str, pl.Series]:
        stated = None if date_format in number_times.COUNTS else date_format
        # The format may have been given for the other files.
        is_other = is_named and stated and not stated.startswith("%Y-") and times.are_iso(text)
        return times.readings(text, None if is_other else stated)

    runs = list(_in_runs(cells, read)) if cells else []
    known = {date for _, fitting in runs if len(fitting) == 1 for date in fitting}
    if any(date.translate(_DAY_FOR_MONTH) in known for date in known if date.startswith("%m")):
        # Both orders occur, so its neighbours in a run settle nothing about a file.
        runs = [run for part in cells for run in _in_runs({part: cells[part]}, read)]
    typed: Cells = {}
    for run, fitting in runs:
        with _naming(next(iter(run))):
            typed |= split(times.choose(joined(run), fitting, known), run)
    return typed


def _in_runs(cells: Cells, read: Callable[[pl.Series], T]) -> Iterator[tuple[Cells, T]]:
    """Read files together while one spelling fits them, since thousands one by one are slow."""
    files = list(cells.items())
    try:
        with _naming(files[0][0]):
            yield cells, read(joined(cells))
    except UnreadableError:
        if len(files) == 1:
            raise
        yield from _in_runs(dict(files[: len(files) // 2]), read)
        yield from _in_runs(dict(files[len(files) // 2 :]), read)


@contextmanager
def _naming(part: Part) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise type(error)(f"{part.origin}: {error}") from None


def joined(cells: Cells) -> pl.Series:
    return pl.concat(cells.values(), rechunk=len(cells) > 1)


def split(column: pl.Series, cells: Cells) -> Cells:
    starts = accumulate(map(len, cells.values()), initial=0)
    return {part: column.slice(next(starts), len(text)) for part, text in cells.items()}
