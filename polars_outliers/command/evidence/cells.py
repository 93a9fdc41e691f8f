"""Findings as text that does nothing but show."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_outliers.columns.results import VERDICT, WINDOW_START, is_result
from polars_outliers.columns.roles import is_identifier
from polars_outliers.columns.values import to_rows
from polars_outliers.command.history.lives import Life
from polars_outliers.command.result import Result
from polars_outliers.errors import redact

# A terminal would obey these, and XML cannot hold them.
_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LONGEST_CELL = 300
_LONGEST_WHOLE = 1e39  # a float may stand for an identifier of up to 128 bits


def harmless(text: str) -> str:
    """Whatever people read passes through here."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], redact(text))


def show(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    text = redact("" if value is None else _text(value))  # before a URL is cut short
    return harmless(text[:_LONGEST_CELL] + "\N{HORIZONTAL ELLIPSIS}" * (len(text) > _LONGEST_CELL))


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float) and value.is_integer() and abs(value) < _LONGEST_WHOLE:
        return str(int(value))
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def shown_rows(frame: pl.DataFrame) -> list[list[str]]:
    # By way of text, so that a 32-bit 0.1 does not show as 0.10000000149011612.
    short = (cs.float() - cs.by_dtype(pl.Float64)).as_expr().cast(pl.String).cast(pl.Float64)
    return [list(map(show, row)) for row in to_rows(frame.with_columns(short))]


def telling_columns(findings: pl.DataFrame, used: list[str], most: int) -> pl.DataFrame:
    """The score, then what identifies a finding and what was judged, then the reason."""
    own = [name for name in findings.columns if name in used or not is_result(name)]
    own = [name for name in own if name not in VERDICT]
    times = [name for name in own if findings[name].dtype.is_temporal()]
    ranked = dict.fromkeys(
        [*[name for name in own if is_identifier(name)][:1], *times[:1], *used, *own]
    )
    chosen = [name for name in ranked if name in own][:most]
    shown = [findings[name] for name in own if name in chosen]
    scores = [
        score and float(f"{score:.1f}" if score < 100 else f"{score:.3g}")
        for score in findings["outlier_score"]
    ]
    rounded = pl.Series("outlier_score", scores, pl.Float64)
    return pl.DataFrame([rounded, *shown, findings["outlier_reason"]])


def describe(findings: pl.DataFrame) -> list[str]:
    """One line for each row of `telling_columns`."""
    lines = []
    for _, *cells, reason in shown_rows(findings):
        named = zip(findings.columns[1:-1], cells, strict=True)
        where = ", ".join(f"{name}={cell}" for name, cell in named if cell)
        lines.append(f"{where}: {reason}" if where else reason)
    return list(map(harmless, lines))


def describe_findings(result: Result, limit: int) -> list[tuple[Life, str]]:
    findings, lives = result.findings(limit)
    if not lives:
        return []
    used = result.check.id + result.outcome.columns
    if lives[0].kind:  # the reason names the column and the segment
        findings = findings.drop(
            name for name in result.outcome.added if name not in (WINDOW_START, *VERDICT)
        )
    return list(zip(lives, describe(telling_columns(findings, used, 4)), strict=True))
