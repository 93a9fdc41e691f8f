"""Which files a source stands for."""

import glob
import os
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

from polars_outliers.errors import SourceError
from polars_outliers.sources.table_formats import with_whole_tables

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
P = TypeVar("P", bound=PurePath)


class Found(NamedTuple):
    paths: list[Path]  # files, and the folders of Delta tables
    root: Path  # the folder that the source names, or in which its file or first wildcard is


def format_of(path: PurePath) -> str | None:
    return _FORMATS.get(os.path.splitext(path.name.lower().removesuffix(".gz"))[1])


def is_workbook(path: PurePath) -> bool:
    return path.suffix.lower() in _WORKBOOKS and not path.name.startswith("~$")  # Excel's lock


def as_path(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(name)  # Path's own raises for an unknown ~user


def as_pattern(folder: Path, source: str) -> str:
    """The glob for a source. A name that exists is no pattern, whatever characters it has."""
    path = as_path(folder, source)
    if os.path.isdir(path):
        return str(Path(glob.escape(str(path)), "**", "*"))
    if os.path.exists(path):
        return glob.escape(str(path))
    return str(as_path(Path(glob.escape(str(folder))), source))


def find_files(folder: Path, source: str, notes: list[str]) -> Found:
    named = as_path(folder, source)
    matches = list(map(Path, sorted(set(glob.glob(as_pattern(folder, source), recursive=True)))))
    if os.path.isfile(named):
        root, found = named.parent, [named]
    else:
        plain = takewhile(lambda part: not glob.has_magic(part), as_path(Path(), source).parts)
        root = named if os.path.isdir(named) else folder.joinpath(*plain)
        matches = without_working_folders(matches, root, named, notes)
        found = with_whole_tables([named] * os.path.isdir(named) + matches)
    if not found:
        raise SourceError(f"No file matches {named}.")
    return Found(tables_among(found), root)


def tables_among(paths: list[P]) -> list[P]:
    """A workbook beside other tables is more often a report on them than one of them."""
    tables = [one for one in paths if format_of(one) or (isinstance(one, Path) and one.is_dir())]
    if not (tables := tables or list(filter(is_workbook, paths))):
        raise SourceError(
            f"{paths[0].name} is in no format that can be read. "
            f"Use {', '.join([*_FORMATS, *_WORKBOOKS])} files."
        )
    return tables


def without_working_folders(paths: list[P], root: P, named: P, notes: list[str]) -> list[P]:
    """Spark and its kin keep logs and unfinished files in folders such as _temporary."""
    asked_for = [part for part in named.parts[len(root.parts) :] if part.startswith("_")]
    kept, skipped = [], set()
    for path in paths:
        working = {
            part
            for part in path.parts[len(root.parts) : -1]
            if part.startswith("_")
            and "=" not in part
            and not any(map(Path(part).match, asked_for))
        }
        skipped |= working if format_of(path) else set()
        kept += [] if working else [path]
    notes += [f"Skipped the folder {name}." for name in sorted(skipped - {"_delta_log"})]
    return kept
