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
from polars_outliers.command.variables import with_variables
from polars_outliers.errors import OptionError, OutliersError, SourceError, hide, suggest
from polars_outliers.methods import METHODS, find_method
from polars_outliers.options import require, require_choice
from polars_outliers.sources.files import as_pattern
from polars_outliers.sources.parts import Need
from polars_outliers.sources.source import Source, Table, files_in
from polars_outliers.sources.spelling import Spelling

Severity = Literal["error", "warn"]
_SOURCE = ("source", "database", "query", "table", "where", "storage_options")
_SPELLING = tuple(field.name for field in fields(Spelling))
_SCHEDULE = tuple(field.name for field in fields(Schedule))
_OWN = ("name", "method", "model", "features", "severity", "id")
# A check with one of the first keys takes none of the second from the defaults.
_ALTERNATIVES = (
    (("source",), ("database", "query", "table")),
    (("database", "query", "table"), ("source", "query", "table")),
    (("max_share", "max_count"), ("max_share", "max_count")),
    (("method", "model"), ("method", "model")),
    (("features", "value"), ("features", "value")),
)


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
        lists: dict[str, Any] = {
            key: tuple(as_list(timing.get(key))) for key in ("exclude", "accept")
        }
        return Schedule(**timing | lists)

    def read(self) -> Table:
        needs = needs_of(self.rule.method, self.rule.fitted)
        roles = dict.fromkeys(self.id, Need.KEY) | dict(needs.roles)
        roles |= {self.schedule.time: Need.TIME} if self.schedule else {}
        return self.source.read(needs._replace(roles=roles))


class Config(NamedTuple):
    checks: list[Check]
    history: Path

    def chosen(self, only: tuple[str, ...]) -> list[Check]:
        names = [check.name for check in self.checks]
        for name in only:
            if name not in names:
                raise OptionError(f"There is no check {name!r}. {suggest(name, names, 'checks')}")
        return [check for check in self.checks if check.name in (only or names)]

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


def _content(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{path} is not valid TOML in UTF-8: {error}") from error


def read_receivers(path: Path) -> list[str]:
    """On their own, so that they hear of a fault in the rest of the file."""
    urls = as_list(_content(path).get("notify"))
    if not all(isinstance(url, str) for url in urls):
        raise OptionError("notify must be a list of Apprise URLs.")
    urls = list(dict.fromkeys(with_variables(urls, "notify")))
    for number, url in enumerate(urls, 1):
        hide(url)
        if "://" not in url:
            raise OptionError(f"Receiver {number} of notify is not a URL, such as slack://...")
    return urls


def history_path(path: Path) -> Path:
    name = with_variables(_content(path).get("history", f"{path.stem}.history.sqlite"), "history")
    return _path("history", name, path.parent)


def read_config(path: Path) -> Config:
    content = _content(path)
    _refuse_unknown_keys(content, ["check", "defaults", "history", "notify"], str(path))
    tables, defaults = content.get("check"), content.get("defaults", {})
    require("defaults", defaults, isinstance(defaults, dict), "a table that starts with [defaults]")
    every_key = dict.fromkeys(
        key for method in METHODS for key in _keys(method, None) if key != "name"
    )
    _refuse_unknown_keys(defaults, list(every_key), "[defaults]")
    if not (tables and isinstance(tables, list) and all(isinstance(one, dict) for one in tables)):
        raise OptionError(f"{path} has no checks. Start each with a line that reads [[check]].")
    checks: dict[str, Check] = {}
    problems = []
    for number, table in enumerate(tables, 1):
        try:
            check = _read_check(with_variables(_with_defaults(table, defaults), ""), path.parent)
            if check.name.casefold() in checks:
                raise OptionError("Another check has this name.")
            checks[check.name.casefold()] = check
        except OutliersError as error:
            problems.append(f"{path}, check {table.get('name', number)!r}: {error}")
    if problems:
        raise OptionError("\n".join(problems))
    return Config(list(checks.values()), history_path(path))


def _options(method: Any, model: Any) -> list[str]:
    own = [field.name for field in fields(find_method(method))] if method else []
    return [name for name in own if name not in ("features", "suffix", "output") and not model]


def _keys(method: Any, model: Any) -> list[str]:
    return list(
        dict.fromkeys(
            [*_OWN, *_SOURCE, *TOLERANCES, *_options(method, model), *_SCHEDULE, *_SPELLING]
        )
    )


def _with_defaults(table: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """A check takes the defaults that it has a use for."""
    unused = {key for keys in _ALTERNATIVES if {*keys[0]} & {*table} for key in keys[1]}
    merged = {key: value for key, value in defaults.items() if key not in unused} | table
    method, model = merged.get("method"), merged.get("model")
    usable = set(_keys(method, model)) - ({"baseline"} if model else set())
    usable -= set() if "time" in merged else set(_SCHEDULE)
    usable -= set(TOLERANCES) if method and find_method(method).is_causal else set()
    return {key: value for key, value in merged.items() if key in usable or key in table}


def _read_check(table: dict[str, Any], folder: Path) -> Check:
    method, model = table.get("method"), table.get("model")
    own_options = _options(method, model)
    if "notify" in table:
        raise OptionError("notify is for the whole file: move it above the first [table].")
    _refuse_unknown_keys(table, _keys(method, model), "It")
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
