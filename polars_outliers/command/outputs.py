"""Write results without harming an input, or handing a spreadsheet a formula."""

import fnmatch
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import polars as pl

from polars_outliers.columns.values import json_lines, stored, to_json, writable
from polars_outliers.errors import OptionError, SourceError, cause_of
from polars_outliers.runtime.atomic import replacing
from polars_outliers.sources.files import format_of

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+:", re.IGNORECASE)
_ROWS_AT_ONCE = 100_000


class Inputs:
    """The files that some globs match, now or in a later run."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._files: set[tuple[int, int]] = set()
        # By the folders before the first wildcard, so that a path is tried on few of them.
        self._patterns = defaultdict(list)
        for pattern in set(patterns):
            for path in map(Path, glob.glob(pattern, recursive=True)):
                if path.is_file() and (format_of(path) or glob.escape(str(path)) == pattern):
                    self._files.add(_file_number(path))
            parts = Path(os.path.realpath(pattern)).parts
            fixed = takewhile(lambda part: glob.escape(part) == part, parts)
            self._patterns[tuple(fixed)].append(parts)

    def __contains__(self, path: Path) -> bool:
        return os.path.exists(path) and _file_number(path) in self._files

    def would_match(self, path: Path) -> bool:
        parts = Path(os.path.realpath(path)).parts
        return bool(format_of(path)) and any(
            _matches(parts, pattern)
            for depth in range(len(parts) + 1)
            for pattern in self._patterns.get(parts[:depth], ())
        )


def refuse_overwrites(outputs: Iterable[Path], patterns: Iterable[str]) -> None:
    """`patterns` are the inputs' globs. An output may not be a later run's input either."""
    inputs, taken = Inputs(patterns), set()
    for target in outputs:
        _refuse_url(target)
        if target in inputs:
            raise OptionError(f"{target} is an input, and would be overwritten. Write elsewhere.")
        if inputs.would_match(target):
            raise OptionError(f"{target} would be read as input by the next run. Write elsewhere.")
        if (real := os.path.realpath(target)) in taken:
            raise OptionError(f"Two outputs would both be written to {target}.")
        taken.add(real)


def _refuse_url(path: Path) -> None:
    """It would become local folders, named after any password in it."""
    if any(_SCHEME.fullmatch(one.name) and not os.path.exists(one) for one in path.parents):
        raise OptionError(f"{path} is a URL. Write to a local file.")


def _file_number(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not parts or not pattern:
        return parts == pattern
    if pattern[0] == "**":
        return any(_matches(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    return fnmatch.fnmatch(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def table_format(path: Path) -> str:
    if (kind := format_of(path)) is None or path.suffix.lower() == ".gz":
        raise OptionError(f"{path} must end in .parquet, .csv, .tsv, .jsonl or .json.")
    return kind


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    _refuse_url(path)
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            yield file
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise SourceError(f"Cannot write {path}: {cause_of(error)}.") from error


def write_table(table: pl.LazyFrame, path: Path, metadata: dict[str, str] | None = None) -> None:
    kind, suffix = table_format(path), path.suffix.lower()
    with writing(path) as file:
        if kind == "parquet":
            table.sink_parquet(file, metadata=metadata)
        elif kind == "jsonl":
            _write_json(table.collect(), file, as_array=suffix == ".json")
        else:
            separator = "\t" if suffix == ".tsv" else ","
            _for_spreadsheets(table.collect()).write_csv(file, separator=separator)


def _write_json(table: pl.DataFrame, file: BinaryIO, as_array: bool) -> None:
    file.write(b"[" * as_array)
    for number, rows in enumerate(table.iter_slices(_ROWS_AT_ONCE)):
        lines = json_lines(rows)
        if as_array:
            lines = b"," * bool(number) + lines[:-1].replace(b"\n", b",")
        file.write(lines)
    file.write(b"]" * as_array)


def _for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    names = _as_text(pl.Series(table.columns, dtype=pl.String))
    columns = []
    for name, column in zip(names, table, strict=True):
        column = stored(column)
        if isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
            column = _as_text(column.cast(pl.String))
        elif isinstance(column.dtype, pl.Duration):
            column = column.dt.to_string("iso")
        elif column.dtype.is_nested():
            column = to_json(column)
        columns.append(writable(column).alias(name))
    return pl.DataFrame(columns)


def _as_text(text: pl.Series) -> pl.Series:
    return text.str.replace(_FORMULA_START, "'${1}")
