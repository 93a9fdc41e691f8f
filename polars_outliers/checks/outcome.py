"""From scores to a check's verdict."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np
import polars as pl

from polars_outliers.bound import Bound, Judgement
from polars_outliers.checks.rule import Rule, percent
from polars_outliers.columns.names import by_name
from polars_outliers.columns.results import is_result
from polars_outliers.runtime.arrays import Floats

_CHARTED_WINDOWS = 6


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
    verdict: str  # in words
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
    added: list[str] = field(default_factory=list)  # the method's own columns among the findings'
    per_row: bool = True  # whether a finding is one of the source's rows
    notes: list[str] = field(default_factory=list)
    metrics: pl.DataFrame | None = None  # every measurement, with its band
    period: str = ""  # in words

    @property
    def message(self) -> str:
        return f"{self.period}: {self.verdict}" if self.period else self.verdict


def conclude(
    rule: Rule, bound: Bound, judgement: Judgement, rows: pl.LazyFrame, shortfall: str | None
) -> Outcome:
    """`shortfall` is any reason, known already, why the scores say too little."""
    units, noun = judgement.units, bound.unit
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
    if bound.aspects:
        judged = (
            len(units.select(*map(by_name, bound.keys), *bound.unit_of_row()).unique()) - unjudged
        )
        tally = f"{flagged or 'no'} finding{'s' * (flagged != 1)}"
        tally += f" in {judged:,} {noun}s" * (judged != 1)
    shortfall = shortfall or _shortfall(rule, bound, judgement, rows, unjudged)
    # With too little judged, only what would fail even if all the rest were normal counts.
    if not rule.tolerates(flagged, len(units) if shortfall else judged):
        status, message = Status.FAILED, tally
    elif shortfall:
        status, message = Status.NOT_EVALUATED, shortfall
    else:
        status, message = Status.PASSED, tally
    if unjudged and status is not Status.NOT_EVALUATED:
        message += f"; {unjudged:,} not judged"

    charted = findings.filter(pl.col("n_rows") > 0) if "n_rows" in bound.added else findings.clear()
    shapes = [
        (unit, shares)
        for unit in charted.head(_CHARTED_WINDOWS).iter_slices(1)
        if (shares := judgement.distributions(unit)) is not None
    ]
    added = [
        name
        for name in units.columns
        if name in bound.added or not (bound.method.per_row or name in bound.keys)
    ]
    carried = [name for name in units.columns if name not in added]
    identity = [name for name in carried if name in bound.reads or not is_result(name)]
    identity += bound.unit_of_row()
    return Outcome(
        status,
        message,
        judged,
        unjudged,
        findings,
        [*identity, *bound.aspects],
        bound.reads,
        findings.lazy() if rule.method.per_row else _rows_of(findings, identity, bound, rows),
        units["outlier_score"].drop_nulls().to_numpy(),
        judgement.cuts,
        shapes,
        added,
        rule.method.per_row,
        metrics=judgement.metrics,
    )


def _rows_of(units: pl.DataFrame, on: list[str], bound: Bound, rows: pl.LazyFrame) -> pl.LazyFrame:
    columns = rows.collect_schema().names()
    renames = set_aside(columns, [name for name in units.columns if name not in bound.keys])
    rows = rows.select(
        *(by_name(name).alias(renames.get(name, name)) for name in columns), **bound.unit_of_row()
    )
    keys = list(map(by_name, on))
    joined = rows.join(units.lazy(), keys, nulls_equal=True, maintain_order="left", coalesce=True)
    joined = joined.filter(bound.blames(units, lambda name: by_name(renames.get(name, name))))
    return joined if len(units) else joined.clear()


def set_aside(columns: list[str], wanted: list[str]) -> dict[str, str]:
    """New names for the source's columns whose names are wanted for a finding's own."""
    renames = {}
    for name in set(wanted) & set(columns):
        renames[name] = name
        while renames[name] in columns:
            renames[name] += " (source)"
    return renames


def _shortfall(
    rule: Rule, bound: Bound, judgement: Judgement, rows: pl.LazyFrame, unjudged: int
) -> str | None:
    units, noun = judgement.units, bound.unit
    if units.is_empty() or ("n_rows" in bound.added and not units["n_rows"].sum()):
        return "there are no rows to judge"
    # A method that tells kinds of finding apart has one for nulls.
    measured = [
        n
        for n in bound.reads
        if n not in bound.keys + bound.columns.get("time", []) and not bound.aspects
    ]
    # A row with no values is unjudged, which is reported below. A window of them has a score.
    # A causal method's unjudged rows are not reported, since its first always are.
    is_reported = rule.method.per_row and not rule.method.is_causal
    allowed = replace(rule, max_unjudged_share=1) if is_reported else rule
    if shortfall := missing_values(allowed, rows, measured) or judgement.shortfall:
        return shortfall
    if (
        unjudged / len(units) > rule.max_unjudged_share and not rule.method.is_causal
    ) or unjudged == len(units):
        reasons = units.filter(pl.col("outlier_score").is_null())["outlier_reason"]
        usual = reasons.mode().sort()[0].removeprefix("not judged: ")
        return f"{unjudged:,} of {len(units):,} {noun}s could not be judged ({usual})"
    return None


def missing_values(rule: Rule, rows: pl.LazyFrame, names: list[str]) -> str | None:
    if not names:
        return None
    schema = rows.collect_schema()
    columns = (by_name(n).fill_nan(None) if schema[n].is_float() else by_name(n) for n in names)
    missing = [column.is_null() for column in columns]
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


def without(outcome: Outcome, rule: Rule, accepted: list[bool]) -> Outcome:
    """The verdict, if some findings do not count."""
    if outcome.status is not Status.FAILED or not any(accepted):
        return outcome
    rest = outcome.findings.filter(~pl.Series(accepted))
    has_gap = rest["outlier_score"].has_nulls() or (
        "n_rows" in outcome.added and 0 in rest["n_rows"]
    )
    passes = not has_gap and rule.tolerates(len(rest), outcome.judged)
    verdict = f"{outcome.verdict}; {sum(accepted):,} accepted"
    return replace(outcome, status=Status.PASSED if passes else Status.FAILED, verdict=verdict)


def worst(outcomes: list[Outcome]) -> Outcome:
    """One outcome for several periods, the latest first: the worst verdict and every finding."""
    if len(outcomes) == 1:
        return outcomes[0]
    first = max(outcomes, key=lambda outcome: list(Status).index(outcome.status))
    return Outcome(
        first.status,
        f"{first.verdict} (the worst of {len(outcomes)} periods judged)",
        sum(outcome.judged for outcome in outcomes),
        sum(outcome.unjudged for outcome in outcomes),
        pl.concat((outcome.findings for outcome in outcomes), how="diagonal_relaxed"),
        max((outcome.identity for outcome in outcomes), key=len),
        max((outcome.columns for outcome in outcomes), key=len),
        pl.concat((outcome.offending for outcome in outcomes), how="diagonal_relaxed"),
        np.concatenate([outcome.scores for outcome in outcomes]),
        np.concatenate([outcome.cuts for outcome in outcomes]),
        [shape for outcome in outcomes for shape in outcome.shapes][:_CHARTED_WINDOWS],
        first.added,
        first.per_row,
        list(dict.fromkeys(note for outcome in outcomes for note in outcome.notes)),
        outcomes[0].metrics,
        first.period,
    )
