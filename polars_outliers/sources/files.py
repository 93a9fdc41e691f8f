"""A table from a file, a folder or a glob."""

import glob
from pathlib import Path

import polars as pl

from polars_outliers.errors import ColumnError, SourceError, suggest
from polars_outliers.sources.retyping import Needs, respelled, without_total_row
from polars_outliers.sources.spelling import Remarks, Spelling

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}


def format_of(path: Path) -> str | None:
    return _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def as_pattern(folder: Path, source: str) -> str:
    """The glob for a source. A name that exists is no pattern, whatever characters it has."""
    path = folder / Path(source).expanduser()
    if path.is_dir():
        return str(Path(glob.escape(str(path)), "**", "*"))
    if path.exists():
        return glob.escape(str(path))
    return str(Path(glob.escape(str(folder)), Path(source).expanduser()))


def find_files(folder: Path, source: str) -> list[Path]:
    found = [Path(name) for name in sorted(glob.glob(as_pattern(folder, source), recursive=True))]
    found = [path for path in found if path.is_file()]
    if not found:
        raise SourceError(f"No file matches {folder / Path(source).expanduser()}.")
    if not (tables := [path for path in found if format_of(path)]):
        raise SourceError(
            f"{found[0]} is in no format that can be read. Use {', '.join(_FORMATS)} files."
        )
    return tables


def read_files(
    paths: list[Path], needs: Needs, spelling: Spelling, remarks: Remarks
) -> pl.LazyFrame | None:
    """The files' rows, with columns matched by name; or None if every file is blank."""
    tables, known = [], dict.fromkeys(needs.roles)
    for path in paths:
        try:
            table = _read(path, spelling, remarks) if path.stat().st_size else pl.LazyFrame()
            names = table.collect_schema().names()
        except (pl.exceptions.PolarsError, OSError, UnicodeError) as error:
            raise SourceError(f"Cannot read {path}: {str(error).splitlines()[0]}") from error
        if not names:
            remarks.notes.append(f"{path.name} is empty.")
            continue
        renames = respelled(names, list(known))
        known |= dict.fromkeys(renames.get(name, name) for name in names)
        tables.append(require_columns(table.rename(renames), needs, str(path)))
    return pl.concat(tables, how="diagonal_relaxed") if tables else None


def require_columns(table: pl.LazyFrame, needs: Needs, origin: str) -> pl.LazyFrame:
    names = table.collect_schema().names()
    for name in needs.roles:
        if name not in names:
            raise ColumnError(f"{origin} has no column {name!r}. {suggest(name, names, 'columns')}")
    return table


def _read(path: Path, spelling: Spelling, remarks: Remarks) -> pl.LazyFrame:
    if format_of(path) == "parquet":
        partitioned = any("=" in part for part in path.parent.parts)
        return pl.scan_parquet(path, glob=False, hive_partitioning=partitioned)
    if format_of(path) == "jsonl":
        text = path.read_bytes()
        if spelling.encoding or not path.name.lower().endswith(".gz"):
            text = text.decode(spelling.encoding or "utf-8-sig").encode()
        return pl.read_ndjson(text, infer_schema_length=None).lazy()
    from polars_outliers.sources.delimited import read_cells

    cells = read_cells(path, spelling, remarks)
    if (rows := without_total_row(cells, spelling)).height < cells.height:
        remarks.notes.append(f"{path.name}: skipped the last row, which is a total.")
    return rows.lazy()
