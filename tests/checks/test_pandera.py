import pickle
import subprocess
import sys
from datetime import date

import pandera.polars as pa
import polars as pl
import polars.selectors as cs
import pytest
from pandera.errors import SchemaError, SchemaErrors, SchemaWarning

import polars_outliers as po
from polars_outliers.checks import no_outliers
from tests.command.running import changed, feed

CLEAN = feed(20)
DIRTY = CLEAN.with_columns(amount=pl.when(pl.col("id") == 77).then(9000).otherwise("amount"))
DAILY = {"time": "ts", "every": "1d"}
PLACEMENTS = {
    "schema": lambda check, drop: pa.DataFrameSchema(checks=check, drop_invalid_rows=drop),
    "column": lambda check, drop: pa.DataFrameSchema(
        {"id": pa.Column(checks=check)}, drop_invalid_rows=drop
    ),
    "dropping column": lambda check, drop: pa.DataFrameSchema(
        {"id": pa.Column(checks=check, drop_invalid_rows=drop)}, drop_invalid_rows=drop
    ),
}


def validate(check, frame, **options):
    return po.checks.validate(pa.DataFrameSchema(checks=check), frame, **options)


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.lazy])
@pytest.mark.parametrize("fitted", [False, True])
def test_every_method_passes_clean_rows_and_names_a_wild_one(method, kind, fitted, tmp_path):
    options = {"given": "shop"} if method == "conditional" else {}
    check = no_outliers(method, "amount", max_count=0, **options)
    if fitted:
        po.fit(CLEAN, method, "amount", **options).save(tmp_path / "m.model")
        check = no_outliers(str(tmp_path / "m.model"), max_count=0)
    assert isinstance(check, pa.Check)
    assert validate(check, kind(CLEAN)).lazy().collect().equals(CLEAN)
    with pytest.raises(SchemaError, match="'row_number': 77, 'outlier_reason': 'amount 9000") as e:
        validate(check, kind(DIRTY))
    assert e.value.failure_cases["id"].to_list() == [77]


@pytest.mark.parametrize(
    ("tolerance", "passes"),
    [({"max_count": 1}, True), ({"max_share": 1 / 2000}, True), ({"max_share": 0.0004}, False)],
)
def test_the_tolerance_is_inclusive(tolerance, passes):
    result = no_outliers("knmod", cs.float(), **tolerance)(DIRTY)
    assert result.check_passed.collect().item() == passes


def test_lazy_errors_index_the_rows():
    with pytest.raises(SchemaErrors) as caught:
        validate(no_outliers("knmod", cs.numeric() - cs.integer(), max_count=0), DIRTY, lazy=True)
    assert caught.value.failure_cases["index"].to_list() == [77]


@pytest.mark.parametrize("place", PLACEMENTS)
def test_invalid_rows_are_dropped_and_unjudged_ones_stay(place):
    rows = DIRTY.with_columns(amount=pl.when(pl.col("id") != 5).then("amount"))
    schema = PLACEMENTS[place](no_outliers("knmod", "amount", max_count=0), True)
    assert schema.validate(rows, lazy=True).equals(rows.filter(pl.col("id") != 77))


def test_a_strange_window_drops_its_rows():
    rows, check = (
        changed(CLEAN, [9], 300),
        no_outliers("collective", "amount", max_count=0, **DAILY),
    )
    kept = PLACEMENTS["schema"](check, True).validate(rows, lazy=True)
    assert kept.equals(rows.filter(pl.col("day") != 9))


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("place", PLACEMENTS)
@pytest.mark.parametrize("options", [{}, DAILY], ids=["knmod", "collective"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (CLEAN.clear(), "not evaluated: there are no rows"),
        (CLEAN.head(3), "not evaluated"),
        (CLEAN.with_columns(amount=pl.lit(None, pl.Float64)), "not evaluated: column 'amount'"),
        (CLEAN.with_columns(amount=pl.when(pl.col("id") % 4 == 0).then("amount")), "not evaluated"),
        (CLEAN.drop("amount"), "names 'amount', which the table does not have"),
    ],
    ids=["empty", "short", "null", "mostly null", "absent"],
)
def test_too_little_is_never_a_pass(rows, message, options, place, drop):
    check = no_outliers("collective" if options else "knmod", "amount", max_count=5, **options)
    with pytest.raises((SchemaError, SchemaErrors), match=message):
        PLACEMENTS[place](check, drop).validate(rows, lazy=drop)


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize(("missing", "end"), [(9, None), (19, date(2026, 1, 25))])
def test_an_empty_day_fails_although_no_row_is_to_blame(missing, end, drop):
    check = no_outliers("collective", "amount", max_count=0, end=end, **DAILY)
    rows = feed(20, per_day=8).filter(pl.col("day") != missing)
    with pytest.raises((SchemaError, SchemaErrors), match="rows, usually about 8"):
        PLACEMENTS["schema"](check, drop).validate(rows, lazy=True)


def test_in_a_model_class_and_its_subclass():
    class Payments(pa.DataFrameModel):
        amount: float
        ordinary = no_outliers("knmod", "amount", max_count=0)

    class Shops(Payments):
        shop: str

    for model in (Payments, Shops):
        assert model.validate(CLEAN).equals(CLEAN)
        with pytest.raises(SchemaError, match="amount 9000"):
            po.checks.validate(model, DIRTY.lazy())


def test_it_survives_pickling_and_columns_that_json_cannot_hold():
    check = pickle.loads(pickle.dumps(no_outliers("knmod", "amount", max_count=0)))
    with pytest.raises(SchemaErrors, match="amount 9000"):
        validate(check, DIRTY.with_columns(blob=b"\xff"), lazy=True)


def test_it_can_warn_instead():
    with pytest.warns(SchemaWarning, match="amount 9000"):
        validate(no_outliers("knmod", "amount", max_count=0, raise_warning=True), DIRTY)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("knmod", "amount"), {}, "one tolerance"),
        (("knmod", "amount"), {"max_count": 1, "max_share": 0.1}, "not both"),
        (("knmod",), {"max_count": 1}, "name its features"),
        (("knmod", "amount"), {"max_count": 1, "contamination": 0.1}, "fixed share"),
        (("knmod", "amount"), {"max_share": 5}, "max_share"),
        (("kmod", "amount"), {"max_count": 1}, "Did you mean 'knmod'"),
        (("gone.model",), {"max_count": 1}, "Cannot read the model"),
    ],
)
def test_a_check_that_would_mean_nothing_is_refused(arguments, options, message):
    with pytest.raises(po.OutliersError, match=message):
        no_outliers(*arguments, **options)


def test_it_needs_no_pandas():
    code = """
import sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas": raise ModuleNotFoundError("No module named 'pandas'", name=name)
sys.meta_path.insert(0, NoPandas())
import pandera.polars as pa, polars as pl, polars_outliers as po
schema = pa.DataFrameSchema(checks=po.checks.no_outliers("knmod", "x", max_count=0))
print(schema.validate(pl.DataFrame({"x": range(50)})).height)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "50"
