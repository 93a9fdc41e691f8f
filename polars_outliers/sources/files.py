"""Which files a source stands for."""

import glob
import os
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from polars_outliers.errors import SourceError
from polars_outliers.sources.table_formats import with_whole_tables

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}


class Found(NamedTuple):
    paths: list[Path]  # files, and the folders of Delta tables
    root: Path  # the folder that the source names, or in which its file or first wildcard is


def format_of(path: Path) -> str | None:
    return _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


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
        matches = _without_working_folders(matches, root, named, notes)
        found = with_whole_tables([named] * os.path.isdir(named) + matches)
    if not found:
        raise SourceError(f"No file matches {named}.")
    if not (tables := [path for path in found if format_of(path) or path.is_dir()]):
        raise SourceError(
            f"{found[0]} is in no format that can be read. Use {', '.join(_FORMATS)} files."
        )
    return Found(tables, root)


def _without_working_folders(
    paths: list[Path], root: Path, named: Path, notes: list[str]
) -> list[Path]:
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
