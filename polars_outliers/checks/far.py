"""Windows whose values all lie far beyond those of the others, or are stuck at one.

The collective detector knows a value only by its bin, so in a window of a few rows 1e9 looks no
stranger than the top of the usual range. A check must not pass that.
"""

import polars as pl

from polars_outliers.columns.names import by_name

_FEWEST_WINDOWS, _ROWS_TO_BREAK_A_FLAT_LINE = 5, 5
_SUSPECT_WIDTHS, _FAR_WIDTHS = 5, 10
_ROWS_TO_BE_STUCK = 12


def extremes(names: list[str]) -> list[pl.Expr]:
    """What `far_windows` needs to know of each window."""
    return [
        getattr(by_name(name), end)().cast(pl.Float64).alias(f"__po_{end} {place}")
        for place, name in enumerate(names)
        for end in ("min", "max")
    ]


def far_windows(census: pl.DataFrame, names: list[str], keys: list[str]) -> pl.DataFrame:
    """The rows of `census` that are far from their group's other rows, with `outlier_reason`."""

    def per_group(value: pl.Expr) -> pl.Expr:
        return value.over(*map(by_name, keys)) if keys else value

    def beyond(widths: int) -> pl.Expr:
        margin = widths * (pl.col("__po_to") - pl.col("__po_from"))
        return (low > pl.col("__po_to") + margin) | (high < pl.col("__po_from") - margin)

    found = [census.clear().with_columns(outlier_reason=pl.lit(None, pl.String))]
    for place, name in enumerate(names):
        low, high = (pl.col(f"__po_{end} {place}").fill_nan(None) for end in ("min", "max"))
        suspect = pl.col("__po_suspect")
        varies = pl.col("__po_to") > pl.col("__po_from")
        lone_break = (per_group(suspect.sum()) == 1) & (
            (pl.col("n_rows") >= _ROWS_TO_BREAK_A_FLAT_LINE) | (not keys)
        )
        # Where other windows are often constant, or the value is a usual one, it may be chance.
        stuck = (low == high) & (pl.col("n_rows") >= _ROWS_TO_BE_STUCK)
        stuck &= per_group((low == high).sum()) == 1
        stuck &= ~low.is_between(per_group(low.quantile(0.25)), per_group(high.quantile(0.75)))
        far = (
            census.lazy()
            .filter(per_group(low.count()) >= _FEWEST_WINDOWS)
            .with_columns(
                __po_from=per_group(low.quantile(0.25)), __po_to=per_group(high.quantile(0.75))
            )
            .with_columns(__po_stuck=stuck)
            .with_columns(__po_suspect=beyond(_SUSPECT_WIDTHS) | pl.col("__po_stuck"))
            .with_columns(
                __po_from=per_group(low.filter(~suspect).min()),
                __po_to=per_group(high.filter(~suspect).max()),
            )
            .filter(pl.col("__po_stuck") | (beyond(_FAR_WIDTHS) & (varies | lone_break)))
            .collect()
        )
        reasons = [
            f"{name} {_span(least, most)}, usually {_span(start, end)}"
            for least, most, start, end in far.select(low, high, "__po_from", "__po_to").rows()
        ]
        found.append(
            far[census.columns].with_columns(outlier_reason=pl.Series(reasons, dtype=pl.String))
        )
    return pl.concat(found)


def _span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(f"{value:.10g}" for value in (low, high)))
