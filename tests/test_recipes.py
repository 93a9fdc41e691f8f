"""The pages on schedulers show the files that were really run."""

import pytest

from tests.support.project import ROOT


@pytest.mark.parametrize(
    ("page", "example"),
    [
        ("schedulers.md", "nightly/outliers_dag.py"),
        ("schedulers.md", "nightly/outliers.yml"),
        ("dbt.md", "dbt_shop/models/schema.yml"),
        ("dbt.md", "dbt_shop/models/strange_payments.sql"),
    ],
)
def test_a_page_shows_the_whole_file(page, example):
    text = (ROOT / "examples" / example).read_text("utf-8")
    assert f"\n{text}```\n" in (ROOT / "docs" / page).read_text("utf-8")


@pytest.mark.parametrize("name", ["dbt_project.yml", "macros/check.sql"])
def test_the_example_has_the_current_dbt_package(name):
    copy = ROOT / "examples" / "dbt_shop" / "dbt_packages" / "polars_outliers" / name
    assert copy.read_text() == (ROOT / "polars_outliers" / "dbt_package" / name).read_text()
