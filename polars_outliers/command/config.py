"""The checks file. All of it is validated before any check runs."""

import glob
import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from polars_outliers.checks.rule import TOLERANCES, Rule, make_rule, require_tolerances
from polars_outliers.checks.schedule import ALL_EARLIER, Schedule
from polars_outliers.columns.names import as_list
from polars_outliers.command.needs import needs_of
from polars_outliers.errors import OptionError, OutliersError, SourceError, suggest
from polars_outliers.methods import find_method
from polars_outliers.options import require, require_choice
from polars_outliers.sources.files import as_pattern
from polars_outliers.sources.source import Source, files_in
from polars_outliers.sources.spelling import Spelling

Severity = Literal["error", "warn"]
_SOURCE = ("source", "database", "query", "table")
_SPELLING = tuple(field.name for field in fields(Spelling))
_SCHEDULE = tuple(field.name for field in fields(Schedule))
_OWN = ("name", "method", "model", "features", "severity", "id")


@dataclass(frozen=True)
class Check:
    name: str
    source: Source
    severity: Severity
    id: list[str]
    method: str | None
    model: Path | None
    features: Any
    options: dict[str, Any]  # the method's, and the tolerances
    timing: dict[str, Any]

    @cached_property
    def rule(self) -> Rule:
        """A model is loaded here, so that a missing one breaks its own check only."""
        rule = make_rule(self.model or self.method or "", self.features, **self.options)
        if self.model and self.method not in (None, rule.method.name):
            raise OptionError(f"method is {self.method!r}, but the model is a {rule}.")
        return rule

    @cached_property
    def schedule(self) -> Schedule | None:
        method = self.rule.method
        own, timing = method.timing, dict(self.timing)
        if own:
            if self.model and own["time"]:
                for key in ("time", "every"):
                    given = timing.setdefault(key, own[key])
                    require(key, given, given == own[key], repr(own[key]))
                timing.setdefault("time_zone", own["time_zone"])
            if not own["time"] and set(timing) <= {"volume"}:
                return None
            timing.setdefault("volume", own.get("volume", True))
        elif timing and not self.model:
            timing.setdefault("baseline", ALL_EARLIER)
        if not timing:
            return None
        if "time" not in timing or (own and not own["time"]):
            key = next(iter(self.timing))
            raise OptionError(f"{key} needs a time column: give time and every.")
        if "baseline" in timing and self.model:
            raise OptionError("baseline and model both say what is normal. Give only one.")
        if "baseline" in timing or method.is_causal:
            timing.setdefault("recent", timing.get("every", Schedule.every))
        lists = {key: tuple(as_list(timing.get(key))) for key in ("exclude", "accept")}
        return Schedule(**timing | lists)


class Config(NamedTuple):
    checks: list[Check]
    history: Path

    @property
    def inputs(self) -> list[str]:
        """Globs that cover every file that the checks may read."""
        models = [glob.escape(str(check.model)) for check in self.checks if check.model]
        return models + [pattern for check in self.checks for pattern in check.source.patterns]


def possible_inputs(path: Path) -> list[str]:
    """For a file that is not valid: globs for whatever in it looks like an input."""
    patterns = []
    with suppress(OSError):
        text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
        names = re.findall(r"""source["']?\s*=\s*["']*([^"'\n]+)""", text)
        for name in names + files_in(text.replace('"', " ")) + files_in(text):
            with suppress(OutliersError, OSError, RuntimeError, ValueError):
                patterns.append(as_pattern(path.parent, name))
    return patterns


def read_config(path: Path) -> Config:
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{path} is not valid TOML in UTF-8: {error}") from error
    _refuse_unknown_keys(content, ["check", "history"], str(path))
    tables, history = content.get("check"), content.get("history", f"{path.stem}.history.sqlite")
    if not (tables and isinstance(tables, list) and all(isinstance(one, dict) for one in tables)):
        raise OptionError(f"{path} has no checks. Start each with a line that reads [[check]].")
    checks: dict[str, Check] = {}
    problems = []
    for number, table in enumerate(tables, 1):
        try:
            check = _read_check(table, path.parent)
            if check.name.casefold() in checks:
                raise OptionError("Another check has this name.")
            checks[check.name.casefold()] = check
        except OutliersError as error:
            problems.append(f"{path}, check {table.get('name', number)!r}: {error}")
    if problems:
        raise OptionError("\n".join(problems))
    return Config(list(checks.values()), _path("history", history, path.parent))


def _read_check(table: dict[str, Any], folder: Path) -> Check:
    method, model = table.get("method"), table.get("model")
    own_options = [field.name for field in fields(find_method(method))] if method else []
    own_options = [name for name in own_options if name not in ("features", "suffix", "output")]
    own_options = [] if model else own_options
    known = [*_OWN, *_SOURCE, *TOLERANCES, *own_options, *_SCHEDULE, *_SPELLING]
    _refuse_unknown_keys(table, list(dict.fromkeys(known)), "It")
    name, severity, identity = table.get("name"), table.get("severity", "error"), table.get("id")
    require("name", name, isinstance(name, str) and bool(name.strip()), "text")
    require("id", identity, all(isinstance(one, str) for one in as_list(identity)), "column names")
    require_choice("severity", severity, Severity)
    if not (method or model):
        raise OptionError("Give a method, such as 'knmod', or the path of a model.")

    def part(keys: Any) -> dict[str, Any]:
        return {key: table[key] for key in keys if key in table}

    if model:
        require_tolerances(**part(TOLERANCES))
    check = Check(
        str(name),
        Source(folder, **part(_SOURCE), spelling=Spelling(**part(_SPELLING))),
        severity,
        list(dict.fromkeys(map(str, as_list(identity)))),
        method,
        _path("model", model, folder) if model else None,
        table.get("features"),
        part([*TOLERANCES, *own_options]),
        part(_SCHEDULE),
    )
    if not model:
        needs_of(check.rule.method, None)
        _ = check.schedule
    return check


def _path(key: str, text: Any, folder: Path) -> Path:
    require(key, text, isinstance(text, str) and "\0" not in text, "a file's path")
    return folder / os.path.expanduser(text)


def _refuse_unknown_keys(table: dict[str, Any], known: list[str], owner: str) -> None:
    for key in table:
        if key not in known:
            raise OptionError(f"{owner} has an unknown key {key!r}. {suggest(key, known, 'keys')}")
