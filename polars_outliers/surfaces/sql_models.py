"""What the macros ask about a saved model."""

import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from polars_outliers.bound import added_columns, known_text
from polars_outliers.columns.names import as_list
from polars_outliers.models.model import Model, load
from polars_outliers.options import Method, require
from polars_outliers.surfaces.models import scoring_call
from polars_outliers.surfaces.sql_text import find_name
from polars_outliers.surfaces.sql_types import as_one_list


def describe_model(path: Any, suffix: Any, output: Any) -> str:
    """As JSON: the columns that a model reads, and the names of those that it adds."""
    method = scoring_call(load_model(path), suffix=suffix, output=output)[0]
    time = method.timing.get("time")
    facts = {"time": time, "rows": method.per_row}
    added = added_columns(method.with_defaults("suffix"), time)
    lists = {
        "keys": columns_of(method, ["group_by"]),
        "columns": columns_of(method, method.column_options),
        "labels": columns_of(method, set(method.column_options) - {"features"}),
    }
    return json.dumps(facts | lists | {name: name + method.suffix for name in added})


def known_text_of(paths: Any, names: Any) -> pa.Array:
    """A model's spellings for a column, so that DuckDB can compare the table's with them."""
    lists = []
    for path, name in zip(paths.to_pylist(), names.to_pylist(), strict=True):
        known = known_text(load_model(path).fitted)
        lists.append(as_one_list(known.get(find_name(name, known)), pl.String()))
    return pa.concat_arrays(lists)


def load_model(path: Any) -> Model:
    require("model", path, isinstance(path, str), "the path of a saved model")
    file = Path(path).expanduser().resolve()
    return (
        _load_version(file, file.stat().st_ino, file.stat().st_ctime_ns)
        if file.is_file()
        else load(path)
    )


@lru_cache(maxsize=1)  # binding one query asks many times
def _load_version(file: Path, *_: int) -> Model:
    return load(file)


def columns_of(method: Method, options: Iterable[str]) -> list[str]:
    return [str(name) for option in options for name in as_list(getattr(method, option, None))]
