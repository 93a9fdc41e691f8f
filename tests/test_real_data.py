import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.surfaces import literal
from trials.labelled import labelled_sets, mean_accuracy, mean_flags, ours
from trials.papers import context_tables, pendigits_auc, swap_test
from trials.replay import INCIDENTS, replay
from trials.wrong_cells import catch_of, real_tables, tamper

BASKET = ["quantity", "amount", "retail_disc"]


def test_the_wind_reading_of_1048(detect, real_data):
    result = detect(pl.read_parquet(real_data / "nycflights13_weather.parquet"))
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
    sets = list(labelled_sets(real_data))
    assert mean_accuracy(ours("knmod"), sets).roc_auc >= 0.81
    auc, precision = mean_accuracy(ours("detect"), sets)
    assert auc >= 0.84
    assert precision >= 0.43


@pytest.mark.parametrize(("solver", "least"), [("exact", 0.99), ("power", 0.99), ("online", 0.95)])
def test_ospca_on_pendigits(real_data, solver, least):
    assert pendigits_auc(real_data, solver) >= least


def test_the_conditional_papers_test_on_bike_rentals(real_data):
    results = swap_test(*next(context_tables(real_data))[1:])
    caught, spared = results.pop("`conditional`, full")
    assert caught >= max(0.8, *(peer[0] for peer in results.values()))
    assert spared >= max(0.75, *(peer[1] for peer in results.values()))


def test_sixty_nightly_checks_report_each_incident_once(real_data, tmp_path, monkeypatch):
    flights = pl.read_parquet(real_data / "nycflights13.parquet")
    monkeypatch.chdir(tmp_path)
    reports = replay(flights.filter(pl.col("ts").dt.month() > 8), value="distance", baseline="8w")
    assert [reports.pop(day) for day in INCIDENTS] == [1, 1, 1]
    holidays = {"11-28", "11-29", "11-30", "12-24", "12-25", "12-31"}
    assert {day[5:] for day in reports} <= holidays


def test_flags_on_adbench(real_data):
    f1, found, false_share = mean_flags("detect", list(labelled_sets(real_data)))
    assert f1 >= 0.15
    assert found >= 0.7
    assert false_share < 0.015


def test_planted_cells(real_data):
    tampered = [tamper(table, 1) for table in real_tables(real_data).values()]
    f1, false_share, right_column = np.mean([catch_of(po.detect, one) for one in tampered], axis=0)
    assert f1 >= 0.8
    assert false_share <= 0.003
    assert right_column >= 0.95


def test_broken_diamonds(real_data):
    diamonds = pl.read_parquet(real_data / "diamonds.parquet")
    broken = (pl.min_horizontal("x", "y", "z") == 0) | (pl.max_horizontal("y", "z") > 30)
    for method in (po.detect, po.knmod):
        assert method(diamonds).filter(broken)["is_outlier"].to_list() == [True] * 23
    cells = diamonds.outliers.cells().filter(row=diamonds["z"].arg_max())
    assert cells.select("column", "value", "cause").rows() == [("z", "31.8", "scale")]
    assert float(cells["expected"][0]) == pytest.approx(3.2, abs=0.1)


@pytest.mark.parametrize("method", [po.detect, po.knmod])
def test_losing_a_few_rows_hardly_moves_the_flags(real_data, method):
    purchases = pl.read_parquet(real_data / "completejourney.parquet").head(300_000)
    whole, part = (
        method(rows)["is_outlier"].sum()
        for rows in (purchases, purchases.sample(fraction=0.99, seed=1))
    )
    assert abs(part - whole) <= 0.2 * whole
