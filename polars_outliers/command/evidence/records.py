"""A run for other programs: JSON and JUnit XML."""

import json
import math
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree

from polars_outliers.checks.outcome import Status
from polars_outliers.command.evidence.cells import harmless
from polars_outliers.command.evidence.terminal import finding_lines
from polars_outliers.command.runner import Result, exit_code

_IN_JSON, _IN_JUNIT = 1000, 50
# A CI system would show a skipped test as a pass.
_JUNIT_TAGS = {Status.FAILED: "failure", Status.ERROR: "error", Status.NOT_EVALUATED: "error"}


def as_json(results: list[Result], as_of: datetime) -> bytes:
    checks = [
        {
            "name": result.check.name,
            "status": result.outcome.status.value,
            "message": result.outcome.message,
            "severity": result.check.severity,
            "judged": result.outcome.judged,
            "unjudged": result.outcome.unjudged,
            "flagged": len(result.is_new),
            "new": sum(result.is_new),
            "seconds": round(result.seconds, 3),
            "notes": result.notes,
            "findings": result.findings(_IN_JSON).to_dicts(),
        }
        for result in results
    ]
    run = {"as_of": as_of, "exit_code": exit_code(results), "checks": checks}
    return json.dumps(_plain(run), indent=2, default=str).encode() + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else str(value)  # JSON has no infinity
    return value.isoformat() if isinstance(value, date | time) else value


def as_junit(results: list[Result]) -> bytes:
    tags = [_JUNIT_TAGS.get(result.outcome.status) for result in results]
    totals = {
        "name": "polars-outliers",
        "tests": str(len(results)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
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
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "utf-8", xml_declaration=True) + b"\n"
