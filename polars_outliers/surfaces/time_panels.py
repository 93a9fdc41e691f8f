"""What a chart of metrics over time shows, for whatever draws it."""

from typing import NamedTuple

import polars as pl

from polars_outliers.columns.names import by_name, expand
from polars_outliers.columns.results import BAND, WINDOW_START, is_result
from polars_outliers.errors import ColumnError
from polars_outliers.options import Columns

MOST_PANELS = 12
_MOST_POINTS = 1500  # of each sort: with findings, under Altair's limit of 5,000 rows
_VERDICT = {"flagged": "is_outlier", "reason": "outlier_reason", "score": "outlier_score"}
_NUMBERS = ("observed", "expected", "low", "high")


class Panel(NamedTuple):
    """One metric. `points` ascend in `time`, which is on the wall clock, or a whole number.

    They also have `observed`, `expected`, `low`, `high`, `flagged`, `reason` and `score`. A side
    that is not judged has an infinite edge.
    """

    title: str
    points: pl.DataFrame


def time_panels(
    result: pl.DataFrame,
    value: str | None = None,
    time: str | None = None,
    group_by: Columns | None = None,
    suffix: str = "",
) -> tuple[list[Panel], int]:
    """The panels with the highest findings first, and how many metrics there are in all."""
    if BAND.keys() <= {name.removesuffix(suffix) for name in result.columns}:
        points = _of_series(result, value, time, group_by, suffix)
    elif {WINDOW_START + suffix, "metric" + suffix} <= {*result.columns}:
        points = _of_monitor(result, value, suffix)
    else:
        raise ColumnError(
            "A chart over time takes the result of series, or of monitor with output='metrics'. "
            "If that had a suffix, give it here too."
        )
    points = points.drop_nulls("time")
    if points["time"].dtype == pl.Datetime:
        points = points.with_columns(pl.col("time").dt.replace_time_zone(None))
    ranked = (
        points.group_by("title", maintain_order=True)
        .agg(pl.col("score").filter("flagged").max())
        .sort("score", descending=True, nulls_last=True, maintain_order=True)
    )
    titles = ranked["title"].head(MOST_PANELS)
    return [Panel(one, _thinned(points.filter(title=one))) for one in titles], len(ranked)


def _of_series(
    result: pl.DataFrame, value: str | None, time: str | None, group_by: Columns | None, suffix: str
) -> pl.DataFrame:
    keys = expand(result.schema, group_by, "group_by")
    own = {n: t for n, t in result.schema.items() if not is_result(n) and n not in keys}
    time = time or _only("time", [n for n, t in own.items() if t in (pl.Date, pl.Datetime)])
    numbers = [n for n, t in own.items() if (t.is_numeric() or t == pl.Duration) and n != time]
    value = value or _only("value", numbers)
    expand(result.schema, value, "value")
    expand(result.schema, time, "time")
    if value not in numbers or not (
        own.get(time) in (pl.Date, pl.Datetime) or result.schema[time].is_integer()
    ):
        raise ColumnError(f"Give the value and time that series had, not {value!r} and {time!r}.")
    timed = result.filter(by_name(time).is_not_null())
    if timed.select(map(by_name, {*keys, time})).is_duplicated().any():
        raise ColumnError(f"Several rows share a {time}. Give the group_by that series had.")
    observed = by_name(value)
    if own[value] == pl.Duration:
        observed = observed.dt.total_seconds(fractional=True)
    return result.select(
        title=_title(pl.lit(value), keys),
        time=by_name(time),
        observed=observed.cast(pl.Float64),
        **{name: by_name(f"outlier_{name}{suffix}") for name in _NUMBERS[1:]},
        **{name: by_name(full + suffix) for name, full in _VERDICT.items()},
    )


def metric_titles(result: pl.DataFrame, suffix: str = "") -> pl.Series:
    """For each of `monitor`'s measurements, the title of the panel that it is in."""
    keys = result.columns[: result.columns.index(WINDOW_START + suffix)]
    kind, column, metric, segment = (
        by_name(name + suffix) for name in ("kind", "column", "metric", "segment")
    )
    # Nulls are measured in the whole window. Their segment only says where they lie.
    where = pl.when(kind != "nulls").then(" where " + segment)
    name = pl.concat_str(column + ": ", metric, where, ignore_nulls=True)
    return result.select(_title(name, keys)).to_series()


def _of_monitor(result: pl.DataFrame, value: str | None, suffix: str) -> pl.DataFrame:
    if value is not None:
        watched = dict.fromkeys(result["column" + suffix].drop_nulls(), pl.Null())
        result = result.filter(by_name("column" + suffix) == expand(watched, value, "value")[0])
    return result.select(
        title=metric_titles(result, suffix),
        time=by_name(WINDOW_START + suffix),
        **{name: by_name(name + suffix) for name in _NUMBERS},
        **{name: by_name(full + suffix) for name, full in _VERDICT.items()},
    )


def _only(option: str, candidates: list[str]) -> str:
    if len(candidates) != 1:
        raise ColumnError(f"Give the {option} that series had: the table does not show which.")
    return candidates[0]


def _title(metric: pl.Expr, keys: list[str]) -> pl.Expr:
    named = (pl.lit(f"{key}=") + by_name(key).cast(pl.String).fill_null("null") for key in keys)
    return pl.concat_str(metric, *named, separator=", ")


def _thinned(points: pl.DataFrame) -> pl.DataFrame:
    """Of a long series: the highest findings, and the least and greatest point of each stretch."""
    points = points.drop("title").sort("time", maintain_order=True)
    if len(points) <= 2 * _MOST_POINTS:
        return points
    stretch = pl.int_range(pl.len()) * _MOST_POINTS // pl.len()
    place, observed = pl.int_range(pl.len()), pl.col("observed")
    is_extreme = (place == observed.arg_min()) | (place == observed.arg_max())
    rank = pl.when("flagged").then("score").rank("ordinal", descending=True)
    return points.filter(is_extreme.over(stretch) | (rank <= _MOST_POINTS))
