import os
import re
import shutil
import sys
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.conftest import ROOT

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


def assert_same(result, expected):
    """Spark keeps no row order, and numbers clusters in its own way."""
    actual = pl.DataFrame(result.toArrow()).cast(expected.schema)
    if "payment_id" in actual:
        actual = actual.sort("payment_id")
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
