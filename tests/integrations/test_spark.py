import os
import re
import shutil
import sys
from contextlib import contextmanager
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.feeds import BROKEN
from tests.support.project import ROOT

sql = pytest.importorskip("pyspark.sql", reason="needs the spark extra")
# PySpark leaves its sockets to the garbage collector, and warns of its own deprecations.
pytestmark = pytest.mark.filterwarnings("default")

ZONE = "America/New_York"
STUCK = (pl.col("merchant") == "corner cafe") & (pl.col("ts").dt.date() == date(2026, 2, 3))
PAYMENTS = po.make_transactions(12_000).with_columns(
    pl.col("ts").dt.replace_time_zone(ZONE),
    pl.col("merchant").replace("city books", None),
    amount=pl.when(STUCK).then(9.99).otherwise("amount"),
    kind=pl.when(STUCK).then(pl.lit("voucher")).otherwise((pl.col("items") % 3).cast(pl.String)),
    **{"till.no": pl.col("payment_id") % 7},
)
DAILY = {"group_by": "merchant", "time": "ts", "every": "1d"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        pytest.skip("needs Java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        settings = {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": "3",
            "spark.sql.session.timeZone": ZONE,
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        }
        with sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as one:
            yield one


@pytest.fixture(scope="module")
def payments(spark):
    rows = spark.createDataFrame(PAYMENTS.to_arrow(compat_level=pl.CompatLevel.oldest()))
    return rows.repartition(3).cache()


def assert_same(result, expected, order="payment_id"):
    """Spark keeps no row order, and numbers clusters in its own way."""
    actual = pl.DataFrame(result.toArrow()).cast(expected.schema)
    if order != "payment_id" or order in actual:
        actual = actual.sort(order)
    if "outlier_cluster" in actual:
        first_member = pl.col("payment_id").min().over("outlier_cluster")
        actual, expected = (
            f.with_columns(outlier_cluster=first_member) for f in (actual, expected)
        )
    assert expected["is_outlier"].any()
    assert_frame_equal(actual, expected, rel_tol=1e-6)


def options_for(method):
    return {"given": "kind"} if method == "conditional" else {}


def test_groups(payments, method):
    features, detect = ["amount", "items", "checkout_seconds"], getattr(po, method)
    options = options_for(method) | {"group_by": ["merchant", "till.no"]}
    assert_same(detect(payments, features, **options), detect(PAYMENTS, features, **options))


@pytest.mark.parametrize("method", ["knmod", "lof", "conditional"])
def test_models(payments, method):
    options = options_for(method) | {"group_by": "merchant"}
    scored = po.score(payments, po.fit(payments, method, **options))
    expected = po.score(PAYMENTS, po.fit(PAYMENTS, method, **options))
    clusters = ["outlier_cluster", "outlier_cluster_size"]  # these depend on the batch
    assert_same(scored.drop(*clusters), expected.drop(clusters, strict=False))


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (["amount", "ts"], DAILY | {"end": "2026-03-04"}),
        ("kind", DAILY | {"against": "all", "output": "rows"}),
        ("amount", {"time": "ts", "every": "1d"}),
    ],
)
def test_collective(payments, value, options):
    assert_same(
        po.collective(payments, value, **options), po.collective(PAYMENTS, value, **options)
    )


def test_a_collective_model(payments):
    scored = po.score(payments, po.fit(payments, "collective", "amount", **DAILY))
    assert_same(scored, po.score(PAYMENTS, po.fit(PAYMENTS, "collective", "amount", **DAILY)))


def test_other_types_pass_through_and_no_rows_give_no_rows(payments):
    odd = payments.selectExpr("*", "map('a', array(1)) AS m", "CAST(amount AS DECIMAL(9, 2)) AS d")
    result = po.knmod(odd, group_by="merchant")
    assert (result.dtypes[: len(odd.columns)], result.first().m) == (odd.dtypes, {"a": [1]})
    assert po.collective(odd.limit(0), "d", **DAILY).count() == 0


def test_mistakes_are_refused_before_any_job_runs(payments):
    with pytest.raises(po.OptionError, match="fit a model on a sample"):
        po.knmod(payments)
    with pytest.raises(po.ColumnError, match="Did you mean 'amount'"):
        po.knmod(payments, "amont", group_by="merchant")


def test_the_manuals_example(spark, capsys):
    page = (ROOT / "docs" / "spark.md").read_text("utf-8")
    code, shown = re.findall(r"```py\n(.*?)```\n\n```text\n(.*?)```", page, re.S)[0]
    exec(code, {"spark": spark})
    assert capsys.readouterr().out == shown


