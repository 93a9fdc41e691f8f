import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from benchmarks.accuracy import mean_accuracy, ours
from tests.surfaces import literal

BASKET = ["quantity", "amount", "retail_disc"]


def test_the_wind_reading_of_1048(knmod, real_data):
    result = knmod(pl.read_parquet(real_data / "nycflights13_weather.parquet"))
    strangest = result.row(result["outlier_score"].arg_max(), named=True)
    assert strangest["is_outlier"]
    assert strangest["outlier_reason"].startswith("wind_speed 1048.36, ")
    assert result["is_outlier"].mean() < 0.003


@pytest.mark.parametrize(
    ("file", "features", "group_by"),
    [
        ("completejourney", BASKET, None),
        ("completejourney", BASKET, "department"),
        ("nycflights13", None, None),
    ],
)
def test_whole_files_agree_in_polars_and_sql(con, real_data, file, features, group_by):
    path = str(real_data / f"{file}.parquet")
    result = pl.scan_parquet(path).outliers.knmod(features, group_by=group_by).collect()
    arguments = f"{literal(path)}, {literal(features)}, group_by := {literal(group_by)}"
    in_sql = con.sql(f"SELECT COLUMNS('outlier') FROM outliers_knmod({arguments})").pl()
    assert_frame_equal(in_sql, result.select(in_sql.columns), check_exact=True)
    assert 0 < result["is_outlier"].mean() < 0.01


def test_the_february_blizzard_is_on_top(real_data):
    flights = pl.scan_parquet(real_data / "nycflights13.parquet")
    days = po.collective(flights, "cancelled", group_by="origin", time="ts", every="1d").collect()
    top = days.top_k(6, by="outlier_score")
    assert set(top["window_start"].dt.to_string("%m-%d")) == {"02-08", "02-09"}
    assert top["is_outlier"].all()


def test_accuracy_on_adbench(real_data):
    assert mean_accuracy(ours("knmod"), real_data).roc_auc >= 0.81
