"""Findings about the share of a category's steady values."""

import numpy as np
import polars as pl

from polars_outliers.runtime.arrays import Floats
from polars_outliers.windows.monitor.judge import (
    Judge,
    Metric,
    explained,
    in_angles,
    only_where,
    share_of_rows,
    to_share,
    with_lanes,
)
from polars_outliers.windows.monitor.of_rows import segment_of
from polars_outliers.windows.usual.lanes import FEWEST_POINTS, PLAIN, Rules

_LEAST_SHARE_MOVE = 0.13  # as an angle: from 10% to 3.6% or 19%

value, n, of = pl.col("value"), pl.col("n"), pl.col("of")


def shares(judge: Judge, values: pl.DataFrame, name: str, expected_rows: Floats) -> pl.DataFrame:
    """A steady value's share. If the other values kept their rows, it is that segment's volume."""
    is_common = (pl.len() > FEWEST_POINTS) & ((n / of).max() >= np.sin(_LEAST_SHARE_MOVE) ** 2)
    lanes, points = judge.dense(values.select("cell", value, n, of), ["value"], is_common)
    cells = points["cell"].to_numpy()
    metric = Metric(
        "distribution",
        name,
        "share of rows",
        Rules(PLAIN, _LEAST_SHARE_MOVE),
        to_share,
        100 * judge.columns,
    )
    measured = judge.of_lanes(
        metric,
        lanes,
        cells,
        *in_angles(points["n"].to_numpy(), judge.per_cell(values, "of")[cells]),
    )
    points = points.with_columns(
        is_steady=(
            (n > 0).cum_sum() - (n > 0) >= 0.4 * pl.int_range(pl.len()).clip(FEWEST_POINTS * 2)
        ).over("lane")
    )
    found = measured.filter("flagged")
    found = found.hstack(
        points[found["place"]].select("is_steady", segment=segment_of(name))
    ).filter("is_steady", pl.col("observed") > 0)
    now, usual, cells = pl.col("observed"), pl.col("expected"), found["cell"].to_numpy()
    growth = pl.Series(judge.feed.rows[cells] / np.maximum(expected_rows[cells], 1))
    of_the_rest = (growth * (1 - now) / (1 - usual)).log().abs()
    found = found.with_columns(
        is_volume=(2 * of_the_rest < growth.log().abs()).fill_null(False)
        & ((now > usual) == (growth > 1)),
    )
    found = found.sort(
        "is_volume",
        (now / usual.clip(1e-3)).log().abs() * (now - usual).abs(),
        "segment",
        descending=True,
    ).unique("cell", keep="first")
    by_volume = with_lanes(found.filter("is_volume"), measured)
    cells = by_volume["cell"].to_numpy()
    by_volume = by_volume.with_columns(
        kind=pl.lit("volume"),
        column=None,
        observed=pl.Series(judge.feed.rows[cells]) * now,
        expected=pl.Series(expected_rows[cells]) * usual,
        low=None,
        high=None,
        metric=pl.lit("rows"),
    )
    by_volume = only_where(by_volume, judge.matters(now, usual))
    return pl.concat(
        [
            explained(
                by_volume,
                lambda row: (
                    f"about {row['observed']:,.0f} rows where {row['segment']}, "
                    f"expected about {row['expected']:,.0f}"
                ),
            ),
            explained(
                with_lanes(found.filter(~pl.col("is_volume")), measured),
                lambda row: f"{row['segment']} in {share_of_rows(row)}",
            ),
        ]
    )