@contextmanager
def setting(spark, name, value):
    before = spark.conf.get(name)
    spark.conf.set(name, value)
    try:
        yield
    finally:
        spark.conf.set(name, before)


@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UNICODE_CI"])
def test_text_follows_its_collation(payments, collation):
    def respelled(share):
        text = "if(payment_id % 3 < {1}, upper({0}), {0}) COLLATE {2}"
        names = ("merchant", "kind")
        return payments.withColumns(
            {name: sql.functions.expr(text.format(name, share, collation)) for name in names}
        )

    def assert_alike(result, expected):
        assert_same(result.drop("merchant", "kind"), expected.drop("merchant", "kind"))

    mixed, upper = respelled(1), respelled(3)
    options = {"group_by": "merchant", "given": "kind"}
    result = po.conditional(mixed, "amount", **options)
    assert result.dtypes[: len(mixed.columns)] == mixed.dtypes
    assert_alike(result, po.conditional(PAYMENTS, "amount", **options))
    model = po.fit(mixed, "conditional", "amount", **options)
    assert_alike(po.score(upper, model), po.score(PAYMENTS, model))

    model = po.fit(mixed, "collective", "amount", **DAILY)
    windows = po.score(upper.filter("merchant IS DISTINCT FROM 'corner cafe'"), model)
    assert windows.dtypes[0] == ("merchant", dict(mixed.dtypes)["merchant"])
    expected = po.score(PAYMENTS.filter(pl.col("merchant").ne_missing("corner cafe")), model)
    real = pl.col("merchant").str.to_uppercase().replace("CORNER CAFE", "corner cafe")
    order = ["merchant", "window_start"]
    assert_same(windows, expected.with_columns(real).sort(order), order)


@pytest.mark.parametrize(
    ("zone", "minutes"),
    [("+05:30", 330), ("GMT+8", 480), ("UTC+01:00", 60), ("PST", -480), ("Z", 0), ("-03:30", -210)],
)
def test_spellings_of_the_sessions_zone(spark, payments, zone, minutes):
    shift = pl.duration(minutes=minutes)
    clock = PAYMENTS.with_columns(pl.col("ts").dt.convert_time_zone("UTC") + shift)
    expected = po.collective(clock, "amount", **DAILY, end="2026-03-04")
    with setting(spark, "spark.sql.session.timeZone", zone):
        result = po.collective(payments, "amount", **DAILY, end="2026-03-04")
        assert dict(result.dtypes)["window_start"] == "timestamp"
        assert_same(result, expected.with_columns(pl.col("window_start") - shift))
        rows = po.knn(payments, ["amount", "ts"], group_by="merchant").drop("outlier_reason")
        expected = po.knn(PAYMENTS, ["amount", "ts"], group_by="merchant").drop("outlier_reason")
        assert_same(rows, expected)


def test_repeated_names_pass_through_but_cannot_be_read(payments):
    joined = payments.selectExpr("*", "'x' AS items", "kind")
    result = po.knn(joined, "amount", group_by="merchant")
    assert result.columns[: len(joined.columns)] == joined.columns
    expected = po.knn(PAYMENTS, "amount", group_by="merchant")
    assert_same(result.drop("items", "kind"), expected.drop("items", "kind"))
    for options in ({"group_by": "merchant"}, {"features": "amount", "group_by": "kind"}):
        with pytest.raises(po.ColumnError, match="2 columns named"):
            po.knn(joined, **options)


def test_large_arrow_types(spark, payments):
    options = {"features": "amount", "group_by": "merchant"}
    model = po.fit(PAYMENTS, "knn", **options)
    with setting(spark, "spark.sql.execution.arrow.useLargeVarTypes", "true"):
        assert_same(po.knn(payments, **options), po.knn(PAYMENTS, **options))
        assert_same(po.score(payments, model), po.score(PAYMENTS, model))
        assert_same(
            po.collective(payments, "kind", **DAILY), po.collective(PAYMENTS, "kind", **DAILY)
        )


def test_auto_partitions(spark, payments, monkeypatch):
    """Only Databricks takes this value."""
    get = type(spark.conf).get
    monkeypatch.setattr(
        type(spark.conf),
        "get",
        lambda conf, name, *rest: "auto" if "shuffle.part" in name else get(conf, name, *rest),
    )
    options = {"features": "amount", "group_by": "merchant"}
    assert_same(po.knn(payments, **options), po.knn(PAYMENTS, **options))


