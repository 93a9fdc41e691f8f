"""Where a table comes from: files, or a query."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polars_outliers.errors import ColumnError, OptionError, suggest
from polars_outliers.options import require
from polars_outliers.sources import files
from polars_outliers.sources.joining import join
from polars_outliers.sources.partitions import with_partitions
from polars_outliers.sources.parts import Needs, Part
from polars_outliers.sources.reading import read_part, reading
from polars_outliers.sources.spelling import Spelling, respelled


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
            require(
                option, value, isinstance(value, str | None) and "\0" not in (value or ""), "text"
            )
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
        notes: list[str] = []
        with reading(self):
            parts = self._read_files(needs, notes) if self.source else [self._read_query()]
            parts = parts or [Part("", pl.DataFrame(schema=dict.fromkeys(needs.roles, pl.String)))]
            _match_names(parts, needs)
            rows = self._join(parts, needs, notes)
            if all(part.rows.lazy().head(1).collect().is_empty() for part in parts):
                notes = [f"{self} has no rows."]
        return Table(rows, notes)

    def _join(self, parts: list[Part], needs: Needs, notes: list[str]) -> pl.LazyFrame:
        """A Series takes a name such as ^a$ for a pattern, so it is padded while it is typed."""
        names = {name for part in parts for name in part.schema}
        padded = {name: f"{name} " for name in names if re.fullmatch(r"\*|\^.*\$", name)}
        for part in parts:
            part.rename({name: new for name, new in padded.items() if name in part.schema})
        roles = {padded.get(name, name): role for name, role in needs.roles.items()}
        rows = join(parts, needs._replace(roles=roles), self.spelling, notes)
        return rows.rename({new: name for name, new in padded.items()}) if padded else rows

    def _read_files(self, needs: Needs, notes: list[str]) -> list[Part]:
        found = files.find_files(self.folder, self.source or "", notes)
        parts = {path: read_part(path, self.spelling, notes) for path in found.paths}
        # Parquet with no rows still has types. A header alone counts only if there is nothing else.
        blank = [path for path, part in parts.items() if part.is_blank]
        notes += [f"{path.name} has no rows." for path in blank]
        for path in blank:
            if len(blank) < len(found.paths) or not parts[path].schema:
                del parts[path]
        return with_partitions(parts, found.root, needs, self.spelling)

    def _read_query(self) -> Part:
        from polars_outliers.sources import database

        path = files.as_path(self.folder, self.database) if self.database else None
        with database.connect(path, self.folder) as connection:
            table = database.select(
                connection, self.query or database.whole_table(self.table or "")
            )
        return Part(str(self), table.lazy())


def _match_names(parts: list[Part], needs: Needs) -> None:
    """Give columns the spelling that was asked for, or else the one in the first file."""
    known = dict.fromkeys(needs.roles)
    for part in parts:
        part.rename(respelled(list(part.schema), list(known)))
        known |= dict.fromkeys(part.schema)
        for name in needs.roles:
            if name not in part.schema:
                advice = suggest(name, part.schema, "columns")
                raise ColumnError(f"{part.origin} has no column {name!r}. {advice}")


def files_in(query: str) -> list[str]:
    """Whatever in a query could be a file's name."""
    found = re.findall(r"""'((?:[^']|'')*)'|"([^"]*)"|([\w./-]+\.\w+)""", query)
    names = ["".join(parts).replace("''", "'") for parts in found]
    return [name for name in names if re.fullmatch(r"[^~\0\n].{0,200}\.[\w*]+", name)]
