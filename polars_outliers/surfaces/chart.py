"""A picture of one window against its usual distribution."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_outliers.detectors.base import Columns
from polars_outliers.windows.collective.options import Collective

if TYPE_CHECKING:
    import altair as alt


def window_chart(
    frame: pl.DataFrame | pl.LazyFrame, value: Columns, *, window: Mapping[str, Any], **options: Any
) -> "alt.VConcatChart":
    """Chart one window's distribution beside the usual one. Needs the `chart` extra (Altair).

    Args:
        frame, value, options: As given to `collective`.
        window: The window's keys and `window_start`, such as `result.row(0, named=True)`.
    """
    try:
        import altair as alt
    except ImportError as error:
        raise ImportError("window_chart needs Altair: pip install altair") from error
    from polars_outliers.windows.collective.plan import make_plan
    from polars_outliers.windows.collective.results import named_distributions

    plan = make_plan(frame.collect_schema(), Collective.from_options(value, **options))
    shares = named_distributions(frame, plan, window)
    series = ["usual", "this window"]
    panels = [
        alt.Chart(part.unpivot(series, index="bin"), width=640, height=220)
        .mark_bar()
        .encode(
            x=alt.X("bin:N", sort=part["bin"].to_list(), title=str(column)).axis(labelAngle=-35),
            xOffset=alt.XOffset("variable:N", sort=series),
            y=alt.Y("value:Q", title="share of rows").axis(format="%"),
            color=alt.Color("variable:N", title=None).scale(
                domain=series, range=["#9aa5b1", "#d1495b"]
            ),
        )
        for (column,), part in shares.group_by("column", maintain_order=True)
    ]
    return alt.vconcat(*panels, title=window.get("outlier_reason" + plan.options.suffix) or "")
