import json
import os
import shutil
import subprocess
import sys
from datetime import datetime
from importlib.util import find_spec

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.project import ROOT
from tests.support.running import invoke

pytestmark = pytest.mark.skipif(not find_spec("dbt"), reason="needs the dbt extra")

ODD_NAME = 'it\'s "odd"); --\\'
TESTS = """
models:
  - name: payments
    data_tests:
      - polars_outliers.check:
          name: today
          arguments: &feed {method: monitor, time: ts, every: 1d, delay: 2h}
      - polars_outliers.check:
          name: ever
          arguments: {<<: *feed, recent: all, exclude: [2026-01-20]}
      - polars_outliers.check:
          name: stopped
          arguments: *feed
          config: {where: "ts < '2026-02-20'"}
      - polars_outliers.check:
          name: misspelled
          arguments: {<<: *feed, dealy: 2h}
      - polars_outliers.check:
          name: strict
          arguments: {method: knmod, features: [amount, items], group_by: merchant, max_count: 0}
  - name: renamed
    columns:
      - name: it's "odd"); --\\
        data_tests:
          - polars_outliers.check:
              name: odd
              arguments: {method: knn, max_count: 0}
"""


@pytest.fixture
def project(tmp_path):
    project = shutil.copytree(ROOT / "examples" / "dbt_shop", tmp_path / "shop")
    invoke("demo", "-o", project / "payments.parquet")
    return project


def python(project, *arguments):
    environment = os.environ | {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)


def dbt(project, *arguments):
    return python(project, "-c", "from dbt.cli.main import cli; cli()", *arguments)


def strange_payments(project):
    payments = pl.read_parquet(project / "payments.parquet")
    return payments.outliers.knmod(["amount", "items"], group_by="merchant").filter("is_outlier")


def test_the_example_project_builds(project):
    done = dbt(project, "build")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PASS=5 WARN=1 ERROR=0" in done.stdout
    with duckdb.connect(project / "shop.duckdb") as plain:
        assert_frame_equal(plain.sql("FROM strange_payments").pl(), strange_payments(project))


def test_a_project_installs_the_test_and_keeps_its_failures(project):
    for folder in ("dbt_packages", "tests"):
        shutil.rmtree(project / folder)
    for model in ("merchant_days", "strange_payments"):
        (project / "models" / f"{model}.sql").unlink()
    package = python(project, "-m", "polars_outliers.dbt").stdout.strip()
    shutil.copytree(package, project / "outliers_package")
    (project / "packages.yml").write_text("packages: [{local: outliers_package}]")
    (project / "models" / "schema.yml").write_text(TESTS)
    quoted = ODD_NAME.replace('"', '""')
    (project / "models" / "renamed.sql").write_text(
        "{{ config(materialized='ephemeral') }}"
        f"SELECT amount AS \"{quoted}\" FROM 'payments.parquet'"
    )
    assert dbt(project, "deps").returncode == 0

    done = dbt(
        project, "build", "--store-failures", "--vars", "outliers_as_of: 2026-02-25T06:00:00"
    )
    results = json.loads((project / "target" / "run_results.json").read_text())["results"]
    statuses = {one["unique_id"].split(".")[2]: one["status"] for one in results}
    assert statuses == {
        "payments": "success",
        "today": "pass",
        "misspelled": "error",
    } | dict.fromkeys(("ever", "stopped", "strict", "odd"), "fail"), done.stdout
    assert "Did you mean 'delay'" in done.stdout

    with duckdb.connect(project / "shop.duckdb") as plain:
        ever, stopped, strict, odd = (
            plain.sql(f"FROM main_dbt_test__audit.{name}").pl()
            for name in ("ever", "stopped", "strict", "odd")
        )
    assert datetime(2026, 2, 3) in ever["window_start"]
    assert stopped.select("window_start", "kind", "observed").rows() == [
        (datetime(2026, 2, 24), "volume", 0)
    ]
    assert_frame_equal(strict, strange_payments(project), check_row_order=False)
    assert odd["outlier_reason"].str.starts_with(ODD_NAME).any()
