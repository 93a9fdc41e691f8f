"""A finding about an identifier, a free text or a second time: one value fills it."""

from typing import Any

import polars as pl

from polars_outliers.windows.monitor.judge import (
    Judge,
    Metric,
    explained,
    in_angles,
    only_where,
    share_of_rows,
    to_share,
)
from polars_outliers.windows.usual.lanes import PLAIN, Rules

_LEAST_RISE = 0.3  # as an angle: from 0.3% to 12%. One large order is less.
_FEWEST_ROWS, _LONGEST_VALUE = 10, 60


def sentinel(judge: Judge, commonest: pl.DataFrame, name: str, dtype: pl.DataType) -> pl.DataFrame:
    rules = Rules(PLAIN, _LEAST_RISE, is_fault=True, side=1)
    metric = Metric(
        "sentinel", name, "share of the commonest value", rules, to_share, 30 * judge.columns
    )
    found = judge.of_cells(
        metric, *in_angles(*(judge.per_cell(commonest, one) for one in ("n", "of")))
    )
    value = pl.col("value")
    if dtype in (pl.Date, pl.Datetime):
        value = value.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d %H:%M:%S")
    elif dtype == pl.Binary:
        value = value.bin.encode("hex")
    own = commonest.select(pl.col("cell").cast(pl.Int64), value.cast(pl.String), "n")
    found = found.join(own, "cell", "left", maintain_order="left").with_columns(
        values=pl.concat_list("value")
    )

    def reason(row: dict[str, Any]) -> str:
        return f"{name} has one value, {row['value'][:_LONGEST_VALUE]!r}, in {share_of_rows(row)}"

    return explained(only_where(found, pl.col("n") >= _FEWEST_ROWS), reason)
