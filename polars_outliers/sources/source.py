"""Where a table comes from: files, or a query."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polars_outliers.detectors.base import require
from polars_outliers.errors import OptionError
from polars_outliers.sources import files
from polars_outliers.sources.retyping import Needs, Role, respelled, retype
from polars_outliers.sources.spelling import Remarks, Spelling
from polars_outliers.table.columns import by_name


class Table(NamedTuple):
    rows: pl.LazyFrame
    notes: list[str]  # what the reader left out


@dataclass(frozen=True)
class Source:
    folder: Path  # that relative paths start from
    source: str | None = None
    database: str | None = None
    query: str | None = None
    table: str | None = None
    spelling: Spelling = field(default_factory=Spelling)

    def __post_init__(self) -> None:
        for option in ("source", "database", "query", "table"):
            value = getattr(self, option)
            require(option, value, isinstance(value, str | None), "text")
        ways = sum(bool(way) for way in (self.source, self.query, self.table))
        if ways != 1 or (self.source and self.database) or (self.table and not self.database):
            raise OptionError(
                "Give either source (a file, folder or glob), or database with a query or table."
            )

    def __str__(self) -> str:
        return self.source or self.database or "the query"

    @property
    def patterns(self) -> list[str]:
        """Globs that cover every file that this may read."""
        names = [self.source, self.database, *files_in(self.query or "")]
        return [files.as_pattern(self.folder, name) for name in names if name]

    def read(self, needs: Needs) -> Table:
        remarks = Remarks()
        rows, is_text = self._read_files(needs, remarks) if self.source else self._read_query(needs)
        schema = rows.collect_schema()
        # Where text has no other type to be, every column is typed. Elsewhere it is text by choice.
        texts = [
            name
            for name, dtype in schema.items()
            if dtype == pl.String
            and (is_text or needs.roles.get(name) in (Role.QUANTITY, Role.TIME))
        ]
        if not texts:
            return Table(rows, remarks.notes)
        table = rows.collect()
        typed = retype(
            table.select(map(by_name, texts)), needs, self.spelling, remarks.usual_decimal
        )
        return Table(table.with_columns(typed).lazy(), remarks.notes)

    def _read_files(self, needs: Needs, remarks: Remarks) -> tuple[pl.LazyFrame, bool]:
        paths = files.find_files(self.folder, self.source or "")
        rows = files.read_files(paths, needs, self.spelling, remarks)
        if rows is None:
            return pl.LazyFrame(schema=dict.fromkeys(needs.roles, pl.String)), True
        return rows, any(files.format_of(path) != "parquet" for path in paths)

    def _read_query(self, needs: Needs) -> tuple[pl.LazyFrame, bool]:
        from polars_outliers.sources import database

        path = self.folder / Path(self.database).expanduser() if self.database else None
        with database.connect(path, self.folder) as connection:
            table = database.select(
                connection, self.query or database.whole_table(self.table or "")
            )
        rows = table.rename(respelled(table.columns, list(needs.roles))).lazy()
        return files.require_columns(rows, needs, str(self)), False


def files_in(query: str) -> list[str]:
    """Whatever in a query could be a file's name."""
    found = re.findall(r"""'((?:[^']|'')*)'|"([^"]*)"|([\w./-]+\.\w+)""", query)
    names = ["".join(parts).replace("''", "'") for parts in found]
    return [name for name in names if re.fullmatch(r"[^~\0\n].{0,200}\.[\w*]+", name)]
