"""Folders in which a log says which files count. Read as plain files, deleted rows come back."""

import glob
import os
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import polars as pl

from polars_outliers.errors import SourceError
from polars_outliers.sources.extras import require_extra
from polars_outliers.sources.parts import Storage

_DELTA, DELTA_LOG = "Delta", "_delta_log/*"
# What each format keeps in a table's folder: an entry, and a glob for something in that.
_SIGNS = {
    "_delta_log": (_DELTA, ""),
    ".hoodie": ("Hudi", ""),
    "metadata": ("Iceberg", "*.metadata.json*"),
    "schema": ("Paimon", "schema-0"),
    "_versions": ("Lance", "*.manifest"),
}
_DATA = (".parquet", ".orc", ".avro", ".lance")


def with_whole_tables(paths: list[Path]) -> list[Path]:
    """The files among `paths`, with a Delta table's folder in place of the files in it."""

    @cache
    def table_around(folder: Path) -> tuple[Path, str] | None:
        if kind := _format_of(folder):
            return folder, kind
        above = folder.resolve().parent if folder.is_symlink() else folder.parent
        return None if above == folder else table_around(above)

    found, whole = [], set()
    for path in paths:  # a folder comes before its files
        place, is_folder = Path(os.path.abspath(path)), path.is_dir()
        folder, kind = table_around(place if is_folder else place.parent) or (None, None)
        if path.match("ducklake-*.parquet"):
            folder, kind = place.parent, "DuckLake"
        if folder in whole:
            continue
        if kind == _DELTA and folder == place:
            found.append(path)
            whole.add(folder)
        elif kind and (folder == place or path.suffix in _DATA):
            raise _refusal(folder, kind)
        elif not is_folder and path.is_file():
            found.append(path)
    return found


def refuse_listed_tables(
    listing: list[str], above: list[str], wanted: Iterable[str], holds: Callable[[str, str], bool]
) -> None:
    """For an object store, which has a folder's `listing`, and is asked about those `above` it."""
    data = [url for url in wanted if url.endswith(_DATA)]
    for url in data:
        if fnmatchcase(url, "*/ducklake-*.parquet"):
            raise _refusal(url.rpartition("/")[0], "DuckLake")
    for entry, (kind, inside) in _SIGNS.items() if data else ():
        sign = f"{entry}/{inside}*"
        tables = {
            url.partition(f"/{entry}/")[0] for url in listing if fnmatchcase(url, f"*/{sign}")
        }
        for folder in [*sorted(tables), *(one for one in above if holds(one, sign))]:
            if any(url.startswith(f"{folder}/") for url in data):
                raise _refusal(folder, kind)


def _refusal(folder: object, kind: str) -> SourceError:
    advice = "Give that folder" if kind == _DELTA else "Export it to Parquet, and give that"
    return SourceError(
        f"{folder} is a table in the {kind} format, whose files may hold overwritten and "
        f"deleted rows. {advice} as the source."
    )


def _format_of(folder: Path) -> str | None:
    for entry, (kind, inside) in _SIGNS.items():
        sign = os.path.join(folder, entry)
        if os.path.isdir(sign) and (not inside or glob.glob(inside, root_dir=sign)):
            return kind
    return None


def scan_delta(folder: Path | str, storage: Storage = None) -> pl.LazyFrame:
    require_extra("delta", f"{folder} is a Delta table")
    place = str(folder.resolve()) if isinstance(folder, Path) else folder
    try:
        rows = pl.scan_delta(place, storage_options=storage)
        rows.head(1).collect()
    except Exception as error:  # deltalake's errors have no common base
        raise SourceError(f"Cannot read the Delta table {folder}: {error}") from error
    return rows
