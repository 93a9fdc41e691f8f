"""A picture of flagged rows among the others."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_outliers.columns.names import expand
from polars_outliers.columns.results import is_result
from polars_outliers.errors import ColumnError
from polars_outliers.surfaces.chart import FLAGGED, USUAL, load_altair
from polars_outliers.surfaces.frames import require_frame
from polars_outliers.surfaces.roles import default_features

if TYPE_CHECKING:
    import altair as alt

_FLAGGED_ROWS, _OTHER_ROWS = 900, 4000  # together under Altair's limit of 5,000
_MOST_LEVELS = 30  # labels that fit on an axis
_SKEWED = 20  # ranges of the middle 80%, past which a linear axis hides the rows


def row_chart(
    result: pl.DataFrame | pl.LazyFrame,
    x: str | None = None,
    y: str | None = None,
    *,
    suffix: str = "",
) -> "alt.Chart":
    """Chart the flagged rows among a sample of the rest. Needs the `chart` extra (Altair).

    Args:
        result: What a row method returned.
        x: By default, the column that those reasons name most often after `y`.
        y: By default, the column that the reasons blame most often.
        suffix: That of the result columns.

    Example:
        >>> po.row_chart(payments.outliers.detect()).save("rows.html")
    """
    alt = load_altair("row_chart")
    require_frame(result, "row_chart")
    rows = result.lazy().collect()
    score, flag, reason = (
        rows[name].alias(name.removesuffix(suffix))
        for name in expand(
            rows.schema,
            [n + suffix for n in ("outlier_score", "is_outlier", "outlier_reason")],
            "row_chart",
        )
    )
    named = expand(rows.schema, [name for name in (x, y) if name], "x or y")
    others = flag.not_().arg_true()
    strangest = flag.arg_true()[score.filter(flag).arg_sort(descending=True)[:_FLAGGED_ROWS]]
    best = iter(name for name in _telling(rows, reason.gather(strangest), y) if name not in named)
    if not (y := y or next(best, None)):
        raise ColumnError("There is no column to chart. Give x and y.")
    x = x or next(best, None)
    shown = pl.concat([others.sample(min(len(others), _OTHER_ROWS), seed=0), strangest.reverse()])
    # Fixed names, since Vega-Lite reads dots and brackets in a name as a path.
    axes = {
        "x": rows[x].alias("x").gather(shown) if x else shown,
        "y": rows[y].alias("y").gather(shown),
    }
    axes = {name: _drawable(values.alias(name)) for name, values in axes.items()}
    table = pl.DataFrame([*axes.values(), flag.gather(shown), reason.gather(shown)])
    colours = alt.Scale(domain=[False, True], range=[USUAL, FLAGGED])
    return (
        alt.Chart(
            table, width=640, height=420, title=f"{flag.sum():,} of {len(rows):,} rows flagged"
        )
        .mark_circle()
        .encode(
            x=alt.X("x", title=x or "row", scale=_scale(axes["x"])),
            y=alt.Y("y", title=y, scale=_scale(axes["y"])),
            color=alt.Color("is_outlier:N", scale=colours, title="flagged"),
            size=alt.Size(
                "is_outlier:N", scale={"domain": [False, True], "range": [12, 60]}, legend=None
            ),
            tooltip=alt.Tooltip("outlier_reason:N", title="reason"),
        )
    )


def _telling(rows: pl.DataFrame, reasons: pl.Series, first: str | None) -> list[str]:
    """The column blamed most often, then those named beside it, then any other quantity."""
    names = sorted((name for name in rows.columns if not is_result(name)), key=len, reverse=True)
    blamed = [next((n for n in names if text.startswith(n + " ")), None) for text in reasons]
    by_blame = [name for name, _ in Counter(filter(None, blamed)).most_common()]
    first = first or next(iter(by_blame), None)
    own = [text for text, name in zip(reasons, blamed, strict=True) if name == first]
    beside = Counter(n for text in own for n in names if f" {n}=" in text or f"; {n} " in text)
    quantities = default_features(rows)
    context = sorted(beside, key=lambda name: (name not in quantities, -beside[name]))
    return list(dict.fromkeys([*by_blame[:1], *context, *by_blame, *quantities]))


def _drawable(values: pl.Series) -> pl.Series:
    if values.dtype.is_numeric() or values.dtype == pl.Duration:
        numbers = (values.dt.total_seconds() if values.dtype == pl.Duration else values).cast(
            pl.Float64
        )
        return numbers.set(~numbers.is_finite().fill_null(True), None)
    if values.dtype in (pl.Date, pl.Datetime):
        return values
    text = values.cast(pl.String)  # the last rows are the strangest
    return text.set(
        ~text.is_in(
            text.reverse().unique(maintain_order=True).head(_MOST_LEVELS).implode()
        ).fill_null(True),
        "(others)",
    )


def _scale(values: pl.Series) -> dict[str, Any]:
    if not values.dtype.is_numeric() or not values.count():
        return {}
    least, low, high, most = (values.quantile(share) or 0.0 for share in (0.0, 0.1, 0.9, 1.0))
    return {"type": "symlog" if most - least > _SKEWED * (high - low) else "linear", "zero": False}
