"""Write results without harming an input, or handing a spreadsheet a formula."""

import fnmatch
import glob
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl
import polars.selectors as cs

from polars_outliers.errors import OptionError, SourceError
from polars_outliers.runtime.atomic import replacing
from polars_outliers.sources.files import format_of

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def refuse_overwrites(outputs: Iterable[Path], patterns: Iterable[str]) -> None:
    """`patterns` are the inputs' globs. An output may not be a later run's input either."""
    targets, patterns = list(outputs), list(patterns)
    inputs = [Path(name) for one in patterns for name in glob.glob(one, recursive=True)]
    inputs = [
        path for path in inputs if path.is_file() and (format_of(path) or _is_named(path, patterns))
    ]
    for place, target in enumerate(targets):
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise OptionError(f"{target} is an input, and would be overwritten. Write elsewhere.")
        parts = target.resolve().parts
        if format_of(target) and any(
            _matches(parts, Path(one).resolve().parts) for one in patterns
        ):
            raise OptionError(f"{target} would be read as input by the next run. Write elsewhere.")
        if any(target.resolve() == other.resolve() for other in targets[:place]):
            raise OptionError(f"Two outputs would both be written to {target}.")


def _is_named(path: Path, patterns: list[str]) -> bool:
    return glob.escape(str(path)) in patterns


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
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            yield file
    except (OSError, pl.exceptions.PolarsError) as error:
        raise SourceError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from error


def write_table(table: pl.LazyFrame, path: Path) -> None:
    kind, suffix = table_format(path), path.suffix.lower()
    if kind != "parquet":
        table = table.with_columns(cs.binary().bin.encode("hex"))
    with writing(path) as file:
        if kind == "parquet":
            table.sink_parquet(file)
        elif suffix == ".json":
            file.write(table.collect().write_json().encode())
        elif kind == "jsonl":
            table.sink_ndjson(file)
        else:
            for_spreadsheets(table).sink_csv(file, separator="\t" if suffix == ".tsv" else ",")


def for_spreadsheets(table: pl.LazyFrame) -> pl.LazyFrame:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    text = (cs.string(include_categorical=True) | cs.enum()).as_expr().cast(pl.String)
    names = pl.Series(table.collect_schema().names(), dtype=pl.String)
    return table.with_columns(
        text.str.replace(_FORMULA_START, "'${1}"), cs.duration().dt.to_string("iso")
    ).rename(dict(zip(names, names.str.replace(_FORMULA_START, "'${1}"), strict=True)))
