import json
import pickle
import subprocess
import sys
import warnings
from datetime import date

import pandera
import pandera.polars as pa
import polars as pl
import polars.selectors as cs
import pytest
from pandera.errors import SchemaError, SchemaErrors, SchemaWarning

import polars_outliers as po
from polars_outliers.checks import no_outliers
from polars_outliers.columns import types as schema_module
from tests.support.odd import NAMES, ROLES, odd_columns, renamed
from tests.support.running import changed, feed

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


@pytest.fixture(autouse=True, scope="module", params=["polars", "narwhals"])
def back_end(request):
    with warnings.catch_warnings(action="ignore"):
        before = pandera.config.CONFIG.use_narwhals_backend
        pandera.set_config(use_narwhals_backend=request.param == "narwhals")
    yield request.param
    with warnings.catch_warnings(action="ignore"):
        pandera.set_config(use_narwhals_backend=before)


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


def test_lazy_errors_index_the_rows(back_end):
    with pytest.raises(SchemaErrors) as caught:
        validate(no_outliers("knmod", cs.numeric() - cs.integer(), max_count=0), DIRTY, lazy=True)
    cases = caught.value.failure_cases
    assert json.loads(cases["failure_case"].item())["row_number"] == 77
    assert back_end == "narwhals" or cases["index"].item() == 77


@pytest.mark.parametrize("place", PLACEMENTS)
def test_invalid_rows_are_dropped_and_unjudged_ones_stay(place):
    rows = DIRTY.with_columns(amount=pl.when(pl.col("id") != 5).then("amount"))
    schema = PLACEMENTS[place](no_outliers("knmod", "amount", max_count=0), True)
    assert schema.validate(rows, lazy=True).equals(rows.filter(pl.col("id") != 77))


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_a_model_drops_rows_beside_its_other_checks(kind):
    class Payments(pa.DataFrameModel):
        id: int = pa.Field(gt=0)
        ordinary = no_outliers("knmod", "amount", max_count=0)

        class Config:
            drop_invalid_rows = True

    kept = po.checks.validate(Payments, kind(DIRTY), lazy=True)
    assert type(kept) is type(kind(DIRTY))
    assert kept.lazy().collect().equals(DIRTY.filter(~pl.col("id").is_in([0, 77])))


def test_the_right_row_is_dropped_from_a_query_with_no_fixed_order(back_end):
    seeds = iter(range(99))
    rows = DIRTY.lazy().map_batches(lambda rows: rows.sample(2000, shuffle=True, seed=next(seeds)))
    schema = PLACEMENTS["schema"](no_outliers("knmod", "amount", max_count=0), True)
    results = [po.checks.validate(schema, rows, lazy=True)]
    results += [schema.validate(rows, lazy=True)] if back_end == "narwhals" else []
    for kept in results:
        assert set(DIRTY["id"]) - set(kept.collect()["id"]) == {77}


def test_a_check_that_crashes_is_not_a_pass(monkeypatch):
    monkeypatch.setattr("polars_outliers.checks.pandera_check.judge", lambda *_: 1 / 0)
    schema = PLACEMENTS["schema"](no_outliers("knmod", "amount", max_count=0), True)
    with pytest.raises(SchemaError, match="ZeroDivisionError"):
        schema.validate(CLEAN, lazy=True)


@pytest.mark.parametrize("name", NAMES)
def test_any_name_can_be_a_columns(name):
    for role in ROLES:
        rows, names = renamed(changed(feed(12, 30), [9], 300), role, name)
        options = {"time": names["ts"], "every": "1d", "group_by": names["shop"]}
        check = no_outliers("collective", names["amount"], max_count=0, **options)
        if (role, name) in (("shop", "n_rows"), ("shop", "window_start")):
            continue  # the library refuses these keys
        kept = PLACEMENTS["schema"](check, True).validate(rows, lazy=True)
        assert kept.equals(pl.concat([rows[:270], rows[300:]])), role
        with pytest.raises(SchemaErrors, match="'row_number': 270") as caught:
            validate(check, rows, lazy=True)
        case = json.loads(caught.value.failure_cases["failure_case"][0])
        assert {name, f"{name} (source)"} & set(case)
        assert len(case) == rows.width + 5


def test_no_value_breaks_or_changes_in_a_failure_case():
    rows = DIRTY.hstack(odd_columns(len(DIRTY))).with_columns(thing=pl.Series([object()] * 2000))
    check = no_outliers("knmod", "amount", max_count=0)
    assert len(PLACEMENTS["schema"](check, True).validate(rows, lazy=True)) == len(rows) - 1
    with pytest.raises(SchemaErrors) as caught:
        validate(check, rows, lazy=True)
    case = json.loads(caught.value.failure_cases["failure_case"].item())
    assert (case["never"], case["zoned"], case["bc"]) == ("infinity", "-infinity", "-0043-03-15")
    for name in ("decimal", "cents", "i128", "u64"):
        assert str(case[name]) == str(rows[name][77])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: po.knmod(rows, "shopp"), "Did you mean"),
        (lambda rows: po.knn(rows.with_columns(x=1e300), "x", scale="none"), "too large"),
        (lambda rows: po.collective(rows, "amount", time="day", every="1d"), "must be a Date"),
    ],
)
def test_the_librarys_own_input_is_validated(call, message):
    schema_module._has_type.cache_clear()
    assert po.knn(DIRTY, "amount", scale="none")["is_outlier"][77]
    with pytest.raises(po.ColumnError, match=message):
        call(CLEAN)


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
import pandera
import pandera.polars as pa, polars as pl, polars_outliers as po
schema = pa.DataFrameSchema(checks=po.checks.no_outliers("knmod", "x", max_count=0))
print(schema.validate(pl.DataFrame({"x": range(50)})).height)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "50"


def test_monitor_needs_no_tolerance_and_blames_the_rows_of_its_finding():
    schema = pa.DataFrameSchema(
        checks=po.checks.no_outliers("monitor", time="ts", every="1d"), drop_invalid_rows=True
    )
    rows = changed(feed(30), [20], pl.when(pl.col("id") % 4 > 0).then("amount").otherwise(-1))
    assert schema.validate(rows, lazy=True).equals(rows.filter(pl.col("amount") > 0))
    with pytest.raises(pa.errors.SchemaError, match="no rows, expected about 100"):
        schema.validate(feed(30).filter(pl.col("day") != 20), lazy=True)


def test_series_does_not_pass_a_metric_that_is_mostly_null():
    schema = pa.DataFrameSchema(checks=no_outliers("series", "amount", time="ts"))
    schema.validate(feed(40, 1))
    with pytest.raises(SchemaError, match="75% of the rows have no 'amount'"):
        schema.validate(changed(feed(40, 1), list(range(10, 40)), None))
