"""What holds for any series."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.daily import daily, flagged, on
from tests.support.lanes import varied_lanes
from trials.metrics import HURRICANE, bike_days, f1, metric, rolling_z_score

OPTIONS = [
    {},
    {"threshold": 0.6},
    {"threshold": 2.5, "direction": "down"},
    {"min_change": 0.4, "direction": "up"},
    {"min_change": 0.2, "holidays": "US", "exclude": [(on(40), on(50))], "accept": on(105)},
]


def varied(seed):
    lanes = varied_lanes(seed, 200)
    table = pl.DataFrame({"key": lanes.groups.ids, "value": lanes.values})
    days = pl.Series([on(0) + timedelta(step) for step in lanes.times.steps.tolist()])
    return table.with_columns(day=days).unique(["key", "day"], keep="first", maintain_order=True)


def judged(table, **options):
    return po.series(table, "value", time="day", group_by="key", **options)


@pytest.mark.parametrize("seed", range(len(OPTIONS)))
def test_appending_data_never_changes_an_earlier_verdict(seed):
    table = varied(seed)
    whole = judged(table, **OPTIONS[seed])
    for last in np.random.default_rng(seed).integers(0, 200, 8).tolist():
        earlier = pl.col("day") <= on(last)
        assert_frame_equal(judged(table.filter(earlier), **OPTIONS[seed]), whole.filter(earlier))


@pytest.mark.parametrize("seed", range(len(OPTIONS)))
def test_a_point_is_flagged_exactly_if_it_is_outside_its_band(seed):
    result = judged(varied(seed), **OPTIONS[seed]).drop_nulls("outlier_expected")
    value, low, high = (
        result[name].to_numpy() for name in ("value", "outlier_low", "outlier_high")
    )
    flags, rounding = result["is_outlier"].to_numpy(), 1e-9 * np.abs(np.nan_to_num(value))
    assert flags.any()
    assert ((value < low) | (value > high))[flags].all()
    assert ((value >= low - rounding) & (value <= high + rounding))[~flags].all()
    assert (flags == (result["outlier_score"].to_numpy() > OPTIONS[seed].get("threshold", 1))).all()
    assert (flags == result["outlier_reason"].is_not_null().to_numpy()).all()


@pytest.mark.parametrize("unit", [1e-12, 1e15])
def test_units_change_nothing(unit):
    table = daily(factors={60: 2, 80: 0}).with_columns(key=0)
    scaled = judged(table.with_columns(pl.col("value") * unit))
    assert scaled["outlier_score"][6:].to_list() == pytest.approx(
        judged(table)["outlier_score"][6:]
    )


def test_many_groups_are_each_judged_as_if_alone():
    values = 100 * np.exp(np.random.default_rng(0).normal(0, 0.05, (3000, 30)))
    values[:, 25] *= 4
    places = pl.int_range(pl.len())
    table = pl.DataFrame({"value": values.ravel()}).with_columns(key=places // 30, day=places % 30)
    result = judged(table)
    assert result.filter(day=25)["is_outlier"].all()
    assert result.filter(pl.col("day") != 25)["is_outlier"].mean() < 0.002
    assert_frame_equal(result.filter(key=2999), judged(table.filter(key=2999)))


def test_growth_is_followed_and_a_decay_is_reported_within_30_days():
    growing = daily(300, {range(300): 1.01 ** np.arange(300)})
    assert flagged(po.series(growing, "value", time="day")) == []
    for seed in range(5):
        decaying = daily(230, {range(200, 230): 0.98 ** np.arange(30)}, seed, noise=0.05)
        assert max(flagged(po.series(decaying, "value", time="day"))) >= 200


def test_generated_incidents_are_found_twice_as_well_as_by_a_rolling_z_score():
    tables = [metric(seed) for seed in range(500, 530)]
    ours = f1(tables, lambda table: po.series(table, "value", time="day")["is_outlier"])
    assert ours >= max(0.85, 2 * f1(tables, rolling_z_score))


def test_the_hurricane_is_among_few_flagged_days_of_bike_rentals(real_data):
    result = po.series(bike_days(real_data), "value", time="day")
    assert HURRICANE in result.filter("is_outlier")["day"]
    assert result["is_outlier"].mean() < 0.02
