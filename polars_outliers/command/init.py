"""`polars-outliers init`: write a checks file that needs no editing."""

import json
import os
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polars_outliers.columns.names import by_name
from polars_outliers.columns.roles import infer_role, words
from polars_outliers.columns.types import check_time_type
from polars_outliers.command import backtest
from polars_outliers.command.config import read_config
from polars_outliers.command.evidence import terminal
from polars_outliers.command.variables import with_variables
from polars_outliers.errors import (
    ColumnError,
    OptionError,
    OutliersError,
    SourceError,
    cause_of,
    redact,
)
from polars_outliers.sources.parts import Need, Needs
from polars_outliers.sources.reading import reading
from polars_outliers.sources.source import Source
from polars_outliers.sources.spelling import Spelling
from polars_outliers.windows.clock import Clock
from polars_outliers.windows.monitor.feed import take_census

_SAMPLE_ROWS, _NIGHTS = 100_000, 200
_EVENT = re.compile(
    r"(^|_)(ts|time|timestamp|date|datetime|day|created|event|order(ed)?|invoice)(_|$)"
)
_NO_EVENT = re.compile(r"birth|dob|updated|modified|expir|due|load|ingest|etl|signup|valid|deleted")
_FEWEST_DAYS = 7  # for a daily rhythm of checks; a shorter table is watched by the hour
_FILLED = 0.25  # of the windows. Weekdays or every second day are still daily.
_FULL = 0.8  # of all pairs of time and key
_HEAD = """\
# Run this each night:  polars-outliers check {name} -o evidence
# To hear of new and resolved findings, give any Apprise URL:
# notify = ["${{SLACK_URL}}"]

[defaults]
# time_zone = "Europe/London"  # where days start
# holidays = "GB"              # days that may have any volume
# delay = "2h"                 # how long after midnight the last rows arrive
"""
_MONITOR = """\
method = "monitor"  # every column against its own past; any finding fails
time = {time}
every = {every}
{group_by}  # judge each as a feed of its own
# exclude = [2026-12-25]  # neither judge nor learn from these days
"""
_DETECT = """\
method = "detect"  # it has no time column, so each row is judged against the others
features = {features}
max_share = 0.005  # clean tables have fewer flagged rows
"""


def run(names: tuple[str, ...], output: Path, options: dict[str, Any]) -> None:
    if os.path.lexists(output):
        raise OptionError(f"{output} exists already. Give another name with -o.")
    tables: dict[str, str] = {}
    for name in _as_globs(names):
        title = base = options.get("table") or _title(name)
        while title.casefold() in tables:
            title = f"{base} {len(tables) + 1}" if title == base else f"{title}+"
        with terminal.progress(f"Reading {name}"):
            tables[title.casefold()] = f"\n[[check]]\nname = {_toml(title)}\n" + _check(
                name, output.parent, options
            )
    head = _HEAD.format(name=re.sub(r"[^\w.-]", "_", output.name))
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("x", encoding="utf-8") as file:
            file.write(head + "".join(tables.values()))
    except OSError as error:
        raise SourceError(f"Cannot write {output}: {cause_of(error)}.") from error
    terminal.say(f"Wrote {output}. On past nights, it would have reported:")
    for check in read_config(output).checks:
        backtest.show(backtest.replay(check, None, _NIGHTS))


def _as_globs(names: tuple[str, ...]) -> list[str]:
    """Files whose names differ only in numbers are one source, as when a shell expands a glob."""
    alike: dict[tuple[str, str], list[str]] = {}
    for name in dict.fromkeys(names):
        folder, file = os.path.split(name) if os.path.isfile(name) else (name, "")
        alike.setdefault((folder, re.sub(r"\d[\d_-]*", "*", file)), []).append(name)
    return [os.path.join(*pattern) if len(own) > 1 else own[0] for pattern, own in alike.items()]


def _key_of_metrics(sample: pl.DataFrame, time: str, roles: dict[str, Any]) -> str | None:
    """In a table with a row for each time and key, each key has metrics of its own."""
    times = sample.select(by_name(time).n_unique()).item()
    for name in (
        name for name, role in roles.items() if role == "category" and times < len(sample)
    ):
        pairs, keys = (
            sample.select(by_name(time), by_name(name)).n_unique(),
            sample.select(by_name(name).n_unique()).item(),
        )
        if pairs == len(sample) >= _FULL * times * keys:
            return name
    return None


