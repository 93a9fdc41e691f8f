"""A few of the source's rows for each finding that the report shows in full."""

from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_outliers.checks.outcome import Outcome
from polars_outliers.columns.names import by_name
from polars_outliers.columns.results import is_result
from polars_outliers.columns.roles import is_identifier
from polars_outliers.command.evidence.cells import shown_rows

_ROWS, _COLUMNS = 3, 6
_PLACE = "outlier_score of the finding at"  # a result's name, so that it is never shown


class Table(NamedTuple):
    columns: list[str]
    is_number: list[bool]
    rows: list[list[str | None]]  # None is a null, which must not look like an empty text


def read_samples(outcome: Outcome, places: list[int], needed: list[str | None]) -> pl.DataFrame:
    """For the findings at these places, in one pass that holds one batch at a time."""
    keys = list(map(by_name, outcome.identity))
    wanted = outcome.findings[places].select(*keys, pl.Series(_PLACE, places))
    rows = outcome.offending.join(wanted.lazy(), keys, nulls_equal=True, maintain_order="left")
    rows = rows.drop(cs.by_name(outcome.added, require_all=False))
    schema = rows.collect_schema()
    shown = {_PLACE, *needed, *_telling(schema, [], outcome.columns)}
    rows = rows.select(by_name(name) for name in schema if name in shown)
    is_early = pl.int_range(pl.len()).over(_PLACE) < _ROWS
    kept = pl.DataFrame(schema=rows.collect_schema())
    for batch in rows.collect_batches():
        kept = pl.concat([kept, batch.filter(is_early)]).filter(is_early)
    return kept


def rows_of(samples: pl.DataFrame, place: int) -> pl.DataFrame:
    return samples.filter(pl.col(_PLACE) == place)


def as_table(rows: pl.DataFrame, first: list[str | None], then: list[str]) -> Table:
    rows = rows.select(map(by_name, _telling(rows.schema, first, then)))
    nulls = zip(*(column.alias("").is_null() for column in rows), strict=True)
    return Table(
        rows.columns,
        [dtype.is_numeric() for dtype in rows.dtypes],
        [
            [None if is_null else cell for cell, is_null in zip(*row, strict=True)]
            for row in zip(shown_rows(rows), nulls, strict=True)
        ],
    )


def _telling(schema: pl.Schema, first: list[str | None], then: list[str]) -> list[str]:
    """The columns `first`, an identifier, a time and those of `then`, as far as there is room."""
    own = [name for name in schema if name in then or not is_result(name)]
    identifiers = [name for name in own if is_identifier(name)]
    times = [name for name in own if schema[name].is_temporal()]
    ranked = dict.fromkeys([*first, *identifiers[:1], *times[:1], *then, *own])
    chosen = [name for name in ranked if name in own][:_COLUMNS]
    return [name for name in own if name in chosen]
