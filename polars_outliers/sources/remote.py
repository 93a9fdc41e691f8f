"""Files in an object store, and a file on the web."""

import glob
import shutil
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from tempfile import TemporaryDirectory

import polars as pl
from polars.io._expand_paths import _expand_paths

from polars_outliers.errors import SourceError
from polars_outliers.sources import files, table_formats
from polars_outliers.sources.parts import Part, Storage
from polars_outliers.sources.reading import parquet_part, read_part, reading
from polars_outliers.sources.spelling import Spelling
from polars_outliers.sources.urls import is_web, scheme_of, shown

_STORES = ("s3", "s3a", "gs", "gcs", "az", "azure", "adl", "abfs", "abfss")
_AT_ONCE = 16  # files; opening one is mostly waiting
_PATIENCE = 60  # seconds of silence from a web server


def read_parts(
    url: str, storage: Storage, spelling: Spelling, notes: list[str]
) -> tuple[dict[PurePath, Part], PurePath]:
    """Each by its URL as a path; and the folder that the source names."""
    urls: dict[PurePath, str]
    if is_web(url):
        path = PurePosixPath(shown(url))
        urls, root = dict.fromkeys(files.tables_among([path]), url), path.parent
    elif scheme_of(url) not in _STORES:
        known = ", ".join(f"{scheme}://" for scheme in ("s3", "gs", "az", "https"))
        raise SourceError(f"Cannot read {shown(url)}. A source's URL starts with one of {known}.")
    elif _holds(url.rstrip("/"), table_formats.DELTA_LOG, storage) and not glob.has_magic(url):
        rows = table_formats.scan_delta(url, storage)
        return {PurePosixPath(url): Part(url, rows)}, PurePosixPath(url)
    else:
        urls, root = _find(url, storage, notes)

    def read(path: PurePath) -> tuple[Part, list[str]]:
        own: list[str] = []
        return _read(urls[path], path, storage, spelling, own), own

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        results = dict(zip(urls, pool.map(read, urls), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    notes += [note for _, own in results.values() for note in own]
    return {path: part for path, (part, _) in results.items()}, root


def _list(pattern: str, storage: Storage) -> list[str]:
    return sorted(_expand_paths(pattern, storage_options=storage).collect().to_series())


def _holds(folder: str, pattern: str, storage: Storage) -> bool:
    with suppress(PermissionError):  # keys may be good for one file or folder only
        return bool(_list(f"{folder}/{pattern}", storage))
    return False


def _find(
    url: str, storage: Storage, notes: list[str]
) -> tuple[dict[PurePath, str], PurePosixPath]:
    named, is_glob = PurePosixPath(url), glob.has_magic(url)
    steps = list(takewhile(lambda step: not glob.has_magic(step), url.rstrip("/").split("/")))
    folder = "/".join(steps)
    is_file = not is_glob and bool(files.format_of(named) or files.is_workbook(named))
    if is_file and not _holds(folder, "**/*", storage):  # Spark names its folders like files
        return {named: url}, named.parent

    inside, root = _list(f"{folder}/**/*", storage), PurePosixPath(folder)
    matches = {PurePosixPath(one): one for one in (_list(url, storage) if is_glob else inside)}
    above = ["/".join(steps[:count]) for count in range(3, len(steps))]  # from the bucket down
    table_formats.refuse_listed_tables(
        inside, above, matches.values(), lambda place, sign: _holds(place, sign, storage)
    )
    visible = [
        path
        for path in matches
        if not any(step.startswith(".") for step in path.parts[len(root.parts) :])
    ]
    if not (found := files.without_working_folders(visible, root, named, notes)):
        raise SourceError(f"No file matches {url}.")
    return {path: matches[path] for path in files.tables_among(found)}, root


def _read(url: str, path: PurePath, storage: Storage, spelling: Spelling, notes: list[str]) -> Part:
    origin = shown(url)
    with reading(origin, pl.exceptions.PolarsError, HTTPException):
        if files.format_of(path) == "parquet" and not is_web(url):
            return parquet_part(url, storage)
        with TemporaryDirectory() as folder:
            copy = _download(url, Path(folder, path.name), storage)
            try:
                part = read_part(copy, spelling, notes)
            except SourceError as error:
                raise SourceError(str(error).replace(str(copy), origin)) from None
            if part.parquet:
                return Part(origin, part.rows.lazy().collect().lazy())
    part.origin = origin
    return part


def _download(url: str, copy: Path, storage: Storage) -> Path:
    """Many web servers, and signed URLs, allow nothing but getting the whole file."""
    if is_web(url):
        if "@" in url.split("/")[2]:
            raise SourceError("A web address cannot have a user and password. Use a signed URL.")
        with urllib.request.urlopen(url, timeout=_PATIENCE) as answer, copy.open("wb") as file:
            shutil.copyfileobj(answer, file)
            if answer.length:
                raise SourceError(f"Cannot read {shown(url)}: the server sent only part of it.")
        return copy
    if files.is_workbook(copy):
        raise SourceError(
            f"{url} is a workbook, which cannot be read from an object store. "
            "Give a copy on disk, or a signed https:// URL."
        )
    copy = copy.with_suffix("") if copy.suffix.lower() == ".gz" else copy  # Polars unpacks it
    lines = pl.scan_lines(url, glob=False, storage_options=storage).collect()
    lines.write_csv(copy, include_header=False, quote_style="never")
    return copy
