"""What a detector said about a check's rows or windows, in one shape for both."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from polars_outliers.checks.rule import Rule
from polars_outliers.columns.names import by_name, refuse_taken_names
from polars_outliers.detectors.base import RowDetector
from polars_outliers.rows import table as row_tables
from polars_outliers.runtime.arrays import Floats
from polars_outliers.windows.collective.options import Collective

CELL = "__po_cell"


@dataclass
class Scored:
    units: pl.DataFrame  # each row or window, with its verdict
    columns: list[str]  # those that were read
    cuts: Floats = field(default_factory=lambda: np.empty(0))
    # Why the input says too little, even where its units have scores.
    shortfall: str | None = None
    keys: list[str] = field(default_factory=list)  # of the windows
    distributions: Callable[[int], pl.DataFrame | None] = lambda _: None  # by a window's CELL

    @property
    def window_keys(self) -> list[pl.Expr]:
        return [by_name(name) for name in [*self.keys, "window_start"] if name in self.units]

    def flag(self, windows: pl.DataFrame) -> None:
        """Flag more windows. `windows` has their keys, `n_rows` and `outlier_reason`."""
        if windows.is_empty():
            return
        on, units = self.window_keys, self.units
        options: dict[str, Any] = {"nulls_equal": True, "maintain_order": "left"}
        added = (
            windows.select(*on, "n_rows", "outlier_reason", is_outlier=True)
            .filter(pl.struct(on).is_first_distinct())
            .join(units.filter("is_outlier"), on, "anti", **options)
        )
        known = units.drop("n_rows", "outlier_reason", "is_outlier")
        added = added.join(known, on, "left", coalesce=True, **options)
        self.units = pl.concat(
            [units.join(added, on, "anti", **options), added], how="diagonal_relaxed"
        )


def score(rule: Rule, rows: pl.LazyFrame) -> Scored:
    return (_score_windows if rule.counts_windows else _score_rows)(rule, rows)


def _score_rows(rule: Rule, rows: pl.LazyFrame) -> Scored:
    detector, fitted = rule.detector, _fitted(rule)
    assert isinstance(detector, RowDetector)
    selection = row_tables.plan(rows.collect_schema(), detector)
    table = rows.collect()
    results = (
        row_tables.score(table, fitted) if fitted else row_tables.judge(table, detector, selection)
    )
    blank = table.select(_is_missing(name, table.schema).all() for name in selection.measured)
    empty = [column.name for column in blank if column[0] and len(table)]
    return Scored(
        table.with_columns(results.to_frame("")),
        selection.keys + selection.measured,
        results.cuts,
        f"column {empty[0]!r} has no values" if empty else None,
    )


def _score_windows(rule: Rule, rows: pl.LazyFrame) -> Scored:
    from polars_outliers.windows.collective import results
    from polars_outliers.windows.collective.plan import make_plan

    assert isinstance(rule.detector, Collective)
    schema = rows.collect_schema()
    plan = make_plan(schema, rule.detector)
    refuse_taken_names(plan.keys, plan.added)
    verdicts = results.judge(rows, plan, _fitted(rule))
    cells, windows = results.window_table(verdicts)

    def distributions(cell: int) -> pl.DataFrame | None:
        return results.distributions(verdicts, cell) if verdicts.evidence_of[cell] >= 0 else None

    return Scored(
        windows.with_columns(pl.Series(CELL, cells)),
        list(dict.fromkeys(plan.keys + [plan.time] * bool(plan.clock) + plan.values)),
        np.array([verdicts.cut]),
        keys=plan.keys,
        distributions=distributions,
    )


def missing_values(rule: Rule, rows: pl.LazyFrame, names: list[str]) -> str | None:
    """A window of nulls has a distribution like any other, which must not pass for data."""
    schema = rows.collect_schema()
    missing = [_is_missing(name, schema) for name in names]
    if not missing:
        return None
    shares = rows.select(
        pl.all_horizontal(missing).mean().alias("all"),
        *(column.mean().alias(str(place)) for place, column in enumerate(missing)),
    )
    of_all, *each = (share or 0.0 for share in shares.collect().row(0))
    if 1.0 in each:
        return f"column {names[each.index(1.0)]!r} has no values"
    if of_all > rule.max_unjudged_share:
        return f"{of_all:.0%} of the rows have no {' or '.join(map(repr, names))}"
    return None


def _is_missing(name: str, schema: pl.Schema) -> pl.Expr:
    column = by_name(name)
    return (column.fill_nan(None) if schema[name].is_float() else column).is_null()


def _fitted(rule: Rule) -> Any:
    return rule.model.fitted if rule.model else None
