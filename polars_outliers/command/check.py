"""`polars-outliers check`: run a file's checks and write the evidence."""

import glob
from datetime import datetime
from functools import partial
from pathlib import Path

from polars_outliers.command import notify, outputs
from polars_outliers.command.config import possible_inputs, read_config, read_receivers
from polars_outliers.command.evidence import files, terminal
from polars_outliers.command.evidence.files import Evidence
from polars_outliers.command.history.store import open_history
from polars_outliers.command.messages import COULD_NOT_RUN, plain
from polars_outliers.command.result import Report
from polars_outliers.command.runner import CheckRun, publish
from polars_outliers.errors import OptionError, cause_of, redact
from polars_outliers.windows.options import parse_moment


def run(
    file: Path,
    as_of: str | None,
    only: tuple[str, ...],
    evidence: Evidence,
    remember: bool,
    notifies: bool,
) -> int:
    inputs, chosen, urls = None, None, []
    try:
        report = Report([], moment_of(as_of), file=file)
        urls = read_receivers(file) if notifies else []
        config = read_config(file)
        inputs = [glob.escape(str(file)), *config.inputs]
        names, checks = [check.name for check in config.checks], config.chosen(only)
        chosen = [check.name for check in checks]
        # Before any work, since a run that is killed gets no other chance.
        files.withdraw(evidence, file, chosen, inputs, "The run has not finished.")

        outputs.refuse_overwrites([*evidence.targets(names), config.history], inputs)
        with open_history(config.history if remember else None) as history:
            runs = [CheckRun(check, history) for check in checks]
            for one in runs:
                with terminal.progress(f"Checking {one.result.check.name}"):
                    one.judge(report.as_of)
                report.results.append(one.result)
            publish(runs, report, history, partial(files.write, evidence, file), bool(urls))
            report.undelivered = notify.deliver(history, urls, report)
        if report.undelivered:
            files.amend(evidence, report)
    except BaseException as error:
        cause = "The run was stopped." if isinstance(error, KeyboardInterrupt) else cause_of(error)
        files.withdraw(evidence, file, chosen, inputs or possible_inputs(file), cause)
        for url in urls if isinstance(error, Exception) else ():
            notify.send(url, f"Data checks: {COULD_NOT_RUN}", plain(cause))
        raise
    for message in report.errors + report.undelivered:
        terminal.say(f"Error: {message}", stderr=True)
    return report.exit_code


def cannot_start(file: Path, evidence: Evidence, cause: str) -> None:
    files.withdraw(evidence, file, None, possible_inputs(file), redact(cause))


def moment_of(as_of: str | None) -> datetime:
    moment = parse_moment("--as-of", as_of) if as_of else datetime.now().astimezone()
    if not 1000 <= moment.year <= 9000:  # as for a time column
        raise OptionError(f"--as-of must be in the years 1000 to 9000, but it is {as_of}.")
    return moment
