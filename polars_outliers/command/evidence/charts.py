"""The geometry of the report's bar charts, in shares of their width and height."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.checks.outcome import Outcome
from polars_outliers.command.history.store import Run

_SCORE_BINS, _SHAPES = 48, 2


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    kind: str
    title: str


class Chart(NamedTuple):
    bars: list[Bar]
    ticks: list[tuple[float, str]]
    top: str  # what the full height stands for
    cut: tuple[float, float, str] | None = None  # from, to, label


def score_chart(outcome: Outcome) -> Chart | None:
    """Both axes are logarithmic, since the few rows in the tail are the point."""
    scores, cuts = outcome.scores, outcome.cuts[np.isfinite(outcome.cuts)]
    if not len(finite := scores[np.isfinite(scores)]):
        return None
    unit = min(np.median(finite), cuts.min(initial=np.inf)) or 1.0
    span = np.log1p(max(finite.max(), cuts.max(initial=0), unit) / unit) * 1.04

    def place(values: np.ndarray) -> np.ndarray:
        return np.minimum(np.log1p(np.maximum(values, 0) / unit) / span, 1.0)

    def score_at(share: float) -> str:
        return _number(unit * np.expm1(share * span))

    flagged = outcome.findings["outlier_score"].drop_nulls().to_numpy()
    every, strange = (
        np.histogram(place(part), _SCORE_BINS, (0, 1))[0] for part in (scores, flagged)
    )
    bars = [
        Bar(
            slot / _SCORE_BINS,
            0.9 / _SCORE_BINS,
            np.log1p(counts[slot]) / np.log1p(every.max()),
            kind,
            f"{every[slot]:,} from {score_at(slot / _SCORE_BINS)}, {strange[slot]:,} flagged",
        )
        for kind, counts in (("usual", every), ("strange", strange))
        for slot in np.flatnonzero(counts)
    ]
    cut = None
    if len(cuts):
        ends = np.array([cuts.min(), cuts.max()])
        label = " to ".join(dict.fromkeys(map(_number, ends)))
        cut = (place(ends)[0], place(ends)[1], f"cut {label}" + ", by group" * (" " in label))
    return Chart(bars, [(x, score_at(x)) for x in np.linspace(0, 1, 5)], f"{every.max():,}", cut)


def _number(score: float) -> str:
    return f"{float(f'{score:.3g}'):,g}"


def trend_chart(runs: list[Run]) -> Chart:
    most, slots = max(1, *(run.flagged for run in runs)), max(len(runs), 12)
    bars = [
        Bar(
            place / slots,
            0.8 / slots,
            max(run.flagged / most, 0.03),
            run.status.replace(" ", "-"),
            f"{run.as_of}: {run.status}, {run.flagged:,} found, {run.new:,} new",
        )
        for place, run in enumerate(runs)
    ]
    places = range(0, len(runs), -(-slots // 4))
    return Chart(
        bars, [((place + 0.4) / slots, runs[place].as_of[:10]) for place in places], f"{most:,}"
    )


def shape_chart(shares: pl.DataFrame) -> list[tuple[str, str, float, float, float]]:
    """Per bin: its column and label, the window's share, the usual one, and the largest of all.

    Only the columns that moved most are drawn, the furthest first.
    """
    now, usual = pl.col("this window"), pl.col("usual")
    moved = (now - usual).abs().sum().over("column")
    shares = shares.filter(moved >= moved.max() / 2).sort(-moved, maintain_order=True)
    shown = shares["column"].unique(maintain_order=True).head(_SHAPES).implode()
    largest = pl.max_horizontal(now, usual).max().over("column").alias("largest")
    return shares.filter(pl.col("column").is_in(shown)).with_columns(largest).rows()
