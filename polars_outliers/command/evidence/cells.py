"""Findings as text that does nothing but show."""

import re
from datetime import datetime
from typing import Any

import polars as pl

from polars_outliers.table.columns import is_identifier

# A terminal would obey these, and XML cannot hold them.
_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LONGEST_CELL = 300
_UNSHOWN = ("is_outlier", "outlier_cluster", "outlier_angle")


def harmless(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def show(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    text = "" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)
    return harmless(text[:_LONGEST_CELL] + "\N{HORIZONTAL ELLIPSIS}" * (len(text) > _LONGEST_CELL))


def telling_columns(findings: pl.DataFrame, used: list[str], most: int) -> pl.DataFrame:
    """The score, then what identifies a finding and what was judged, then the reason."""
    own = [name for name in findings.columns if not name.startswith(("outlier_", *_UNSHOWN))]
    own = [name for name in own if name != "is_new"]
    times = [name for name in own if findings[name].dtype.is_temporal()]
    ranked = dict.fromkeys(
        [*[name for name in own if is_identifier(name)][:1], *times[:1], *used, *own]
    )
    chosen = [name for name in ranked if name in own][:most]
    shown = findings[[name for name in own if name in chosen]]
    score = findings["outlier_score"]
    rounded = pl.select(
        pl.when(score < 100).then(score.round(1)).otherwise(score.round_sig_figs(3))
    )
    return pl.DataFrame([rounded.to_series(), *shown, findings["outlier_reason"]])


def describe(finding: pl.DataFrame) -> str:
    """One line, for a row of `telling_columns`."""
    _, *cells, (_, reason) = finding.row(0, named=True).items()
    named = ", ".join(
        f"{harmless(name)}={show(value)}" for name, value in cells if value is not None
    )
    return f"{named}: {show(reason)}"
