"""`polars-outliers sql`."""

import glob
import re
from pathlib import Path

import duckdb

from polars_outliers.command import outputs
from polars_outliers.command.evidence import terminal
from polars_outliers.datasets import make_transactions
from polars_outliers.errors import OptionError, SourceError
from polars_outliers.sources import database
from polars_outliers.sources.files import as_pattern
from polars_outliers.sources.parts import Needs
from polars_outliers.sources.reading import reading
from polars_outliers.sources.source import Source, files_in
from polars_outliers.sources.spelling import Spelling
from polars_outliers.surfaces.sql import register

_HERE = Path()


def run(
    query: str,
    path: Path | None,
    tables: tuple[str, ...],
    spelling: Spelling,
    demo: bool,
    top: int,
    output: Path | None,
) -> None:
    inputs = [glob.escape(str(path))] if path else []
    if re.fullmatch(r"[^'\n]*\.sql", query, re.I):
        inputs.append(glob.escape(query))
        with reading(query):
            query = Path(query).read_text("utf-8-sig")
    sources = {}
    for table in tables:
        name, _, source = table.partition("=")
        if not (name and source):
            raise OptionError(f"--table takes NAME=FILE, as in payments=sales.csv, not {table!r}.")
        sources[name] = Source(_HERE, source, spelling=spelling)
        inputs += sources[name].patterns

    with database.connect(path, _HERE) as connection:
        if output:
            outputs.table_format(output)
            views = connection.sql("SELECT sql FROM duckdb_views() WHERE NOT internal").fetchall()
            mentioned = files_in(" ".join([query, *(text for (text,) in views)]))
            outputs.refuse_overwrites([output], inputs + [as_pattern(_HERE, f) for f in mentioned])
        if demo:
            connection.register("payments", make_transactions())
        with terminal.progress("Running the query"):
            for name, files in sources.items():
                rows, notes, _ = files.read(Needs({}, every_number=True))
                if not rows.collect_schema():
                    raise SourceError(notes[0])
                with reading(files):
                    connection.register(name, rows.collect())
                for note in notes:
                    terminal.say(note, stderr=True)
            register(connection)
            try:
                relation = connection.sql(query)
            except duckdb.CatalogException as error:
                raise SourceError(
                    f"{str(error).splitlines()[0]} Give the data with --table NAME=FILE or "
                    "--database, or try --demo."
                ) from error
            result = None if relation is None else database.to_frame(relation)
    if result is None:
        raise OptionError("The query must end in a statement that returns rows.")
    if output:
        outputs.write_table(result.lazy(), output)
        terminal.say(f"Wrote {len(result):,} rows to {output}.")
    else:
        terminal.print_table(result.head(top))
        rest = f", the first {top:,} shown; -o writes them all" * (len(result) > top)
        terminal.say(f"{len(result):,} row{'s' * (len(result) != 1)}{rest}.")
