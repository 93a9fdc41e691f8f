"""The command's options and help. Each subcommand imports its work when it runs."""

import gc
import io
import os
import sys
import tomllib
import traceback
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import click
import polars as pl

from polars_outliers.command.evidence.cells import harmless
from polars_outliers.detectors.detect import How
from polars_outliers.errors import OptionError, OutliersError
from polars_outliers.methods import METHODS, VIEWS, WITH_MODELS, make_method
from polars_outliers.sources.source import Source
from polars_outliers.sources.spelling import Spelling
from polars_outliers.surfaces.models import method_call, scoring_call
from polars_outliers.windows.options import Direction

_COULD_NOT_RUN, _INTERRUPTED = 2, 130
_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # under cron, the locale may be ASCII
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except click.exceptions.Exit:
            raise
        except click.UsageError as error:
            raise click.UsageError(harmless(error.format_message()), error.ctx) from None
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except (OutliersError, OSError, UnicodeError, pl.exceptions.PolarsError) as error:
            click.echo(f"Error: {harmless(str(error))}", err=True)
        except (Exception, pl.exceptions.PanicException):
            # Our own fault, but Python's status 1 would read as a verdict.
            click.echo(harmless(traceback.format_exc()), err=True, nl=False)
        ctx.exit(_COULD_NOT_RUN)


