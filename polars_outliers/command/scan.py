"""`polars-outliers scan`, `cells`, `clean`, `fit` and `demo`."""

import glob
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from polars_outliers.bound import Fitted, added_columns
from polars_outliers.columns.results import SINCE, VERDICT, WINDOW_START
from polars_outliers.columns.roles import Role, infer_role
from polars_outliers.command import outputs
from polars_outliers.command.evidence import terminal
from polars_outliers.command.evidence.cells import telling_columns
from polars_outliers.command.needs import needs_of
from polars_outliers.datasets import make_transactions
from polars_outliers.errors import TooLittleDataError
from polars_outliers.limits import MIN_GROUP_ROWS
from polars_outliers.methods import VIEWS, bind, make_method, pipeline
from polars_outliers.models.model import Model
from polars_outliers.options import Method
from polars_outliers.sources.parts import Needs
from polars_outliers.sources.reading import reading
from polars_outliers.sources.source import Source
from polars_outliers.surfaces.frames import on_frame
from polars_outliers.windows.monitor import Monitor

Table = pl.DataFrame | pl.LazyFrame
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
    is_view = method.name in VIEWS
    if _is_blank(rows, needs):
        results, judged = pl.DataFrame(schema=_blank_schema(rows, method)), 0
    else:
        with reading(source), terminal.progress(f"Scoring with {method.name}"):
            # Streamed through a model, rows would have their cluster ids restart in each chunk.
            whole: Any = rows.collect() if method.per_row or is_view else rows
            results = on_frame(whole, method, fitted).lazy().collect()
        show: Any = _show_findings if isinstance(method, Monitor) else _show
        judged = (_show_view if is_view else show)(whole, method, fitted, results, top)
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
    _show_columns(rows, method, model.fitted)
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
        _show(payments, method, None, results, top=10)
    terminal.say("\nNext, a file of your own: polars-outliers scan FILE")


def _read(source: Source, needs: Needs) -> pl.LazyFrame:
    with terminal.progress(f"Reading {source}"):
        rows, notes, _ = source.read(needs)
    for note in notes:
        terminal.say(note, stderr=True)
    return rows


def _is_blank(rows: pl.LazyFrame, needs: Needs) -> bool:
    """With no rows, a text file does not even show which columns the default features are."""
    return needs.every_number and rows.head(1).collect().is_empty()


def _blank_schema(rows: pl.LazyFrame, method: Method) -> dict[str, pl.DataType]:
    own = rows.collect_schema() if method.per_row or not method.results else {}
    if isinstance(method, Monitor):
        return added_columns(method, pl.Datetime("us"))
    return {**own, **(method.results if method.name in VIEWS else VERDICT)}


def _show(
    rows: Table, method: Method, fitted: Fitted | None, results: pl.DataFrame, top: int
) -> int:
    """Returns how many rows or windows were judged."""
    used = _show_columns(rows, method, fitted)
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


def _show_findings(rows: Table, method: Monitor, _: None, results: pl.DataFrame, top: int) -> int:
    """Returns how many windows were judged, or else how many findings have no window."""
    _show_columns(rows, method, None)
    keys = results.columns[: results.columns.index(WINDOW_START + method.suffix)]
    found = pl.DataFrame(
        {name.removesuffix(method.suffix): results[name] for name in results.columns[len(keys) :]}
        | {f"key {place}": results[key] for place, key in enumerate(keys)}
    )
    found = found.filter("is_outlier") if method.output == "metrics" else found
    # Findings do not say how many windows passed. Counting rows alone is a cheap way to know.
    counting = replace(method, features=[], roles=None, kinds="volume", output="metrics")
    with terminal.progress("Counting windows"):
        judged = on_frame(rows.lazy(), counting).collect()["outlier_score" + method.suffix].count()
    kinds = found["kind"].value_counts().sort("count", "kind", descending=[True, False]).rows()
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
    noun = "finding" if len(found) == 1 else "findings"
    terminal.say(
        f"{len(found):,} {noun} in {judged:,} judged windows{f': {counts}' * bool(kinds)}."
    )
    if len(found) and top:
        own = found.columns[len(found.columns) - len(keys) :]
        episodes = _episodes(found, own).head(top)
        shown = telling_columns(episodes, [], len(episodes.columns))
        terminal.print_table(
            pl.DataFrame({dict(zip(own, keys, strict=True)).get(c.name, c.name): c for c in shown})
        )
    return judged or len(found)


def _episodes(findings: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A fault that lasts is one line, with its first reason and its highest score."""
    return (
        findings.group_by(*keys, SINCE, "kind", "column", maintain_order=True)
        .agg(pl.max("outlier_score"), pl.first("outlier_reason"), windows=pl.len())
        .sort("outlier_score", descending=True, maintain_order=True)
        .select("outlier_score", *keys, SINCE, "windows", "kind", "outlier_reason")
    )


def _show_view(
    rows: pl.DataFrame, method: Method, fitted: Fitted | None, results: pl.DataFrame, top: int
) -> int:
    """Returns how many rows could be judged."""
    _show_columns(rows, method, fitted)
    if method.results:
        terminal.say(f"{len(results):,} wrong cells in {len(rows):,} rows.")
        if len(results) and top:
            terminal.print_table(results.head(top).with_columns(pl.nth(-1).round_sig_figs(3)))
    elif len(results) < len(rows):
        terminal.say(f"{len(rows) - len(results):,} of {len(rows):,} rows dropped.")
    else:
        changed = sum(
            old.ne_missing(new).sum()
            for old, new in zip(rows, results, strict=True)
            if old.dtype != pl.Null
        )
        terminal.say(f"{changed:,} cells changed in {len(rows):,} rows.")
    return len(rows) * bool(fitted or len(rows) >= MIN_GROUP_ROWS)


def _show_columns(rows: Table, method: Method, fitted: Fitted | None) -> list[str]:
    schema, uses_defaults = rows.collect_schema(), getattr(method, method.subject) is None
    bound = bind(fitted.method if fitted else method, schema, fitted)
    if uses_defaults and isinstance(rows, pl.DataFrame):
        bound = bound.settled(rows)
    named, used = bound.columns, bound.reads
    parts = [
        f"{option.replace('_', ' ')}: {_listed(names)}" for option, names in named.items() if names
    ]
    terminal.say(f"{method.name}, {'; '.join(parts)}")
    if uses_defaults and (unused := [name for name in schema if name not in used]):
        sample = rows if isinstance(rows, pl.DataFrame) else rows.head(1000).collect()
        stated = getattr(method, "roles", None) or {}
        kinds = [f"{name} ({_kind(sample[name], stated.get(name))})" for name in unused]
        terminal.say(f"Not used: {_listed(kinds)}")
    return used


def _kind(column: pl.Series, stated: Role | None) -> str:
    if column.null_count() == len(column):
        return "empty"
    found = infer_role(column, stated)
    return "numbers kept as text" if found.holds_numbers else found.role


def _listed(names: list[str]) -> str:
    rest = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + f" and {rest:,} more" * (rest > 0)
