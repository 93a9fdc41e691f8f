"""A run for other programs: JSON and JUnit XML."""

import json
import math
from datetime import date, time
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree

from polars_outliers.checks.outcome import Status, set_aside
from polars_outliers.columns.values import to_rows
from polars_outliers.command.evidence.cells import harmless
from polars_outliers.command.evidence.terminal import finding_lines
from polars_outliers.command.history.lives import State
from polars_outliers.command.result import Report, Result
from polars_outliers.errors import redact

_IN_JSON, _IN_JUNIT = 1000, 50
# A CI system would show a skipped test as a pass.
_JUNIT_TAGS = {Status.FAILED: "failure", Status.ERROR: "error", Status.NOT_EVALUATED: "error"}


def as_json(report: Report) -> bytes:
    checks = [
        {
            "name": redact(result.check.name),
            "status": result.outcome.status.value,
            "message": redact(result.outcome.message),
            "severity": result.check.severity,
            "judged": result.outcome.judged,
            "unjudged": result.outcome.unjudged,
            "flagged": len(result.lives),
            "new": result.count(State.NEW),
            "accepted": result.count(State.ACCEPTED),
            "seconds": round(result.seconds, 3),
            "notes": list(map(redact, result.notes)),
            "findings": _findings(result),
            "resolved": [
                {
                    "finding_id": life.id,
                    "kind": life.kind,
                    "column": life.column,
                    "since": life.since,
                }
                for life in result.resolved[:_IN_JSON]
            ],
        }
        for result in report.results
    ]
    run = {
        "as_of": report.as_of,
        "exit_code": report.exit_code,
        "errors": report.errors + report.undelivered,
    }
    return json.dumps(_plain(run | {"checks": checks}), indent=2, default=str).encode() + b"\n"


def _findings(result: Result) -> list[dict[str, Any]]:
    findings, lives = result.findings(_IN_JSON)
    names = findings.rename(
        set_aside(findings.columns, ["is_new", "finding_id", "finding_state"])
    ).columns
    return [
        dict(
            zip(names, row, strict=True),
            is_new=life.state == State.NEW,
            finding_id=life.id,
            finding_state=life.state,
        )
        for row, life in zip(to_rows(findings), lives, strict=True)
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, Decimal):  # readers round a number with a fraction to 64 bits
        if value.as_tuple().exponent == 0:
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else f"{value:f}"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no infinity
    return value.isoformat() if isinstance(value, date | time) else value


def as_junit(report: Report) -> bytes:
    results, errors = report.results, harmless("\n".join(report.errors + report.undelivered))
    tags = [_JUNIT_TAGS.get(result.outcome.status) for result in results]
    totals = {
        "name": "polars-outliers",
        "tests": str(len(results) + bool(errors)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error") + bool(errors)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    suites = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(suites, "testsuite", totals)
    for result, tag in zip(results, tags, strict=True):
        names = {"classname": "polars-outliers", "name": harmless(result.check.name)}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
        message = harmless(f"{result.outcome.status}: {result.outcome.message}")
        details = ElementTree.SubElement(
            case, tag or "system-out", {"message": message} if tag else {}
        )
        details.text = "\n".join([message, *finding_lines(result, _IN_JUNIT)])
    if errors:
        case = ElementTree.SubElement(
            suite, "testcase", classname="polars-outliers", name="the run"
        )
        ElementTree.SubElement(case, "error", message=errors).text = errors
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "utf-8", xml_declaration=True) + b"\n"
