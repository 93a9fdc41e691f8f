"""Folders in which a log says which files count. Read as plain files, deleted rows come back."""

import glob
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from polars_outliers.errors import SourceError

_DELTA = "Delta"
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
            advice = "Give that folder" if kind == _DELTA else "Export it to Parquet, and give that"
            raise SourceError(
                f"{folder} is a table in the {kind} format, whose files may hold overwritten and "
                f"deleted rows. {advice} as the source."
            )
        elif not is_folder and path.is_file():
            found.append(path)
    return found


def _format_of(folder: Path) -> str | None:
    for entry, (kind, inside) in _SIGNS.items():
        sign = os.path.join(folder, entry)
        if os.path.isdir(sign) and (not inside or glob.glob(inside, root_dir=sign)):
            return kind
    return None


def scan_delta(folder: Path) -> pl.LazyFrame:
    if not find_spec("deltalake"):
        raise SourceError(
            f"{folder} is a Delta table. To read it: pip install 'polars-outliers[delta]'"
        )
    try:
        rows = pl.scan_delta(str(folder.resolve()))
        rows.head(1).collect()
    except Exception as error:  # deltalake's errors have no common base
        raise SourceError(f"Cannot read the Delta table {folder}: {error}") from error
    return rows
