import logging
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import polars_outliers as po
from tests.support.scenes import flagged, payments
from tests.support.surfaces import refused

ROWS = 500
random = np.random.default_rng(0)
codes = random.integers(10_000, 10_040, ROWS)
COLUMNS = {
    "amount": (random.lognormal(3, 1, ROWS), "quantity"),
    "items": (random.poisson(3, ROWS), "quantity"),
    "revenue": (random.integers(10**6, 10**7, ROWS), "quantity"),
    "wait": ([timedelta(seconds=n) for n in range(ROWS)], "quantity"),
    "zip": (codes, "category"),
    "vendorId": (codes, "category"),
    "digits": (4 * 10**15 + (codes - 10_000) * 10**14, "category"),
    "is_gift": (random.integers(0, 2, ROWS), "category"),
    "paid": (random.random(ROWS) < 0.5, "category"),
    "country": (random.choice(["DE", "FR"], ROWS), "category"),
    "day": ([date(2026, 1, 1)] * ROWS, "time"),
    "loaded": (1_767_225_600_000 + random.integers(0, 10**9, ROWS), "time"),
    "period": (20260301 + random.integers(0, 28, ROWS), "time"),
    "line": (np.arange(ROWS) * 2 + 7, "identifier"),
    "order_id": (random.permutation(10**6)[:ROWS], "identifier"),
    "token": ([f"t{n}" for n in range(ROWS)], "identifier"),
    "is_fraud": (random.integers(0, 2, ROWS), "label"),
    "outlier_score": (random.random(ROWS), "label"),
    "note": ([f"left with neighbour {n}" for n in range(ROWS)], "text"),
}
TABLE = pl.DataFrame({name: values for name, (values, _) in COLUMNS.items()})


def test_roles_follow_from_names_and_values_in_any_row_order():
    found = po.roles(TABLE)
    assert dict(found.select("column", "role").rows()) == {n: r for n, (_, r) in COLUMNS.items()}
    assert found.equals(po.roles(TABLE.reverse().lazy()))
    assert po.fit(TABLE, "knmod").features == ["amount", "items", "revenue", "wait"]


def test_roles_can_be_stated(surface):
    frame = payments().with_columns(sku=pl.when(pl.row_index() == 5).then(10**6).otherwise("items"))
    assert flagged(surface("knmod", frame)) == [0]
    stated = {"sku": "quantity"}
    assert flagged(surface("knmod", frame, ["items", "sku"], roles=stated)) == [5]
    with refused("roles names 'skew'"):
        surface("knmod", frame, roles={"skew": "category"})
    with refused("roles must be"):
        surface("knmod", frame, roles={"sku": "number"})


@pytest.mark.parametrize("method", ["detect", "knmod"])
def test_numbers_kept_as_text_are_pointed_out(method, con, caplog):
    frame = payments().cast({"amount": pl.String})
    con.register("t", frame.to_arrow())
    with caplog.at_level(logging.WARNING, "polars_outliers"):
        getattr(po, method)(frame)
        con.sql(f"FROM outliers_{method}('t')").fetchall()
        getattr(po, method)(frame, roles={"amount": "text"})
    assert ["'amount': numbers kept as text" in line for line in caplog.messages] == [True, True]
