"""Choose and check the columns of a collective call, without reading a row."""

from typing import NamedTuple

import polars as pl

from polars_outliers.bound import added_columns
from polars_outliers.columns.names import Schema, expand
from polars_outliers.columns.types import check_key_types, check_time_type, check_value_type
from polars_outliers.errors import ColumnError, LimitError, OptionError
from polars_outliers.limits import MAX_VALUE_COLUMNS
from polars_outliers.windows.clock import Clock
from polars_outliers.windows.collective.options import Collective


class Plan(NamedTuple):
    options: Collective
    named: list[str]
    values: list[str]  # sorted, so that their order cannot change a result
    value_types: list[pl.DataType]
    keys: list[str]
    time: str
    clock: Clock | None
    added: dict[str, pl.DataType]


def make_plan(schema: Schema, options: Collective) -> Plan:
    keys = expand(schema, options.group_by, "group_by")
    check_key_types(schema, keys)
    named = [name for name in expand(schema, options.value, "value") if name not in keys]
    values = sorted(named)
    if not values:
        raise ColumnError("value must name a column that is not in group_by, as in value='amount'.")
    if len(values) > MAX_VALUE_COLUMNS:
        raise LimitError(f"{len(values)} value columns are past the limit of {MAX_VALUE_COLUMNS}.")
    if not keys and options.time is None:
        raise OptionError("The whole table is one collection. Give group_by, or time and every.")
    if not keys and options.against == "peers":
        raise OptionError("against='peers' compares groups: give group_by.")
    clock = None
    if options.time is not None:
        expand(schema, options.time, "time")
        check_time_type(options.time, schema[options.time])
        clock = Clock(
            options.time,
            schema[options.time],
            options.every or "",
            options.time_zone,
            options.start,
            options.end,
        )
    for name in values:
        if name != options.time:
            check_value_type(name, schema[name])
    added = added_columns(options, clock and clock.dtype)
    types = [schema[name] for name in values]
    return Plan(options, named, values, types, keys, options.time or "", clock, added)