class _Check(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A run with a wrong option has failed too, and must not leave older evidence."""
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            from polars_outliers.command.check import cannot_start

            lenient = click.Context(self, resilient_parsing=True, ignore_unknown_options=True)
            super().parse_args(lenient, [*args, os.devnull])  # for an option that has no value
            given = lenient.params
            cannot_start(given.pop("file") or Path(), _evidence(**given), error.format_message())
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="polars-outliers")
def main() -> None:
    """Find outliers in files, object stores, and PostgreSQL and DuckDB databases."""


def start() -> None:
    """The entry point of a process that does nothing else."""
    # Imports make many objects and no garbage: looking for some would take a tenth of a short run.
    gc.set_threshold(1_000_000)
    try:
        main(prog_name="polars-outliers")
    finally:
        gc.freeze()


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _names(*flags: str, help: str) -> Decorator:
    return click.option(*flags, metavar="NAMES", multiple=True, help=help)


_spelling_options = _together(
    click.option("--separator", metavar="CHAR", help="Between CSV cells. By default, detected."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Where 1,234 is ambiguous."),
    click.option("--date-format", help="Where dates are ambiguous, such as %d/%m/%Y."),
    click.option("--encoding", help="Of text files that are not UTF-8, such as cp1252."),
    click.option("--skip-rows", type=int, help="Lines above the header. By default, detected."),
    click.option("--sheet", metavar="NAME", help="Of a workbook that has several."),
)
_part_options = _together(
    click.option("--table", help="The table to read, if SOURCE is a database."),
    click.option("--query", help="A SELECT to read, if SOURCE is a database."),
    click.option("--where", metavar="SQL", help="Only the rows that meet this condition."),
)
_row_options = _together(
    click.argument("source"),
    _names("-f", "--features", "--value", help="Columns to judge. By default, as roles say."),
    _names("-g", "--group-by", help="Judge each group on its own."),
    click.option("--role", metavar="NAME=ROLE", multiple=True, help="Such as zip=category."),
    click.option("--threshold", type=float, help="Flag scores above this."),
    click.option("--contamination", type=float, help="Flag this share."),
    click.option("--set", metavar="NAME=VALUE", multiple=True, help="Any option of the method."),
    _part_options,
)
_model_option = click.option("--model", type=_FILE, help="Judge by a model that `fit` saved.")
_top_option = click.option(
    "--top", type=click.IntRange(0), default=10, show_default=True, help="Rows to show."
)


_over_time_options = _together(
    click.option("--time", metavar="NAME", help="The time column, for methods over time."),
    click.option("--every", metavar="DURATION", help="Their window, such as 1d."),
    click.option("--direction", type=click.Choice(get_args(Direction)), help="By default, both."),
    click.option("--min-change", type=float, help="A share too small to matter, such as 0.1."),
    click.option("--exclude", metavar="DATES", multiple=True, help="Skip these, or FIRST/LAST."),
    click.option("--holidays", metavar="COUNTRY", help="Excuse its holidays, such as GB."),
    click.option("--accept", metavar="DATES", multiple=True, help="A new normal starts on these."),
)


def _method_options(default: str) -> Decorator:
    methods = click.Choice(list(METHODS))
    return _together(
        click.option("-m", "--method", type=methods, help=f"By default, {default}."),
        _row_options,
        _names("--given", help="The context, for conditional."),
        _over_time_options,
        click.option("-k", "--k", type=int, help="The size of a neighbourhood."),
        click.option("--search", metavar="MODE", help="exact, or approximate for many features."),
    )


def _spelling(options: dict[str, Any]) -> Spelling:
    return Spelling(**{field.name: options.pop(field.name) for field in fields(Spelling)})


def _source(options: dict[str, Any]) -> Source:
    name, table, query, where = map(options.pop, ("source", "table", "query", "where"))
    if table or query:
        return Source(Path(), None, name, query, table, _spelling(options), where)
    if name.lower().endswith((".duckdb", ".ddb", ".db")):
        raise OptionError(f"{name} is a database: give --table or --query.")
    return Source(Path(), name, spelling=_spelling(options), where=where)


def _given_options(options: dict[str, Any]) -> dict[str, Any]:
    options["roles"] = dict(one.rpartition("=")[::2] for one in options.pop("role")) or None
    for setting in options.pop("set"):
        name, _, text = setting.partition("=")
        try:
            options[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            options[name] = text
    for option, value in options.items():
        if isinstance(value, tuple):
            options[option] = [name.strip() for names in value for name in names.split(",")] or None
    return {option: value for option, value in options.items() if value is not None}


def _method(options: dict[str, Any], default: str) -> Any:
    given = _given_options(options)
    if {"k", "search", "max_cluster_size"} & {*given}:  # which only a neighbour method takes
        default = "knmod"
    return make_method(given.pop("method", default), given.pop("features", None), **given)


@main.command()
@click.option("-o", "--output", type=_FILE, help="Save the payments, to try other commands on.")
def demo(output: Path | None) -> None:
    """Find the anomalies planted in generated payments."""
    from polars_outliers.command import scan

    scan.demo(output)


@main.command("scan")
@_method_options("detect")
@_model_option
@_top_option
@click.option("-o", "--output", type=_FILE, help="Write all results: .parquet, .csv or .jsonl.")
@_spelling_options
def scan_command(model: Path | None, top: int, output: Path | None, **options: Any) -> None:
    """Show the top outliers in SOURCE, with their reasons.

    SOURCE is a CSV, Parquet, JSON Lines or Excel file, a folder, a quoted glob, a Delta table,
    an s3:// or https:// URL, a postgresql:// URL or a DuckDB database.
    NAMES and DATES are separated by commas. Exits with 3 if nothing could be judged.

    \b
    polars-outliers scan payments.csv -f amount,items -g merchant
    polars-outliers scan 'logs/*.parquet' -m monitor --time ts --every 1d
    polars-outliers scan daily.csv -m series -f revenue --time day --holidays GB
    """
    from polars_outliers.command import scan

    source = _source(options)
    if model:
        method, fitted = scoring_call(model, **_given_options(options))
        sys.exit(scan.scan(source, method, (fitted, model), top, output))
    sys.exit(scan.scan(source, _method(options, "detect"), None, top, output))


@main.command()
@_row_options
@_model_option
@_top_option
@click.option("-o", "--output", type=_FILE, help="Write all cells: .parquet, .csv or .jsonl.")
@_spelling_options
def cells(model: Path | None, top: int, output: Path | None, **options: Any) -> None:
    """Show the wrong cells in SOURCE, with their causes and the values expected.

    \b
    polars-outliers cells payments.csv -o wrong.csv
    """
    _view("cells", model, top, output, options)


@main.command()
@_row_options
@_model_option
@click.option("--how", type=click.Choice(get_args(How)), help="By default, null.")
@click.option("-o", "--output", type=_FILE, required=True, help="A .parquet, .csv or .jsonl file.")
@_spelling_options
def clean(model: Path | None, output: Path, **options: Any) -> None:
    """Copy SOURCE with its wrong cells nulled or repaired, or without their rows.

    \b
    polars-outliers clean payments.csv --how expected -o repaired.parquet
    """
    _view("clean", model, 0, output, options)


def _view(
    name: str, model: Path | None, top: int, output: Path | None, options: dict[str, Any]
) -> None:
    from polars_outliers.command import scan

    source = _source(options)
    method, fitted = method_call(VIEWS[name], model=model, **_given_options(options))
    sys.exit(scan.scan(source, method, (fitted, model) if model and fitted else None, top, output))


@main.command()
@_method_options("knmod")
@click.option("-o", "--output", type=_FILE, required=True, help="The model file.")
@_spelling_options
def fit(output: Path, **options: Any) -> None:
    """Learn what is normal from SOURCE, and save a model.

    Neighbour models contain the training rows' features.

    \b
    polars-outliers fit history.parquet -f amount,items -g merchant -o payments.model
    """
    from polars_outliers.command import scan

    if (name := options["method"]) and METHODS[name] not in WITH_MODELS:
        raise OptionError(
            f"{name} learns from the earlier rows of each call, so it has no model. "
            f"Use scan -m {name}."
        )
    scan.fit(_source(options), _method(options, "knmod"), output)


@main.command()
@click.argument("query")
@click.option("-d", "--database", type=_FILE, help="A DuckDB file, opened read-only.")
@click.option("-t", "--table", metavar="NAME=FILE", multiple=True, help="Files to use as a table.")
@click.option("--demo", is_flag=True, help="Use generated data as the table payments.")
@click.option("--top", type=click.IntRange(0), default=40, show_default=True, help="Rows to show.")
@click.option("-o", "--output", type=_FILE, help="Write all rows: .parquet, .csv or .jsonl.")
@_spelling_options
def sql(
    query: str,
    database: Path | None,
    table: tuple[str, ...],
    demo: bool,
    top: int,
    output: Path | None,
    **options: Any,
) -> None:
    """Run QUERY, or a .sql file, with the outliers_ table functions.

    \b
    polars-outliers sql "FROM outliers_knmod('sales.parquet') WHERE is_outlier"
    polars-outliers sql sql/payment_rings.sql -t payments=sales.csv
    """
    from polars_outliers.command.query import run

    run(query, database, table, _spelling(options), demo, top, output)


@main.command(cls=_Check)
@click.argument("file", type=_FILE)
@click.option("--as-of", metavar="TIME", help="Which windows have closed. By default, now.")
@click.option("--only", metavar="NAME", multiple=True, help="Run just this check.")
@click.option("-o", "--output", type=_FOLDER, help="Write all four kinds of evidence here.")
@click.option("--json", type=_FILE, help="Write verdicts and findings; - is standard output.")
@click.option("--junit", type=_FILE, help="Write JUnit XML.")
@click.option("--html", type=_FILE, help="Write the report.")
@click.option("--rows", type=_FOLDER, help="Write each check's offending rows here, as Parquet.")
@click.option("--no-notify", is_flag=True, help="Send no message, as in a backfill.")
@click.option("--no-history", is_flag=True, help="Neither read nor record past runs.")
def check(
    file: Path,
    as_of: str | None,
    only: tuple[str, ...],
    no_history: bool,
    no_notify: bool,
    **paths: Path | None,
) -> None:
    """Run the checks in a TOML FILE.

    \b
    [[check]]
    name = "payments"
    source = "data/payments/*.parquet"
    method = "knmod"
    features = ["amount", "items"]
    max_share = 0.001

    Exit status: 0 passed, 1 a check failed, 2 could not run, 3 nothing failed but a check had too
    little to judge.
    """
    from polars_outliers.command.check import run

    sys.exit(run(file, as_of, only, _evidence(**paths), not no_history, not no_notify))


@main.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=_FILE, default="checks.toml", show_default=True, help="A new file."
)
@click.option("--time", metavar="NAME", help="The time column. By default, found.")
@click.option("--every", metavar="DURATION", help="The window, such as 1d. By default, found.")
@_part_options
@_spelling_options
def init(sources: tuple[str, ...], output: Path, **options: Any) -> None:
    """Write a checks file for each SOURCE, and show what it would have reported.

    \b
    polars-outliers init sales.parquet
    polars-outliers init '${POSTGRES_URL}' --table sales
    """
    from polars_outliers.command.init import run

    run(sources, output, {key: value for key, value in options.items() if value is not None})


@main.command()
@click.argument("file", type=_FILE)
@click.option("--as-of", metavar="TIME", help="The last run. By default, when the data ends.")
@click.option(
    "--nights", type=click.IntRange(1), default=365, show_default=True, help="The most runs."
)
@click.option("--only", metavar="NAME", multiple=True, help="Replay just this check.")
@click.option("--json", type=_FILE, help="Write each night's verdict; - is standard output.")
def backtest(
    file: Path, as_of: str | None, nights: int, only: tuple[str, ...], json: Path | None
) -> None:
    """Replay the checks in FILE over past nights, and say how often each would have alerted.

    It reads and writes no history, and sends no message.
    """
    from polars_outliers.command.backtest import run

    sys.exit(run(file, as_of, nights, only, json))


@main.command()
@click.argument("file", type=_FILE)
@click.argument("findings", metavar="[FINDING]...", nargs=-1)
@click.option("--new-normal", is_flag=True, help="The change will last, so learn it.")
@click.option("--note", help="Why, for whoever reads the list.")
@click.option("--undo", is_flag=True, help="Let the finding count again.")
@click.option("--list", "lists", is_flag=True, help="Show what has been accepted.")
def accept(
    file: Path,
    findings: tuple[str, ...],
    new_normal: bool,
    note: str | None,
    undo: bool,
    lists: bool,
) -> None:
    """Stop a FINDING from failing its check, by the id that `check` printed.

    \b
    polars-outliers accept checks.toml 3f2a9c1e --note "stocktaking"
    polars-outliers accept checks.toml 3f2a9c1e --new-normal
    """
    from polars_outliers.command.accept import run

    if bool(findings) == lists:
        raise OptionError("Give either the id of a finding, or --list.")
    run(file, findings, new_normal, note, undo)


@main.command()
def warm() -> None:
    """Compile everything now, as when an image is built, so that no run has to.

    The code is kept beside the package, or in NUMBA_CACHE_DIR. Any user who can read it uses it.
    """
    from polars_outliers.command.warm import run

    run()


def _evidence(output: Path | None, **paths: Any) -> Any:
    from polars_outliers.command.evidence.files import Evidence

    usual = {"json": "results.json", "junit": "junit.xml", "html": "report.html", "rows": ""}
    return Evidence(
        **{kind: paths[kind] or (output and output / name) for kind, name in usual.items()}
    )
