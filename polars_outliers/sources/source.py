"""Where a table comes from: files, here or on a server, or a database."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

import polars as pl

from polars_outliers.errors import ColumnError, OptionError, SourceError, suggest
from polars_outliers.options import require
from polars_outliers.sources import files, postgres, urls
from polars_outliers.sources.fetching import fetched_once
from polars_outliers.sources.joining import join
from polars_outliers.sources.partitions import with_partitions
from polars_outliers.sources.parts import Need, Needs, Part
from polars_outliers.sources.reading import read_part, reading
from polars_outliers.sources.retyping import is_ready
from polars_outliers.sources.spelling import Spelling, respelled
from polars_outliers.sources.where import columns_in, matching


class Table(NamedTuple):
    rows: pl.LazyFrame
    notes: list[str]  # what the reader left out
    lacking: tuple[str, ...] = ()  # the columns that some file does not have


@dataclass(frozen=True, repr=False)  # which would show secrets
class Source:
    folder: Path  # that relative paths start from
    source: str | None = None
    database: str | None = None
    query: str | None = None
    table: str | None = None
    spelling: Spelling = field(default_factory=Spelling)
    where: str | None = None
    storage_options: dict[str, str | int | bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        options = self.storage_options
        if not isinstance(options, dict) or not all(
            isinstance(value, str | int) for value in options.values()
        ):
            raise OptionError(
                'storage_options must be a table such as { aws_region = "eu-west-2" }.'
            )
        urls.hide_secrets(str(self.source or self.database), options)
        for option in ("source", "database", "query", "table", "where"):
            value = getattr(self, option)
            require(
                option, value, isinstance(value, str | None) and "\0" not in (value or ""), "text"
            )
        ways = sum(bool(way) for way in (self.source, self.query, self.table))
        if ways != 1 or (self.source and self.database) or (self.table and not self.database):
            raise OptionError(
                "Give either source (a file, folder or glob), or database with a query or table."
            )
        if urls.scheme_of(self.source) in postgres.SCHEMES:
            raise OptionError(f"{self} is a database: give it with a table or a query.")
        if self.where is not None:
            columns_in(self.where)

    def __str__(self) -> str:
        return urls.shown(self.source or self.database or "the query")

    @property
    def patterns(self) -> list[str]:
        """Globs that cover every file that this may read."""
        names = [self.source, self.database, *files_in(self.query or "")]
        local = (name for name in names if name and not urls.scheme_of(name))
        return [files.as_pattern(self.folder, name) for name in local]

    def read(self, needs: Needs) -> Table:
        notes: list[str] = []
        with reading(self):
            parts = self._read_files(needs, notes) if self.source else [self._read_database(needs)]
            parts = parts or [Part("", pl.DataFrame(schema=dict.fromkeys(needs.roles, pl.String)))]
            _match_names(parts, needs)
            is_stored = all(
                is_ready(dtype, needs.roles.get(name))
                for part in parts
                for name, dtype in part.schema.items()
            )
            if self.database and not is_stored:  # typing relies on rows coming in one order
                parts[0].rows = parts[0].rows.lazy().collect().lazy()
            rows = self._join(parts, needs, notes)
            if all(part.rows.lazy().head(1).collect().is_empty() for part in parts):
                notes = [f"{self} has no rows."]
            elif self.where:
                rows = matching(rows, self.where)
            if self._is_fetched(needs) and not all(part.is_text for part in parts):
                rows = _fetched_once(rows, needs)
        names = rows.collect_schema()
        lacking = (name for name in names if any(name not in part.schema for part in parts))
        return Table(rows, notes, tuple(lacking))

    def _is_fetched(self, needs: Needs) -> bool:
        """Whether reading rows again would cost more than holding them."""
        if name := self.source:
            return bool(urls.scheme_of(name)) and not urls.is_web(name)
        is_by_period = needs.is_check and Need.TIME in needs.roles.values()
        return bool(urls.scheme_of(self.database) or (self.table and is_by_period))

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
        storage = {
            key: value if isinstance(value, str) else str(value).lower()
            for key, value in self.storage_options.items()
        }
        parts: dict[PurePath, Part]
        if self.source and urls.scheme_of(self.source):
            from polars_outliers.sources.remote import read_parts

            parts, root = read_parts(self.source, storage or None, self.spelling, notes)
        else:
            storage, (paths, root) = {}, files.find_files(self.folder, self.source or "", notes)
            parts = {path: read_part(path, self.spelling, notes) for path in paths}
        # Parquet with no rows still has types. A header alone counts only if there is nothing else.
        blank = [path for path, part in parts.items() if part.is_blank]
        notes += [f"{path.name} has no rows." for path in blank]
        has_rows = len(blank) < len(parts)
        for path in blank:
            if has_rows or not parts[path].schema:
                del parts[path]
        return with_partitions(parts, root, needs, self.spelling, storage or None)

    def _read_database(self, needs: Needs) -> Part:
        if self.database and (scheme := urls.scheme_of(self.database)):
            if scheme not in postgres.SCHEMES:
                raise SourceError(f"{self} is neither a postgresql:// URL nor a DuckDB file.")
            return Part(str(self), postgres.scan_postgres(self.database, self.table, self.query))

        from polars_outliers.sources import database

        path = files.as_path(self.folder, self.database) if self.database else None
        if path and self.table and self._is_fetched(needs):
            return Part(str(self), database.scan_table(path, self.folder, self.table))
        with database.connect(path, self.folder) as connection:
            table = database.select(
                connection, self.query or database.whole_table(self.table or "")
            )
        return Part(str(self), table.lazy())


def _fetched_once(rows: pl.LazyFrame, needs: Needs) -> pl.LazyFrame:
    schema = rows.collect_schema()
    times = [name for name, need in needs.roles.items() if need is Need.TIME]
    dated = (name for name in times[::-1] if schema[name] in (pl.Date, pl.Datetime))
    usual = [name for name in schema if name in needs.roles or needs.every_number]
    return fetched_once(rows, next(dated, None), usual or schema.names())


def _match_names(parts: list[Part], needs: Needs) -> None:
    """Give columns the spelling that was asked for, or else the one in the first file."""
    known = dict.fromkeys(needs.roles)
    for part in parts:
        part.rename(respelled(list(part.schema), list(known)))
        known |= dict.fromkeys(part.schema)
    for name, need in needs.roles.items():
        without = [part for part in parts if name not in part.schema]
        may_change = needs.takes_any and need is Need.VALUE and len(without) < len(parts)
        if without and not may_change:
            advice = suggest(name, without[0].schema, "columns")
            raise ColumnError(f"{without[0].origin} has no column {name!r}. {advice}")


def files_in(query: str) -> list[str]:
    """Whatever in a query could be a file's name."""
    found = re.findall(r"""'((?:[^']|'')*)'|"([^"]*)"|([\w./-]+\.\w+)""", query)
    names = ["".join(parts).replace("''", "'") for parts in found]
    return [name for name in names if re.fullmatch(r"[^~\0\n].{0,200}\.[\w*]+", name)]
