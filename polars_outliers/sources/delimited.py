"""Find the table in a CSV file, or among a sheet's cells. Every cell stays text."""

import re
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl

from polars_outliers.errors import SourceError
from polars_outliers.sources.spelling import Spelling

_SNIFF = """
SELECT Delimiter, NewLineDelimiter, len(Columns) FROM sniff_csv(
    ?, header = false, all_varchar = true, null_padding = true, strict_mode = false,
    parallel = false, hive_partitioning = false, comment = '', quote = '"', escape = '"'
    {stated})"""
_SAMPLE_ROWS = 50
_HEADER_SHARE = 0.75  # of the fullest row's cells
_NOT_A_NAME = re.compile(r"-?\d+[.,]\d+|\d{4}-\d\d-\d\d[ T]\d.*")


def read_cells(path: Path, spelling: Spelling, notes: list[str]) -> tuple[pl.DataFrame, str]:
    """The rows below the header, trimmed and with nulls for empty cells; and the separator."""
    try:
        if spelling.encoding is None:
            cells, separator = _parse(path, spelling)
        else:
            with TemporaryDirectory() as folder:
                cells, separator = _parse(_as_utf8(path, spelling.encoding, Path(folder)), spelling)
    except (duckdb.Error, pl.exceptions.PolarsError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or re.search("unicode|utf-?8", str(error), re.I):
            raise SourceError(
                f"{path} is not {spelling.encoding or 'UTF-8'} text. Give its encoding: Excel on "
                "Windows writes cp1252, and utf-16 for 'Unicode text'."
            ) from error
        raise SourceError(
            f"{path} is not a well-formed CSV file: {str(error).strip().splitlines()[0]}. "
            "Look for a stray quote or separator."
        ) from error
    return table_in(cells, path, spelling, notes)[0], separator


def table_in(
    cells: pl.DataFrame, path: Path, spelling: Spelling, notes: list[str]
) -> tuple[pl.DataFrame, list[int]]:
    """Also where in `cells` each of its columns was."""
    cell = pl.all()
    padded = cells.select(
        (cell.str.starts_with(" ") | cell.str.ends_with(" ") | (cell == "")).any()
    )
    trimmed = pl.col(column.name for column in padded if column.item()).str.strip_chars()
    cells = cells.with_columns(pl.when(trimmed != "").then(trimmed))
    return _below_header(cells, path, spelling, notes)


def _as_utf8(path: Path, encoding: str, folder: Path) -> Path:
    copy = folder / "copy.csv"
    with (
        path.open(encoding=encoding, newline="") as source,
        copy.open("w", encoding="utf-8", newline="") as target,
    ):
        shutil.copyfileobj(source, target)
    return copy


@cache
def _sniffer() -> duckdb.DuckDBPyConnection:
    """Connecting takes longer than reading a small file."""
    return duckdb.connect()


def _parse(path: Path, spelling: Spelling) -> tuple[pl.DataFrame, str]:
    pattern = re.sub(r"[*?\[]", r"[\g<0>]", str(path.absolute()))  # DuckDB reads paths as globs
    stated = {"delim": spelling.separator, "skip": spelling.skip_rows}
    stated = {name: value for name, value in stated.items() if value}
    query = _SNIFF.format(stated="".join(f", {name} = ?" for name in stated))
    with _sniffer().cursor() as connection:
        sniffed = connection.sql(query, params=[pattern, *stated.values()])
        separator, line_end, width = sniffed.fetchall()[0]
    cells = pl.read_csv(
        path,
        glob=False,
        has_header=False,
        separator=separator,
        eol_char="\r" if line_end == "\\r" else "\n",
        skip_lines=spelling.skip_rows or 0,
        schema={str(place): pl.String for place in range(width)},
        missing_columns="insert",
        raise_if_empty=False,
    )
    return cells, separator


def _below_header(
    cells: pl.DataFrame, path: Path, spelling: Spelling, notes: list[str]
) -> tuple[pl.DataFrame, list[int]]:
    if all(column.has_nulls() for column in cells):
        cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
    if cells.is_empty():
        return pl.DataFrame(), []
    top = cells.head(_SAMPLE_ROWS).rows()
    # A header's first cell is empty above a column of row numbers.
    counts = [1 + sum(cell is not None for cell in row[1:]) for row in top]
    place = [count >= _HEADER_SHARE * max(counts) for count in counts].index(True)
    place = place if spelling.skip_rows is None else 0
    header, body = top[place], cells.slice(place + 1)
    value = next((cell for cell in header if cell and _NOT_A_NAME.fullmatch(cell)), None)
    if place and all(cell is None or cell.isdigit() for cell in header):
        raise SourceError(
            f"{path} seems to have its header, {top[place - 1][0]!r}, above rows with more cells. "
            "If it is one column with decimal commas, give separator as ';'. Or give skip_rows."
        )
    if value and spelling.skip_rows is None:
        raise SourceError(
            f"{path} seems to have no header: {value!r} would be a column's name. Add one, "
            "or give skip_rows, the number of lines above it."
        )
    if place:
        notes.append(f"{path.name}: skipped what is above the header ({top[0][0] or ''!r}).")
    last_named = max(column for column, name in enumerate(header) if name)
    for column in body.get_columns()[last_named + 1 :]:
        if len(rows := column.is_not_null().arg_true()):
            raise SourceError(
                f"Row {rows[0] + 1:,} of {path} has more cells than the header has names: "
                f"{[cell for cell in body.row(rows[0]) if cell]}. Quote values that hold the "
                "separator, or give separator or skip_rows."
            )
    named: dict[str, int] = {}
    for number, (name, column) in enumerate(zip(header, body, strict=True)):
        if name in named:
            raise SourceError(f"{path} has two columns named {name!r}. Rename one.")
        if name or column.null_count() < len(column):
            named[name or (f"column_{number + 1}" if number else "")] = number
    columns = [body.to_series(number).alias(name) for name, number in named.items()]
    return pl.DataFrame(columns), list(named.values())
