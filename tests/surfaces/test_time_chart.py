"""The chart of metrics over time."""

import json

import numpy as np
import polars as pl
import pytest

import polars_outliers as po
from polars_outliers.surfaces.time_panels import time_panels
from tests.support.daily import daily
from tests.support.feeds import BROKEN, CENTS
from tests.support.surfaces import refused


def drawn(chart):
    """Each panel's rows, by its title."""
    spec = json.loads(json.dumps(chart.to_dict(), allow_nan=False))
    return {
        panel["title"]["text"]: spec["datasets"][panel.get("data", spec.get("data"))["name"]]
        for panel in spec["vconcat"]
    }


def test_a_series_shows_its_band_and_findings_and_infinity_at_the_edge():
    table = daily(factors={60: 2, 70: np.inf, 80: np.nan})
    result = po.series(table, "value", time="day", direction="up", suffix="_s")
    (rows,) = drawn(po.time_chart(result.lazy(), suffix="_s")).values()
    assert [place for place, row in enumerate(rows) if row["flagged"]] == [60, 70]
    assert (rows[60]["at"], rows[60]["reason"]) == ("2025-03-07", result["outlier_reason_s"][60])
    assert rows[60]["high"] == result["outlier_high_s"][60]
    assert rows[60]["low"] < table["value"].min() < rows[60]["observed"] < rows[70]["observed"]


def test_groups_with_findings_come_first_and_twelve_are_shown():
    parts = (daily(40, {30: 1 + 4 * (key == 17)}).with_columns(key=key) for key in range(20))
    result = po.series(pl.concat(parts), "value", time="day", group_by="key")
    chart = po.time_chart(result, group_by="key")
    assert (chart.title, next(iter(drawn(chart)))) == ("12 of 20 metrics", "value, key=17")
    with refused("Give the value"):
        po.time_chart(result)
    with refused("Give the group_by"):
        po.time_chart(result, "value")


def test_a_long_series_is_thinned_but_keeps_its_findings():
    table = daily(20_000, {12_345: 2, 12_346: 1.8}).with_columns(day=pl.int_range(pl.len()))
    (rows,) = drawn(po.time_chart(po.series(table, "value", time="day"), time="day")).values()
    assert len(rows) < 5000
    assert {row["time"] for row in rows if row["flagged"]} >= {12_345, 12_346}


@pytest.mark.parametrize("options", [{}, {"group_by": "shop", "suffix": "_m"}])
def test_a_monitors_metrics_each_have_a_panel(options):
    metrics = po.monitor(BROKEN, time="ts", every="1d", output="metrics", **options)
    suffix = options.get("suffix", "")
    title, rows = next(iter(drawn(po.time_chart(metrics, "amount", suffix=suffix)).items()))
    assert title.startswith("amount: ")
    assert (", shop=" in title) == bool(options)
    assert next(row["at"] for row in rows if row["flagged"]) == str(CENTS)
    panels, _ = time_panels(metrics, suffix=suffix)
    assert all(panel.points["time"].is_unique().all() for panel in panels)


def test_other_tables_are_refused():
    with refused("output='metrics'"):
        po.time_chart(po.monitor(BROKEN, time="ts", every="1d"))
    with refused("nothing to chart"):
        po.time_chart(po.series(daily().clear(), "value", time="day"))
