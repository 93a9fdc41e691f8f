import shutil
import subprocess
import sys
from importlib.util import find_spec

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.project import ROOT
from tests.support.running import invoke


@pytest.mark.skipif(not find_spec("dbt"), reason="needs the dbt extra")
def test_the_example_project_builds(tmp_path):
    project = shutil.copytree(ROOT / "examples" / "dbt_shop", tmp_path / "shop")
    invoke("demo", "-o", project / "payments.parquet")
    command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", "build"]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PASS=3 WARN=1 ERROR=0" in done.stdout

    payments = pl.read_parquet(project / "payments.parquet")
    expected = payments.outliers.knmod(["amount", "items"], group_by="merchant")
    with duckdb.connect(project / "shop.duckdb") as plain:
        assert_frame_equal(plain.sql("FROM strange_payments").pl(), expected.filter("is_outlier"))
