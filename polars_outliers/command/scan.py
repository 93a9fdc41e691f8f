"""`polars-outliers scan`, `fit` and `demo`."""

import glob
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from polars_outliers.bound import Fitted
from polars_outliers.columns.results import VERDICT
from polars_outliers.columns.roles import is_identifier, quantities
from polars_outliers.command import outputs
from polars_outliers.command.evidence import terminal
from polars_outliers.command.evidence.cells import telling_columns
from polars_outliers.command.needs import needs_of
from polars_outliers.datasets import make_transactions
from polars_outliers.errors import TooLittleDataError
from polars_outliers.methods import bind, make_method, pipeline
from polars_outliers.models.model import Model
from polars_outliers.options import Method
from polars_outliers.sources.numbers import holds_numbers
from polars_outliers.sources.parts import Needs
from polars_outliers.sources.reading import reading
from polars_outliers.sources.source import Source
from polars_outliers.surfaces.frames import on_frame

_COLUMNS_SHOWN, _NAMES_LISTED = 5, 30
TOO_LITTLE = 3


def scan(
    source: Source, method: Method, model: tuple[Fitted, Path] | None, top: int, output: Path | None
) -> int:
    if output:
        outputs.table_format(output)
        inputs = source.patterns + ([glob.escape(str(model[1]))] if model else [])
        outputs.refuse_overwrites([output], inputs)
    fitted = model[0] if model else None
    rows = _read(source, needs := needs_of(method, fitted, is_check=False))
    if _is_blank(rows, needs):
        results, judged = pl.DataFrame(schema={**rows.collect_schema(), **VERDICT}), 0
    else:
        with reading(source), terminal.progress(f"Scoring with {method.name}"):
            # Streamed through a model, rows would have their cluster ids restart in each chunk.
            whole: Any = rows.collect() if method.per_row else rows
            results = on_frame(whole, method, fitted).lazy().collect()
        judged = _show(rows, method, results, top)
    if output:
        outputs.write_table(results.lazy(), output)
        terminal.say(f"Wrote {len(results):,} rows to {output}.")
    return 0 if judged else TOO_LITTLE


def fit(source: Source, method: Method, output: Path) -> None:
    outputs.refuse_overwrites([output], source.patterns)
    rows = _read(source, needs := needs_of(method, None, is_check=False))
    if _is_blank(rows, needs):
        raise TooLittleDataError("There is nothing to fit a model to.")
    with reading(source), terminal.progress(f"Fitting {method.name}"):
        model = Model(bind(method, rows.collect_schema()).fit(rows))
    _show_columns(rows, method)
    output.parent.mkdir(parents=True, exist_ok=True)
    model.save(output)
    terminal.say(f"Saved the {method.name} model to {output}.")


def demo(output: Path | None) -> None:
    payments = make_transactions()
    stuck = (pl.col("merchant") == "corner cafe") & (pl.col("ts").dt.date() == date(2026, 2, 3))
    stuck &= (pl.col("payment_id") % 2 == 0) & pl.col("planted").is_null()
    payments = payments.with_columns(
        amount=pl.when(stuck).then(9.99).otherwise("amount"),
        planted=pl.when(stuck).then(pl.lit("stuck till")).otherwise("planted"),
    )
    if output:
        outputs.write_table(payments.lazy(), output)
    terminal.say(
        f"{len(payments):,} generated payments, with price slips, bulk orders, a ring of "
        "look-alike payments and a day on which a till stuck at 9.99."
    )
    daily = {"time": "ts", "every": "1d"}
    for title, method in [
        ("Strange rows", make_method("knmod", None, group_by="merchant")),
        ("Strange days", make_method("collective", "amount", group_by="merchant", **daily)),
    ]:
        terminal.say(f"\n{title}")
        with terminal.progress("Scoring (the first use compiles for a few seconds)"):
            results = on_frame(payments, method)
        _show(payments.lazy(), method, results, top=10)
    terminal.say("\nNext, a file of your own: polars-outliers scan FILE")


def _read(source: Source, needs: Needs) -> pl.LazyFrame:
    with terminal.progress(f"Reading {source}"):
        rows, notes = source.read(needs)
    for note in notes:
        terminal.say(note, stderr=True)
    return rows


def _is_blank(rows: pl.LazyFrame, needs: Needs) -> bool:
    """With no rows, a text file does not even show which columns the default features are."""
    if not needs.every_number or set(quantities(rows.collect_schema())) - set(needs.roles):
        return False
    return rows.head(1).collect().is_empty()


def _show(rows: pl.LazyFrame, method: Method, results: pl.DataFrame, top: int) -> int:
    """Returns how many rows or windows were judged."""
    used = _show_columns(rows, method)
    if method.suffix:
        added = [name for name in results.columns if name not in rows.collect_schema()]
        results = results.with_columns(
            results[name].alias(name.removesuffix(method.suffix)) for name in added
        ).drop(added)
    noun = "rows" if method.per_row else f"{pipeline(method).unit}s"
    flagged = results.filter("is_outlier")
    judged = len(results) - results["outlier_score"].null_count()
    terminal.say(f"{len(flagged):,} of {judged:,} {noun} flagged.")
    unjudged = results.filter(pl.col("outlier_score").is_null())["outlier_reason"].value_counts()
    for reason, count in unjudged.sort(["count", "outlier_reason"], descending=True).head(3).rows():
        terminal.say(f"{count:,} more {reason}.")
    if len(flagged) and top:
        strangest = flagged.sort("outlier_score", descending=True, maintain_order=True).head(top)
        terminal.print_table(telling_columns(strangest, used, _COLUMNS_SHOWN))
    return judged


def _show_columns(rows: pl.LazyFrame, method: Method) -> list[str]:
    schema = rows.collect_schema()
    bound = bind(method, schema)
    named, used = bound.columns, bound.reads
    parts = [
        f"{option.replace('_', ' ')}: {_listed(names)}" for option, names in named.items() if names
    ]
    terminal.say(f"{method.name}, {'; '.join(parts)}")
    if getattr(method, method.subject) is None and (
        unused := [name for name in schema if name not in used]
    ):
        head = rows.head(1000).collect()
        terminal.say(f"Not used: {_listed([f'{name} ({_kind(head[name])})' for name in unused])}")
    return used


def _kind(column: pl.Series) -> str:
    if is_identifier(column.name):
        return "identifier"
    if column.null_count() == len(column):
        return "empty"
    if column.dtype == pl.String:
        return "numbers kept as text; name it to judge it" if holds_numbers(column) else "text"
    return "earlier result" if column.dtype.is_numeric() else str(column.dtype.base_type()).lower()


def _listed(names: list[str]) -> str:
    rest = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + f" and {rest:,} more" * (rest > 0)
