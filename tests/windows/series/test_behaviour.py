"""What `series` flags, through every surface."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.daily import daily, flagged, on
from tests.support.running import invoke

SPIKE_AND_DIP = daily(factors={60: 2, 80: 0.5, 100: 0})


@pytest.fixture
def series(surface):
    return lambda frame, **options: surface("series", frame, "value", **{"time": "day"} | options)


def test_a_spike_a_dip_and_a_zero_are_flagged_with_the_band_in_the_reason(series):
    result = series(SPIKE_AND_DIP)
    assert_frame_equal(result, po.series(SPIKE_AND_DIP, "value", time="day"))
    assert flagged(result) == [60, 80, 100]
    for row, word, edge in ((60, "most", "outlier_high"), (100, "least", "outlier_low")):
        point = result.row(row, named=True)
        said = point["outlier_reason"].replace(",", "").split()
        assert said[::2] == ["value", "expected", said[4], "at", said[8]]
        assert said[7] == word
        numbers = [point[name] for name in ("value", "outlier_expected", edge)]
        assert [float(said[at]) for at in (1, 4, 8)] == pytest.approx(numbers, rel=0.01)
    assert result["outlier_reason"][5] == "not judged: too few earlier points"
    assert result["outlier_score"].null_count() == 6


def test_what_was_flagged_does_not_teach(series):
    result = series(daily(factors={range(60, 65): 3}))
    assert flagged(result) == [*range(60, 65)]
    assert result["outlier_expected"][65] == pytest.approx(1000, rel=0.04)


def test_a_change_that_lasts_a_week_is_the_new_normal_but_zeros_never_are(series):
    assert flagged(series(daily(factors={range(60, 120): 2}))) == [*range(60, 67)]
    assert flagged(series(daily(factors={range(60, 120): 0}))) == [*range(60, 120)]


def test_direction(series):
    up, down = (series(SPIKE_AND_DIP, direction=side) for side in ("up", "down"))
    assert (flagged(up), flagged(down)) == ([60], [80, 100])
    assert (up["outlier_low"][-1], down["outlier_high"][-1]) == (-np.inf, np.inf)


def test_min_change_excuses_a_small_change_but_not_a_zero(series):
    table = daily(factors={60: 1.3, 80: 2, 100: 0}, noise=0.002)
    assert flagged(series(table)) == [60, 80, 100]
    assert flagged(series(table, min_change=0.5)) == [80, 100]


def test_threshold(series):
    table = daily(factors={60: 1.3, 80: 5})
    assert (flagged(series(table)), flagged(series(table, threshold=4))) == ([60, 80], [80])


def test_excluded_days_are_neither_judged_nor_learned_from(series):
    table = daily(factors={range(50, 70): 3, 80: 0, 90: 3})
    result = series(table, exclude=[[on(50), on(69)], [on(80), on(80)]])
    assert flagged(result) == [90]
    assert result["outlier_reason"].gather([50, 69, 80]).to_list() == ["not judged: excluded"] * 3


def test_holidays(series):
    good_friday = (date(2025, 4, 18) - on(0)).days
    table = daily(factors={good_friday: 0.1, good_friday - 7: 0.1})
    result = series(table, holidays="GB")
    assert flagged(result) == [good_friday - 7]
    assert result["outlier_reason"][good_friday] == "not judged: a holiday"


@pytest.mark.parametrize("factor", [3, 0])
def test_accept(series, factor):
    table = daily(factors={range(60, 120): factor})
    assert flagged(series(table, accept=on(62))) == [60, 61]


def test_groups_are_judged_alone_in_any_order_of_rows(series):
    shops = {"a": SPIKE_AND_DIP, "b": daily(50, {30: 4}, seed=1), None: daily(3)}
    parts = [one.with_columns(shop=pl.lit(shop, pl.String)) for shop, one in shops.items()]
    expected = pl.concat(po.series(part, "value", time="day") for part in parts)
    expected = expected.sample(fraction=1, shuffle=True, seed=0)
    rows = expected.select("day", "value", "shop")
    assert_frame_equal(series(rows, group_by="shop"), expected)
    over = pl.col("value").outliers.series(time="day").over("shop")
    assert_frame_equal(rows.lazy().with_columns(over).unnest("outliers").collect(), expected)


def test_a_later_filter_changes_no_verdict():
    result = po.series(SPIKE_AND_DIP.lazy(), "value", time="day").filter(pl.col("day") == on(60))
    assert result.select("is_outlier").collect().item()


def test_scan(in_empty_folder):
    SPIKE_AND_DIP.write_csv("daily.csv")
    flags = f"-m series -f value --time day --direction down --exclude {on(80)} -o out.parquet"
    ran = invoke("scan", "daily.csv", *flags.split())
    expected = po.series(SPIKE_AND_DIP, "value", time="day", direction="down", exclude=on(80))
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)
    assert "1 of 113 rows flagged." in ran.output
    assert expected["outlier_reason"][100] in ran.output


RHYTHMS = {
    "weekday": (timedelta(1), pl.col("day").dt.weekday() == 6, 3),
    "month end": (timedelta(1), pl.col("day").dt.month_end() == pl.col("day"), 3),
    "the 15th": (timedelta(1), pl.col("day").dt.day() == 15, 3),
    "every 10th": (timedelta(1), pl.int_range(pl.len()) % 10 == 0, 3),
    "hour": (timedelta(hours=1), pl.col("day").dt.hour().is_between(9, 16), 3),
}


@pytest.mark.parametrize("name", RHYTHMS)
def test_a_rhythm_is_learned_and_then_a_missing_or_misplaced_peak_is_flagged(series, name):
    step, is_peak, factor = RHYTHMS[name]
    times = [datetime(2025, 1, 6) + step * place for place in range(400)]
    table = daily(400).with_columns(day=pl.Series(times))
    peaks = table.select(is_peak).to_series().to_numpy().copy()
    missing, misplaced = np.flatnonzero(peaks)[-1], np.flatnonzero(~peaks)[-50]
    peaks[missing], peaks[misplaced] = False, True
    result = series(table.with_columns(pl.col("value") * np.where(peaks, factor, 1)))
    assert [day for day in flagged(result) if day > 130] == sorted([missing, misplaced])


def test_a_day_that_is_always_zero_passes_and_another_does_not(series):
    result = series(daily(factors={range(6, 120, 7): 0, 100: 0}))
    assert (flagged(result), result["outlier_expected"][118]) == ([100], 0)


def test_a_burst_in_a_count_that_was_nearly_always_zero(series):
    errors = daily(60).with_columns(value=pl.Series([0] * 60).scatter([20, 40, 41], [2, 500, 400]))
    result = series(errors)
    assert flagged(result) == [40, 41]
    assert result["outlier_reason"][40] == "value 500, expected about 0 and at most 20"
    assert flagged(series(errors, accept=on(41))) == [40]


def test_hours_follow_the_wall_clock_across_a_clock_change(series):
    zone, start = "Europe/Berlin", datetime(2025, 3, 1)
    times = pl.datetime_range(start, start + timedelta(40), "1h", time_zone=zone, eager=True)
    peaks = np.where(times.dt.hour() == 9, 3, 1)
    table = daily(len(times), {900: 3}).with_columns(
        pl.col("value") * peaks, day=times.dt.convert_time_zone("UTC")
    )
    assert [hour for hour in flagged(series(table, time_zone=zone)) if hour > 200] == [900]
