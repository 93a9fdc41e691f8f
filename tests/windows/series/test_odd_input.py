"""Gaps, odd types and mistakes, through every surface."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.daily import daily, flagged, on
from tests.support.surfaces import refused

TABLE = daily(factors={90: 3})
DAY, VALUE, PLACE = pl.col("day"), pl.col("value"), pl.int_range(pl.len())


@pytest.fixture
def series(surface):
    return lambda frame, **options: surface("series", frame, "value", **{"time": "day"} | options)


def test_missing_values_and_times_are_not_judged_and_infinity_always_is(series):
    values = TABLE["value"].clone().scatter([2, 30, 31, 32], [np.inf, None, np.nan, -np.inf])
    result = series(TABLE.with_columns(values, day=pl.when(PLACE != 40).then(DAY)))
    assert flagged(result) == [2, 32, 90]
    assert result["outlier_reason"].gather([2, 30, 31, 40]).to_list() == [
        "value inf, expected a finite number",
        *["not judged: the value is missing"] * 2,
        "not judged: the time is missing",
    ]
    assert result["outlier_expected"][33] == pytest.approx(1000, rel=0.05)


@pytest.mark.parametrize(
    "table",
    [
        TABLE.clear(),
        TABLE.head(1),
        TABLE.with_columns(value=None),
        TABLE.with_columns(day=pl.lit(None, pl.Date)),
    ],
    ids=["empty", "one row", "no values", "no times"],
)
@pytest.mark.parametrize("options", [{}, {"group_by": "key", "holidays": "GB", "accept": on(9)}])
def test_nothing_to_judge(series, table, options):
    result = series(table.with_columns(key=pl.repeat("a", pl.len())), **options)
    assert result.shape == (len(table), 9)
    assert result.dtypes[3:] == [pl.Float64, pl.Boolean, pl.String, *[pl.Float64] * 3]
    assert (result["outlier_score"].count(), result["is_outlier"].null_count()) == (0, 0)


TIMES = {
    "nanoseconds": DAY.cast(pl.Datetime("ns")),
    "zoned": DAY.cast(pl.Datetime("ms")).dt.replace_time_zone("America/New_York"),
    "late by up to three hours": DAY.cast(pl.Datetime) + pl.duration(minutes=PLACE**2 * 7 % 180),
    "steps": PLACE.cast(pl.UInt8),
    "epoch seconds": DAY.dt.epoch("s"),
    "before 1970": DAY.dt.offset_by("-200y"),
    "months": pl.date(2010 + PLACE // 12, PLACE % 12 + 1, 1),
    "month ends": pl.date(2010 + PLACE // 12, PLACE % 12 + 1, 1).dt.month_end(),
    "years": pl.date(1900 + PLACE, 1, 1),
    "milliseconds": pl.datetime(2025, 1, 1) + pl.duration(milliseconds=PLACE),
}


@pytest.mark.parametrize("name", TIMES)
def test_kinds_of_time(series, name):
    assert flagged(series(TABLE.with_columns(day=TIMES[name]))) == [90]


@pytest.mark.parametrize("dtype", [pl.Float32, pl.UInt16, pl.Decimal(12, 2)], ids=str)
def test_kinds_of_value(series, dtype):
    result = series(TABLE.cast({"value": dtype}))
    assert (flagged(result), result["value"].dtype) == ([90], dtype)


def test_a_duration_is_judged_in_seconds(con):
    table = TABLE.with_columns(value=pl.duration(milliseconds=VALUE.cast(pl.Int64)))
    result = po.series(table, "value", time="day").drop("value")
    assert flagged(result) == [90]
    assert result["outlier_expected"][90] == pytest.approx(1, rel=0.05)
    assert " s, expected about " in result["outlier_reason"][90]
    call = "SELECT * EXCLUDE value FROM outliers_series('waits', 'value', time := 'day')"
    assert_frame_equal(con.register("waits", table).sql(call).pl(), result)


def test_values_that_take_both_signs_may_be_zero(series):
    table = TABLE.with_columns(value=pl.when(PLACE == 50).then(0).otherwise(VALUE - 1000))
    assert flagged(series(table)) == [90]


def test_a_constant_that_changes_at_all_is_flagged_with_digits_that_show_it(series):
    result = series(TABLE.with_columns(value=pl.when(PLACE == 90).then(0.2501).otherwise(0.25)))
    assert flagged(result) == [90]
    assert result["outlier_reason"][90].startswith("value 0.2501, expected about 0.25 and")


@pytest.mark.parametrize(
    "kept",
    [DAY.dt.weekday() <= 5, DAY.dt.weekday().is_in([1, 3, 5]), PLACE**2 % 11 != 3],
    ids=["workdays", "three days a week", "some days lost"],
)
def test_gaps_keep_the_weekday(series, kept):
    table = daily(300, {range(4, 300, 7): 3, 284: 1 / 3}).filter(kept)
    late = series(table).filter("is_outlier", on(100) < DAY)
    assert late["day"].to_list() == [on(284)]


def test_months_have_a_yearly_rhythm(series):
    table = daily(120, {range(11, 108, 12): 2}).with_columns(day=TIMES["months"])
    assert [month for month in flagged(series(table)) if month > 60] == [119]


def test_every_states_a_spacing_that_the_first_points_hide():
    table = daily(300, {range(4, 300, 7): 3}).filter((PLACE % 7 == 0) | (PLACE > 42))
    result = po.series(table, "value", time="day", every="1d")
    assert result.filter("is_outlier", on(100) < DAY).is_empty()


def test_a_stray_first_time_costs_no_walk_through_the_gap():
    times = [datetime(1970, 1, 1)] + [datetime(2025, 1, 1) + timedelta(0, s) for s in range(119)]
    table = daily(factors={8: 0, 9: 3, 90: 3}).with_columns(day=pl.Series(times))
    assert flagged(po.series(table, "value", time="day"))[-1] == 90


def test_names_that_look_like_patterns(surface):
    table = TABLE.select(DAY.alias("^d.*$"), VALUE.alias("a b"), rows=pl.lit("x"))
    result = surface("series", table, "a b", time="^d.*$", group_by="rows", suffix="_s")
    assert result["is_outlier_s"].arg_true().to_list() == [90]


def test_mistakes_are_named(series):
    for table, options, message in [
        (pl.concat([TABLE, TABLE[5]]), {}, "two rows with day 2025-01-11"),
        (TABLE.cast({"value": pl.String}), {}, "one numeric column"),
        (TABLE.cast({"day": pl.String}), {}, "must be a Date or Datetime"),
        (TABLE.with_columns(day=PLACE), {"holidays": "GB"}, "holidays needs a Date"),
        (TABLE, {"time": None}, "needs time"),
        (TABLE, {"contamination": 0.1}, "takes no contamination"),
        (TABLE, {"direction": "left"}, "direction must be one of"),
        (TABLE, {"exclude": "Tuesday"}, "exclude takes a date"),
        (TABLE, {"exclude": [[date(2025, 2, 1), on(0)]]}, "in order"),
        (TABLE, {"holidays": "XX"}, "country code"),
        (TABLE, {"every": "1h"}, "whole days"),
    ]:
        with refused(message):
            series(table, **options)
