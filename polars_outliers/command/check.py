"""`polars-outliers check`: run a file's checks and write the evidence."""

import glob
from datetime import datetime
from pathlib import Path

from polars_outliers.command import outputs
from polars_outliers.command.config import possible_inputs, read_config
from polars_outliers.command.evidence import files, terminal
from polars_outliers.command.evidence.files import Evidence
from polars_outliers.command.history import open_history
from polars_outliers.command.runner import Report, publish, run_check
from polars_outliers.errors import OptionError, cause_of, redact, suggest
from polars_outliers.windows.options import parse_moment


def run(
    file: Path, as_of: str | None, only: tuple[str, ...], evidence: Evidence, remember: bool
) -> int:
    inputs, chosen = None, None
    try:
        report = Report([], _moment(as_of))
        config = read_config(file)
        inputs = [glob.escape(str(file)), *config.inputs]
        names = dict.fromkeys(check.name for check in config.checks)
        for name in only:
            if name not in names:
                raise OptionError(f"There is no check {name!r}. {suggest(name, names, 'checks')}")
        chosen = dict.fromkeys(only or names)
        # Before any work, since a run that is killed gets no other chance.
        files.withdraw(evidence, file, chosen, inputs, "The run has not finished.")

        outputs.refuse_overwrites([*evidence.targets(names), config.history], inputs)
        with open_history(config.history if remember else None) as history:
            for check in config.checks:
                if check.name in chosen:
                    with terminal.progress(f"Checking {check.name}"):
                        report.results.append(run_check(check, report.as_of, history))
            publish(report, history, lambda report: files.write(evidence, file, report))
    except BaseException as error:
        cause = "The run was stopped." if isinstance(error, KeyboardInterrupt) else cause_of(error)
        files.withdraw(evidence, file, chosen, inputs or possible_inputs(file), cause)
        raise
    for message in report.errors:
        terminal.say(f"Error: {message}", stderr=True)
    return report.exit_code


def cannot_start(file: Path, evidence: Evidence, cause: str) -> None:
    files.withdraw(evidence, file, None, possible_inputs(file), redact(cause))


def _moment(as_of: str | None) -> datetime:
    moment = parse_moment("--as-of", as_of) if as_of else datetime.now().astimezone()
    if not 1000 <= moment.year <= 9000:  # as for a time column
        raise OptionError(f"--as-of must be in the years 1000 to 9000, but it is {as_of}.")
    return moment
