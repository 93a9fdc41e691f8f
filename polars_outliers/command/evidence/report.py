"""One HTML page that needs no network and runs no script."""

from datetime import datetime
from typing import Any

import jinja2

from polars_outliers.command.evidence import charts
from polars_outliers.command.evidence.cells import describe, harmless, show, telling_columns
from polars_outliers.command.runner import Result, exit_code

_ROWS_SHOWN, _COLUMNS_SHOWN = 100, 10


def as_html(results: list[Result], as_of: datetime) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"show": show, "count": "{:,}".format, "percent": "{:.2%}".format}
    page = environment.get_template("report.html.jinja").render(
        checks=list(map(_section, results)),
        as_of=as_of.replace(microsecond=0),
        exit_code=exit_code(results),
    )
    return harmless(page).encode()


def _section(result: Result) -> dict[str, Any]:
    outcome, findings = result.outcome, result.findings(_ROWS_SHOWN)
    used = result.check.id + outcome.columns
    return {
        "result": result,
        "outcome": outcome,
        "kind": outcome.status.replace(" ", "-"),
        "table": telling_columns(findings, used, _COLUMNS_SHOWN) if result.is_new else None,
        "is_new": findings["is_new"].to_list(),
        "scores": charts.score_chart(outcome),
        "trend": charts.trend_chart(result.trend),
        "shapes": [
            (describe(telling_columns(window, used, _COLUMNS_SHOWN)), charts.shape_rows(shares))
            for window, shares in outcome.shapes
        ],
    }