def test_a_stream_with_a_collated_key_is_scored(spark, tmp_path):
    model = po.fit(PAYMENTS, "knn", "amount", group_by="merchant")
    (tmp_path / "in").mkdir()
    pl.DataFrame({"merchant": ["CORNER CAFE"], "amount": [1e6]}).write_parquet(tmp_path / "in/a")
    rows = spark.readStream.schema("merchant string, amount double").parquet(str(tmp_path / "in"))
    scored = po.score(rows.selectExpr("merchant COLLATE UTF8_LCASE AS merchant", "amount"), model)
    writer = scored.writeStream.format("memory").queryName("scored").trigger(availableNow=True)
    writer.option("checkpointLocation", str(tmp_path / "state")).start().awaitTermination()
    assert spark.table("scored").first().is_outlier


@pytest.mark.parametrize(
    ("zone", "name"),
    [("PST", "America/Los_Angeles"), ("UTC-8", "Etc/GMT+8"), ("+0545", "Asia/Kathmandu")],
)
def test_a_model_keeps_the_sessions_zone(spark, payments, zone, name):
    with setting(spark, "spark.sql.session.timeZone", zone):
        model = po.fit(payments, "knn", "ts")
    assert model.fitted.codings[0].levels.dtype.time_zone == name


def test_cells_and_clean_with_a_model(spark):
    orders = po.make_orders(3000)
    model = po.fit(po.make_orders(3000, errors=False), "detect")
    table = spark.createDataFrame(
        orders.to_arrow(compat_level=pl.CompatLevel.oldest())
    ).repartition(3)
    cells = pl.DataFrame(po.cells(table, model).toArrow())
    assert cells["row"].n_unique() == 6
    assert_frame_equal(
        cells.drop("row"), po.cells(orders, model).drop("row"), check_row_order=False
    )
    for how in ("null", "expected", "drop"):
        cleaned = (
            pl.DataFrame(po.clean(table, model, how=how).toArrow()).drop("ts").sort("order_id")
        )
        assert_frame_equal(cleaned, po.clean(orders, model, how=how).drop("ts"))
    with pytest.raises(po.OptionError, match="needs a detect model"):
        po.cells(table)


@pytest.mark.parametrize("options", [{}, {"top": 9}])
def test_roles_small_groups_and_top_span_the_buckets(spark, options):
    orders = po.make_orders(3000).drop("ts")
    orders[[0, 1], "country"] = "Andorra"
    table = spark.createDataFrame(
        orders.to_arrow(compat_level=pl.CompatLevel.oldest())
    ).repartition(3)
    found = pl.DataFrame(po.detect(table, group_by="country", **options).toArrow())
    assert_frame_equal(found.sort("order_id"), po.detect(orders, group_by="country", **options))


def in_spark(spark, frame):
    return spark.createDataFrame(frame.to_arrow(compat_level=pl.CompatLevel.oldest())).repartition(
        3
    )


@pytest.mark.parametrize("keys", [["shop"], []])
def test_series(spark, keys):
    daily = BROKEN.group_by(*keys, day=pl.col("ts").dt.date()).agg(pl.sum("amount"))
    daily, options = daily.sort(*keys, "day"), {"time": "day", "group_by": keys, "holidays": "GB"}
    result = po.series(in_spark(spark, daily), "amount", **options)
    assert_same(result, po.series(daily, "amount", **options), [*keys, "day"])


@pytest.mark.parametrize("options", [{}, {"group_by": "shop", "output": "metrics", "suffix": "_m"}])
def test_monitor_reduces_in_the_executors(spark, options, monkeypatch):
    monkeypatch.setattr("polars_outliers.surfaces.spark.SparkParts.collect", None)
    rows = BROKEN.with_columns(pl.col("ts").dt.replace_time_zone(ZONE))
    expected = po.monitor(rows, time="ts", every="1d", **options)
    result = po.monitor(in_spark(spark, rows), time="ts", every="1d", **options)
    assert "tags" in expected["column" + options.get("suffix", "")]
    assert_frame_equal(pl.DataFrame(result.toArrow()).cast(expected.schema), expected)


def test_monitor_sees_the_spelling_of_collated_text(spark):
    country = pl.col("country")
    shouted = pl.when(pl.col("ts") >= date(2026, 2, 12)).then(country.str.to_lowercase())
    rows = BROKEN.select("ts", country=shouted.otherwise(country))
    collated = in_spark(spark, rows).selectExpr("ts", "collate(country, 'UTF8_LCASE') AS country")
    found = po.monitor(collated, time="ts", every="1d").toArrow()["outlier_reason"].to_pylist()
    assert found == po.monitor(rows, time="ts", every="1d")["outlier_reason"].to_list() != []
