"""Behaviour of Polars and pandera that would otherwise give silent wrong results."""

import inspect

import polars as pl
import pytest
from pandera.config import ValidationDepth, config_context
from polars.testing import assert_frame_equal

import polars_outliers as po
from polars_outliers.columns import types as schema
from polars_outliers.rows.bound import BoundRows
from polars_outliers.search import index
from tests.support.scenes import assert_same_verdicts, payments, table

BOTH = pl.col("amount", "items")


@pytest.fixture
def judged_heights(monkeypatch):
    heights, run = [], BoundRows.run

    def spy(bound, frame):
        heights.append(frame.height)
        return run(bound, frame)

    monkeypatch.setattr(BoundRows, "run", spy)
    return heights


def test_the_function_equals_the_namespace_and_documents_its_options():
    assert_frame_equal(po.knmod(payments(), k=9), payments().outliers.knmod(k=9))
    assert isinstance(po.knmod(payments().lazy()), pl.LazyFrame)
    options = list(inspect.signature(po.knmod).parameters)[1:]
    assert options[0] == "features"
    assert all(f"{option}: " in po.knmod.__doc__ for option in options)


def test_over_and_agg_equal_group_by():
    frame = payments().with_row_index()
    expected = frame.outliers.knmod(group_by="shop")
    over = frame.with_columns(o=BOTH.outliers.knmod().over("shop")).unnest("o")
    assert_same_verdicts(over, expected)
    listed = frame.lazy().group_by("shop").agg("index", o=BOTH.outliers.knmod()).collect()
    assert_same_verdicts(listed.explode("index", "o").sort("index").unnest("o"), expected)


def test_an_expression_takes_computed_columns_and_overwrites_none():
    result = payments().with_columns(pl.col("amount").log().outliers.knmod())
    assert result.columns == ["amount", "items", "shop", "outliers"]
    assert result["outliers"].struct["is_outlier"][0]


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_lazy_work_runs_once_on_all_rows_and_only_at_collect(engine, judged_heights):
    source = pl.concat([payments(40_000, seed) for seed in range(4)], rechunk=False).lazy()
    for plan in (source.outliers.knmod(), source.select(BOTH.outliers.knmod()).unnest("outliers")):
        judged_heights.clear()
        assert plan.collect_schema()["outlier_score"] == pl.Float64
        assert judged_heights == []
        plan.collect(engine=engine)
        assert judged_heights == [160_000]


@pytest.mark.parametrize(
    "later",
    [
        lambda frame: frame.filter(pl.col("items") > 3),
        lambda frame: frame.head(50),
        lambda frame: frame.select("outlier_score"),
    ],
)
def test_later_steps_do_not_run_first(later):
    expected = later(payments().outliers.knmod())
    assert_frame_equal(later(payments().lazy().outliers.knmod()).collect(), expected)
    as_expression = payments().lazy().with_columns(BOTH.outliers.knmod()).unnest("outliers")
    assert_frame_equal(later(as_expression).collect(), expected)


def test_a_lazy_column_error_comes_before_collect():
    with pytest.raises(po.ColumnError, match="'nope'"):
        payments().lazy().outliers.knmod("nope")


def test_pandera_settings_do_not_switch_off_the_checks():
    with (
        config_context(validation_enabled=False, validation_depth=ValidationDepth.SCHEMA_ONLY),
        pytest.raises(po.ColumnError, match="beyond"),
    ):
        table([1, 2, 3, 4, 1e200]).outliers.knmod(scale="none")


def test_pandera_does_not_run_once_per_group(monkeypatch):
    payments().outliers.knmod()
    monkeypatch.setattr(schema, "_passes", lambda *_: pytest.fail("validated again"))
    assert payments().select(BOTH.outliers.knmod().over("shop")).height == 600


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: po.knmod(payments(), groupby="shop"),
            "no option 'groupby'. Did you mean 'group_by'",
        ),
        (lambda: po.knmod(payments(), "amount", "items"), "features as one list"),
        (lambda: po.knmod(payments(), pl.col("amount") * 2), "names or selectors"),
        (lambda: po.knmod(payments(), pl.col("amont")), "amont.*does not have"),
        (lambda: po.knmod(payments(), []), "no features"),
        (lambda: po.knmod(payments().to_numpy()), "Polars DataFrame or LazyFrame, but got numpy"),
        (lambda: BOTH.outliers.knmod("amount"), "its own features"),
    ],
)
def test_misuse_gets_our_errors(call, message):
    with pytest.raises(po.OutliersError, match=message):
        call()


def test_too_many_neighbour_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(index, "MAX_NEIGHBOUR_PAIRS", 1000)
    with pytest.raises(po.LimitError, match="neighbour pairs"):
        payments().outliers.knmod()


def test_copies_reach_the_search_as_one_point(monkeypatch):
    sizes, build = [], index.build_forest
    monkeypatch.setattr(
        index, "build_forest", lambda p, *rest: sizes.append(len(p)) or build(p, *rest)
    )
    table(list(range(50)) * 2000).outliers.knmod()
    assert sizes == [50]
