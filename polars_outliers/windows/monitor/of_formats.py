"""Findings about the form of a text: its letter case, pattern or length."""

from typing import Any

import polars as pl

from polars_outliers.columns.numbers import percent
from polars_outliers.windows.monitor.judge import (
    Judge,
    Metric,
    explained,
    in_angles,
    to_share,
    with_lanes,
)
from polars_outliers.windows.monitor.of_categories import BULK_ROWS
from polars_outliers.windows.usual.lanes import PLAIN, Rules

_USUAL_FORM = 0.02
_LONGEST_EXAMPLE = 60

value, n, of = pl.col("value"), pl.col("n"), pl.col("of")


def formats(
    judge: Judge, table: pl.DataFrame, name: str, values: pl.DataFrame | None
) -> pl.DataFrame:
    """`values` are the column's own, if it is a category."""
    is_bulk = (n >= BULK_ROWS) & (n >= _USUAL_FORM * of)
    lanes, points = judge.dense(table, ["aspect", "value"], is_bulk.any())
    cells, rules = points["cell"].to_numpy(), Rules(PLAIN, least=0.14, is_fault=True, side=1)
    metric = Metric("format", name, "share of one form", rules, to_share, 30 * judge.columns)
    measured = judge.of_lanes(
        metric, lanes, cells, *in_angles(points["n"].to_numpy(), judge.per_cell(table, "of")[cells])
    )
    found = measured.filter("flagged")
    found = found.hstack(
        points[found["place"]].select("aspect", value, "distinct", "example", "group")
    )
    now, usual = pl.col("observed"), pl.col("expected")
    # One new value is no new form, unless it is an old one spelled another way.
    is_form = (
        pl.col("distinct").sum().over("cell", "aspect") > 1 if values is not None else pl.lit(True)
    )
    is_form |= pl.Series(
        [_is_variant(row, values) for row in found.iter_rows(named=True)], dtype=pl.Boolean
    )
    is_form &= (usual < _USUAL_FORM) | ((now > usual + 0.4) & (pl.col("distinct") >= BULK_ROWS))
    is_form &= ~pl.Series(
        [_has_grown(row, table) for row in found.iter_rows(named=True)], dtype=pl.Boolean
    )
    found = found.with_columns(is_form=is_form).filter(
        pl.col("is_form").first().over("lane", "first")
    )
    found = found.with_columns(
        share=(now - usual).sum().over("cell", "aspect"),
        rank=pl.col("aspect").replace_strict({"case": 1.04, "pattern": 1.02, "length": 1.0}),
    )
    found = found.sort(pl.col("share") * pl.col("rank"), now, value, descending=True).unique(
        "cell", keep="first"
    )

    def reason(row: dict[str, Any]) -> str:
        change = row["aspect"].replace("case", "letter case")
        share, example = percent(row["share"]), row["example"][:_LONGEST_EXAMPLE]
        return f"{name} has another {change} in {share} of rows, as in {example!r}"

    found = found.with_columns(metric=pl.format("share with {} '{}'", "aspect", value))
    return explained(with_lanes(found, measured), reason)


def _is_variant(row: dict[str, Any], values: pl.DataFrame | None) -> bool:
    if values is None or row["example"] is None:
        return False
    earlier = values.filter(pl.col("cell") < row["first"], value != row["example"])[
        "value"
    ].unique()
    plain = (
        pl.concat([earlier, pl.Series([row["example"]])])
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"[\W_]", "")
    )
    return plain[-1] in plain[:-1]


def _has_grown(row: dict[str, Any], table: pl.DataFrame) -> bool:
    """Running numbers gain a digit."""
    if row["aspect"] != "length" or not any(map(str.isdigit, row["example"] or "")):
        return False
    return not table.filter(
        pl.col("cell") < row["first"], aspect="length", value=str(int(row["value"]) - 1)
    ).is_empty()