def _check(name: str, folder: Path, options: dict[str, Any]) -> str:
    if redact(name) != name and "${" not in name:
        raise OptionError(
            "This source has a secret in it, which a checks file should not hold. Put it in an "
            "environment variable, and give '${NAME}' in single quotes."
        )
    where = {"database" if {"table", "query"} & {*options} else "source": name}
    where |= {key: options[key] for key in ("table", "query", "where") if key in options}
    spelling = {
        field.name: options[field.name] for field in fields(Spelling) if field.name in options
    }
    source = Source(Path(), **with_variables(where, ""), spelling=Spelling(**spelling))
    if not re.search(r"://|\$\{|^~", name) and not os.path.isabs(name):  # paths start at the file
        where[next(iter(where))] = os.path.relpath(name, folder.resolve())
    keys = "".join(
        f"{key} = {_toml(value, key in where)}\n" for key, value in (where | spelling).items()
    )
    with reading(source):
        sample = source.read(Needs({})).rows.head(_SAMPLE_ROWS).collect()
        if sample.is_empty():
            raise ColumnError(f"{source} has no rows to set a check up from.")
        roles = {column.name: infer_role(column).role for column in sample}
        for time in [options["time"]] if "time" in options else _times(sample, roles):
            try:
                rows = source.read(Needs({time: Need.TIME})).rows
                every = options.get("every") or _window(rows, time)
                Clock(time, rows.collect_schema()[time], every)
            except OutliersError:
                if "time" in options or sample.schema[time] == pl.String or "every" in options:
                    raise
                continue
            key = _key_of_metrics(sample, time, roles)
            group_by = f"group_by = {_toml(key)}" if key else '# group_by = "country"'
            return keys + _MONITOR.format(time=_toml(time), every=_toml(every), group_by=group_by)
    if "quantity" not in roles.values():
        raise ColumnError(
            f"{source} has neither a time nor a quantity to check. Name the time with --time."
        )
    features = [name for name, role in roles.items() if role in ("quantity", "category")]
    return keys + _DETECT.format(features=f"[{', '.join(map(_toml, features))}]")


def _times(sample: pl.DataFrame, roles: dict[str, Any]) -> list[str]:
    """The likeliest to say when each row happened come first."""

    def rank(name: str) -> tuple[bool, ...]:
        dtype, is_sparse = (
            sample.schema[name],
            sample.select(by_name(name).is_null().mean()).item() > 0.01,
        )
        is_constant = sample.select(by_name(name).n_unique()).item() == 1
        return (
            bool(_NO_EVENT.search(words(name))),
            is_sparse,
            is_constant,
            not _EVENT.search(words(name)),
            dtype != pl.Datetime,
        )

    def is_time(name: str) -> bool:
        dtype = sample.schema[name]
        if dtype == pl.String:  # dates that the reader could not settle without being asked
            return (
                sample.select(
                    by_name(name)
                    .str.contains(r"^\s*\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}(\D|$)")
                    .mean()
                    .fill_null(0)
                ).item()
                > 0.9
            )
        return roles[name] == "time" and dtype != pl.Time

    return sorted(filter(is_time, sample.columns), key=rank)


def _window(rows: pl.LazyFrame, time: str) -> str:
    dtype = rows.collect_schema()[time]
    check_time_type(time, dtype)
    counts = take_census(rows, time, Clock(time, dtype, "1d"), []).rows
    if len(counts) < _FEWEST_DAYS:
        return "1h" if dtype != pl.Date and len(counts) > 1 else "1d"
    filled = np.mean(counts > 0)
    return "1d" if filled >= _FILLED else "1w" if filled >= 1 / 10 else "1mo"


def _title(name: str) -> str:
    parts = [
        part
        for part in re.split(r"[/\\]", name.partition("?")[0])
        if re.search(r"\w", part.partition(".")[0]) and not re.search(r"[*=]", part)
    ]
    return re.sub(r"[${}]", "", parts[-1].partition(".")[0]) if parts else "data"


def _toml(value: Any, has_variables: bool = False) -> str:
    """JSON's strings are TOML's, but for one control character."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return text if has_variables else re.sub(r"(\$\{[A-Za-z_]\w*\})", r"$\1", text)
