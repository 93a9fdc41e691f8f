"""From scores to a check's verdict."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import polars as pl

from polars_outliers.checks.rule import Rule, percent
from polars_outliers.checks.scored import CELL, Scored
from polars_outliers.columns.names import is_result
from polars_outliers.runtime.arrays import Floats

_CHARTED_WINDOWS = 6
_ROWS_FOR_A_DISTRIBUTION = 5


class Status(StrEnum):
    """From best to worst."""

    PASSED = "passed"
    WARNED = "warned"
    NOT_EVALUATED = "not evaluated"
    FAILED = "failed"
    ERROR = "error"


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str
    judged: int = 0
    unjudged: int = 0
    findings: pl.DataFrame = field(default_factory=pl.DataFrame)  # strangest first
    identity: list[str] = field(default_factory=list)  # the columns that tell findings apart
    columns: list[str] = field(default_factory=list)  # those that were read
    offending: pl.LazyFrame = field(default_factory=pl.LazyFrame)  # the rows behind the findings
    scores: Floats = field(default_factory=lambda: np.empty(0))
    cuts: Floats = field(default_factory=lambda: np.empty(0))
    # A few findings, each with its window's distribution beside the usual one.
    shapes: list[tuple[pl.DataFrame, pl.DataFrame]] = field(default_factory=list)


def conclude(rule: Rule, scored: Scored) -> Outcome:
    units, noun = scored.units, "window" if rule.counts_windows else "row"
    findings = units.filter("is_outlier").sort(
        "outlier_score", descending=True, maintain_order=True
    )
    flagged = len(findings)
    unjudged = units["outlier_score"].null_count() - findings["outlier_score"].null_count()
    judged = len(units) - unjudged
    tally = (
        f"{flagged:,} of {judged:,} {noun}{'s' * (judged != 1)} flagged"
        f"{f' ({percent(flagged / judged)})' if flagged else ''}, {rule.tolerance} allowed"
    )
    shortfall = _shortfall(rule, scored, unjudged, noun)
    # With too little judged, only what would fail even if all the rest were normal counts.
    if not rule.tolerates(flagged, len(units) if shortfall else judged):
        status, message = Status.FAILED, tally
    elif shortfall:
        status, message = Status.NOT_EVALUATED, shortfall
    else:
        status, message = Status.PASSED, tally
    if unjudged and status is not Status.NOT_EVALUATED:
        message += f"; {unjudged:,} not judged"

    shapes = []
    if rule.counts_windows:
        for window in findings.filter(pl.col("n_rows") > 0).head(_CHARTED_WINDOWS).iter_slices(1):
            cell = window[CELL].item() if CELL in window else None
            if cell is not None and (shares := scored.distributions(cell)) is not None:
                shapes.append((window.drop(CELL), shares))
        findings = findings.drop(CELL, strict=False)
    own = [name for name in findings.columns if name in scored.columns or not is_result(name)]
    return Outcome(
        status,
        message,
        judged,
        unjudged,
        findings,
        [name for name in own if name != "n_rows" or not rule.counts_windows],
        scored.columns,
        findings.lazy(),
        units["outlier_score"].drop_nulls().to_numpy(),
        scored.cuts,
        shapes,
    )


def set_aside(columns: list[str], wanted: list[str]) -> dict[str, str]:
    """New names for the source's columns whose names are wanted for a finding's own."""
    renames = {}
    for name in set(wanted) & set(columns):
        renames[name] = name
        while renames[name] in columns:
            renames[name] += " (source)"
    return renames


def _shortfall(rule: Rule, scored: Scored, unjudged: int, noun: str) -> str | None:
    units = scored.units
    if units.is_empty() or (rule.counts_windows and not units["n_rows"].sum()):
        return scored.shortfall or "there are no rows to judge"
    if scored.shortfall:
        return scored.shortfall
    if rule.counts_windows and (units["n_rows"] < _ROWS_FOR_A_DISTRIBUTION).all():
        return (
            f"no window has the {_ROWS_FOR_A_DISTRIBUTION} rows that make a distribution. Use "
            "longer windows, or a row method such as knmod"
        )
    if unjudged / len(units) > rule.max_unjudged_share or unjudged == len(units):
        reasons = units.filter(pl.col("outlier_score").is_null())["outlier_reason"]
        usual = reasons.mode().sort()[0].removeprefix("not judged: ")
        return f"{unjudged:,} of {len(units):,} {noun}s could not be judged ({usual})"
    return None


def worst(outcomes: list[Outcome]) -> Outcome:
    """One outcome for several periods, the latest first: the worst verdict and every finding."""
    if len(outcomes) == 1:
        return outcomes[0]
    first = max(outcomes, key=lambda outcome: list(Status).index(outcome.status))
    return Outcome(
        first.status,
        f"{first.message} (the worst of {len(outcomes)} periods since the last run)",
        sum(outcome.judged for outcome in outcomes),
        sum(outcome.unjudged for outcome in outcomes),
        pl.concat((outcome.findings for outcome in outcomes), how="diagonal_relaxed"),
        max((outcome.identity for outcome in outcomes), key=len),
        max((outcome.columns for outcome in outcomes), key=len),
        pl.concat((outcome.offending for outcome in outcomes), how="diagonal_relaxed"),
        np.concatenate([outcome.scores for outcome in outcomes]),
        np.concatenate([outcome.cuts for outcome in outcomes]),
        [shape for outcome in outcomes for shape in outcome.shapes][:_CHARTED_WINDOWS],
    )
