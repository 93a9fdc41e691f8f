"""One HTML page that needs no network and runs no script."""

from functools import cache
from typing import Any

import jinja2

from polars_outliers.command.evidence import charts
from polars_outliers.command.evidence.cells import (
    describe,
    harmless,
    show,
    shown_rows,
    telling_columns,
)
from polars_outliers.command.result import Report, Result

_ROWS_SHOWN, _COLUMNS_SHOWN = 100, 10


def as_html(report: Report) -> bytes:
    page = _template().render(
        checks=list(map(_section, report.results)),
        as_of=report.as_of.replace(microsecond=0),
        exit_code=report.exit_code,
        errors=report.errors,
    )
    return page.encode()


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else harmless(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"show": show, "count": "{:,}".format, "percent": "{:.2%}".format}
    environment.filters["rows"] = shown_rows
    return environment.get_template("report.html.jinja")


def _section(result: Result) -> dict[str, Any]:
    outcome, (findings, lives) = result.outcome, result.findings(_ROWS_SHOWN)
    is_new = [life.state == "new" for life in lives]
    used = result.check.id + outcome.columns
    return {
        "result": result,
        "outcome": outcome,
        "kind": outcome.status.replace(" ", "-"),
        "table": telling_columns(findings, used, _COLUMNS_SHOWN) if is_new else None,
        "is_new": is_new,
        "scores": charts.score_chart(outcome),
        "trend": charts.trend_chart(result.trend),
        "shapes": [
            (describe(telling_columns(window, used, _COLUMNS_SHOWN))[0], charts.shape_rows(shares))
            for window, shares in outcome.shapes
        ],
    }
