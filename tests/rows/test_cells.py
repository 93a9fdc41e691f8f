"""`detect` on mixed tables, and `cells` and `clean` through Polars, SQL and the command."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.running import invoke
from tests.support.scenes import assert_same_verdicts, flagged
from tests.support.surfaces import query, refused
from trials.wrong_cells import catch_of, tamper

ORDERS, RIGHT = po.make_orders(6000), po.make_orders(6000, errors=False)
WRONG = {(row, c.name) for c in ORDERS for row in c.ne_missing(RIGHT[c.name]).arg_true()}
VIEWS = {
    "eager": lambda name, frame, **options: getattr(frame.outliers, name)(**options),
    "lazy": lambda name, frame, **options: getattr(po, name)(frame.lazy(), **options).collect(),
    "sql": query,
}


@pytest.fixture(params=VIEWS)
def view(request):
    return VIEWS[request.param]


def test_detect_flags_the_wrong_rows_and_no_others(surface):
    assert flagged(surface("detect", ORDERS)) == sorted({row for row, _ in WRONG})
    assert flagged(surface("detect", RIGHT)) == []


def test_cells_reports_only_the_wrong_cells_with_their_causes(view):
    cells = view("cells", ORDERS)
    assert cells.columns == [
        "row",
        "order_id",
        "column",
        "value",
        "expected",
        "cause",
        "given",
        "outlier_score",
    ]
    assert set(cells.select("row", "column").rows()) == WRONG
    assert sorted(cells["cause"]) == [
        "combination",
        "scale",
        "sentinel",
        "sign",
        "spelling",
        "swap",
        "swap",
    ]
    assert cells["outlier_score"].is_sorted(descending=True)
    assert cells["order_id"].equals(ORDERS["order_id"].gather(cells["row"]))
    for row, column, expected in cells.select("row", "column", "expected").rows():
        right = RIGHT[row, column]
        assert (
            expected == right
            if isinstance(right, str)
            else float(expected) == pytest.approx(right, rel=0.25)
        )
    assert "sku=" in cells.filter(cause="combination")["given"][0]


def test_clean_changes_nothing_but_the_reported_cells(view):
    cells = view("cells", ORDERS)
    nulled, repaired = ORDERS.clone(), RIGHT.clone()
    for row, column, cause in cells.select("row", "column", "cause").rows():
        nulled[row, column] = None
        if cause in ("sentinel", "combination"):
            repaired[row, column] = None
    assert_frame_equal(view("clean", ORDERS), nulled)
    assert_frame_equal(view("clean", ORDERS, how="expected"), repaired)
    kept = ORDERS.filter(~pl.row_index().is_in(cells["row"].cast(pl.UInt32).implode()))
    assert_frame_equal(view("clean", ORDERS, how="drop"), kept)


def test_a_table_with_no_rows_or_no_errors_keeps_its_schema(view):
    for rows in (RIGHT, RIGHT.clear()):
        assert view("cells", rows).schema == view("cells", ORDERS).schema
        assert_frame_equal(view("clean", rows), rows)


def test_a_model_finds_the_same_cells_one_row_at_a_time(view, tmp_path):
    po.fit(RIGHT, "detect").save(path := str(tmp_path / "orders.model"))
    rows = sorted({row for row, _ in WRONG})
    cells = view("cells", ORDERS, model=path)
    assert set(cells.select("row", "column").rows()) == WRONG
    alone = pl.concat(view("cells", ORDERS[row], model=path) for row in rows)
    assert_frame_equal(alone.drop("row"), cells.drop("row"), check_row_order=False)
    with refused("The model sets scale"):
        view("clean", ORDERS, model=path, scale="log")
    po.fit(RIGHT, "knmod").save(path)
    with refused("takes a detect model"):
        view("cells", ORDERS, model=path)


def test_a_new_product_is_no_error_but_its_broken_total_is():
    new = RIGHT[:2].with_columns(sku=99_999, price=8.5, total=pl.Series([8.5, 850]), quantity=1)
    assert po.cells(new, po.fit(RIGHT, "detect")).select("row", "column").rows() == [(1, "total")]


def test_a_wrong_price_is_found_although_the_total_follows_from_it():
    frame, row = RIGHT.clone(), RIGHT["sku"].arg_min()
    for name in ("price", "total"):
        frame[row, name] = frame[row, name] * 10
    cells = frame.outliers.cells()
    assert sorted(cells.select("row", "column", "cause").rows()) == [
        (row, "price", "scale"),
        (row, "total", "scale"),
    ]


def test_far_values_that_are_usual_for_a_rare_product_are_no_errors():
    random = np.random.default_rng(0)
    product = random.integers(0, 150, 30_000)
    quantity = np.where(
        product == 7, random.integers(3000, 20_000, 30_000), random.geometric(0.7, 30_000)
    )
    quantity[wrong := np.flatnonzero(product == 8)[0]] = 9000
    assert flagged(pl.DataFrame({"product": product, "quantity": quantity}).outliers.detect()) == [
        wrong
    ]


def test_order_and_units_change_nothing():
    order = np.random.default_rng(0).permutation(len(ORDERS))
    other = ORDERS[order].select(reversed(ORDERS.columns)).with_columns(pl.col("grams") / 28.35)
    assert_same_verdicts(other.outliers.detect(), ORDERS.outliers.detect()[order], rtol=1e-6)


def test_keys_with_very_many_values_and_rare_ones():
    random = np.random.default_rng(0)
    product = random.integers(0, 20_000, 100_000)
    price = random.lognormal(2, 1, 20_000)[product] * random.normal(1, 0.02, len(product))
    wrong = np.flatnonzero(np.bincount(product)[product] >= 6)[:50]
    price[wrong] *= 3
    found = flagged(pl.DataFrame({"product": product, "price": price}).outliers.detect())
    assert len(set(found) & set(wrong)) >= 48
    assert len(found) < 80


@pytest.mark.parametrize("share", [0.002, 0.02, 0.08])
def test_more_errors_are_found_as_surely_as_few(share):
    tampered = tamper(RIGHT, 0, share)
    flags = tampered.table.outliers.detect()["is_outlier"].to_numpy()
    assert flags[np.isin(tampered.kinds, ["scale", "sign", "sentinel", "spelling"])].mean() > 0.9
    assert catch_of(po.detect, tampered).false_share < 0.002


@pytest.mark.parametrize(
    "names",
    [["S", "M", "L", "XL", "XXL"], [f"store {n}" for n in range(1, 40)], ["Type A", "Type B"]],
)
def test_regular_values_that_resemble_each_other_are_not_misspelled(names):
    shares = 1 / np.arange(1, len(names) + 1) ** 2.0
    values = np.random.default_rng(0).choice(names, 20_000, p=shares / shares.sum())
    assert pl.DataFrame({"kind": values}).outliers.cells().is_empty()


def test_a_far_time_is_a_wrong_cell():
    frame = RIGHT.clone()
    frame[9, "ts"] = frame[9, "ts"].replace(year=1970)
    assert frame.outliers.cells().select("row", "column").rows() == [(9, "ts")]


@pytest.mark.usefixtures("in_empty_folder")
def test_the_command_gives_the_same():
    ORDERS.write_csv("orders.csv")
    assert "7 wrong cells in 6,000 rows" in invoke("cells", "orders.csv", "-o", "a.parquet").output
    assert_frame_equal(pl.read_parquet("a.parquet"), ORDERS.outliers.cells())
    RIGHT.write_csv("right.csv")
    invoke("fit", "right.csv", "-m", "detect", "-o", "m.model")
    invoke("clean", "orders.csv", "--model", "m.model", "--how", "expected", "-o", "b.parquet")
    assert_frame_equal(pl.read_parquet("b.parquet"), ORDERS.outliers.clean(how="expected"))
    assert invoke("clean", "orders.csv", "-o", "orders.csv").exit_code == 2


def test_the_chart_shows_the_blamed_column_against_its_context():
    frame = RIGHT.rename({"total": "total.net[eur]"})
    frame[[3, 4], "total.net[eur]"] = 9000
    chart = po.row_chart(frame.outliers.detect(suffix="_d"), suffix="_d").to_dict()
    assert chart["encoding"]["y"]["title"] == "total.net[eur]"
    assert chart["encoding"]["x"]["title"] in ("price", "quantity")
    assert sum(row["is_outlier"] for row in chart["datasets"][chart["data"]["name"]]) == 2
    assert po.row_chart(ORDERS.outliers.detect(), "ts", "country").to_dict()["title"][:2] == "6 "
