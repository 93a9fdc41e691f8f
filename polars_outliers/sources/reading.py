"""Read one file, or Delta table, with the types that it has itself."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from polars_outliers.errors import SourceError
from polars_outliers.sources.files import format_of, is_workbook
from polars_outliers.sources.parts import Part, Storage
from polars_outliers.sources.retyping import without_total_row
from polars_outliers.sources.spelling import Spelling
from polars_outliers.sources.table_formats import scan_delta
from polars_outliers.sources.workbooks import read_sheet

_DAMAGE = (OSError, EOFError, UnicodeError, zlib.error, pl.exceptions.PanicException)


@contextmanager
def reading(origin: object, *errors: type[Exception]) -> Iterator[None]:
    """What a damaged or unreadable file causes becomes a SourceError."""
    caught: tuple[type[BaseException], ...] = (*_DAMAGE, pl.exceptions.ComputeError, *errors)
    try:
        yield
    except caught as error:
        cause = str(error).strip().partition("\n")[0]
        raise SourceError(f"Cannot read {origin}: {cause}") from error


def read_part(path: Path, spelling: Spelling, notes: list[str]) -> Part:
    with reading(path, pl.exceptions.PolarsError, json.JSONDecodeError):
        if path.is_dir():
            return Part(str(path), scan_delta(path))
        if not path.stat().st_size:
            return Part(str(path), pl.DataFrame())
        if format_of(path) == "parquet":
            return parquet_part(path)
        if is_workbook(path):
            return _read_workbook(path, spelling, notes)
        return (_read_csv if format_of(path) == "csv" else _read_jsonl)(path, spelling, notes)


def parquet_part(file: Path | str, storage: Storage = None) -> Part:
    rows = pl.scan_parquet(file, glob=False, hive_partitioning=False, storage_options=storage)
    return Part(str(file), rows, parquet=file)


def _read_csv(path: Path, spelling: Spelling, notes: list[str]) -> Part:
    from polars_outliers.sources.delimited import read_cells

    cells, separator = read_cells(path, spelling, notes)
    rows = _without_total(cells, path, spelling, notes)
    return Part(str(path), rows, usual_decimal=None if separator == ";" else ".")


def _read_workbook(path: Path, spelling: Spelling, notes: list[str]) -> Part:
    from polars_outliers.sources.delimited import table_in

    cells, fractions = read_sheet(path, spelling)
    cells, places = table_in(cells, path, spelling, notes)
    points = {name for name, place in zip(cells.columns, places, strict=True) if place in fractions}
    rows = _without_total(cells, path, spelling, notes)
    return Part(str(path), rows, usual_decimal=None, with_points=points)


def _without_total(
    cells: pl.DataFrame, path: Path, spelling: Spelling, notes: list[str]
) -> pl.DataFrame:
    if (rows := without_total_row(cells, spelling)).height < cells.height:
        notes.append(f"{path.name}: skipped the last row, which is a total.")
    return rows


def _read_jsonl(path: Path, spelling: Spelling, notes: list[str]) -> Part:
    packed = path.suffix.lower() == ".gz"
    text = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
    text = text.decode(spelling.encoding or "utf-8").removeprefix("\ufeff").encode()
    if not text or text.isspace():
        return Part(str(path), pl.DataFrame())
    if text.lstrip().startswith(b"["):  # one array, which is how -o writes .json
        text = "\n".join(map(json.dumps, json.loads(text))).encode() or b"{}"
    try:
        rows = pl.read_ndjson(text, infer_schema_length=None)
    except pl.exceptions.ComputeError:
        _refuse_bad_line(path, text)
        raise
    # Polars makes text of numbers that share a column with text. Their mark is still the point.
    texts = (column for column in rows if column.dtype == pl.String)
    mixed = [column.name for column in texts if column.cast(pl.Float64, strict=False).count()]
    if mixed:
        own = pl.read_ndjson(text, schema=dict.fromkeys(mixed, pl.Float64), ignore_errors=True)
        mixed = [column.name for column in own if column.count()]
    return Part(str(path), rows, with_points=set(mixed))


def _refuse_bad_line(path: Path, text: bytes) -> None:
    """Polars does not say which line it is."""
    for number, line in enumerate(text.split(b"\n"), 1):
        try:
            if not line.strip() or isinstance(json.loads(line, parse_constant=int), dict):
                continue
        except ValueError:  # from int too, for NaN and Infinity
            pass
        raise SourceError(
            f"Line {number:,} of {path} is not one JSON object: {line.decode()[:200]!r}. "
            "JSON has no comments, trailing commas, NaN or Infinity."
        )
