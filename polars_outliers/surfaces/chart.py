"""A picture of one window against its usual distribution."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_outliers.errors import OptionError
from polars_outliers.methods import bind, make_method
from polars_outliers.options import Columns
from polars_outliers.surfaces.frames import require_frame

if TYPE_CHECKING:
    import altair as alt

USUAL, FLAGGED = "#9aa5b1", "#d1495b"


def load_altair(caller: str) -> Any:
    try:
        import altair
    except ImportError as error:
        raise ImportError(f"{caller} needs Altair: pip install altair") from error
    return altair


def window_chart(
    frame: pl.DataFrame | pl.LazyFrame, value: Columns, *, window: Mapping[str, Any], **options: Any
) -> "alt.VConcatChart":
    """Chart one window's distribution beside the usual one. Needs the `chart` extra (Altair).

    Args:
        frame: The rows, as given to `collective`.
        value: The columns whose distribution is compared.
        window: The window's keys and `window_start`, such as `result.row(0, named=True)`.
        options: The other options of `collective`.

    Example:
        >>> daily = {"time": "ts", "every": "1d"}
        >>> day = po.collective(payments, "amount", **daily).row(3, named=True)
        >>> po.window_chart(payments, "amount", window=day, **daily).save("day.html")
    """
    alt = load_altair("window_chart")
    require_frame(frame, "window_chart")
    bound = bind(make_method("collective", value, **options), frame.collect_schema())
    suffix, judgement = bound.method.suffix, bound.judge(frame.lazy())
    names = [*bound.keys, *(name + suffix for name in bound.unit_of_row())]
    if absent := [name for name in names if name not in window]:
        raise OptionError(f"window must give {absent[0]!r}. Pass a row of the collective result.")
    wanted = {name: window[name] for name in names}
    if (shares := judgement.distributions(pl.DataFrame([wanted]))) is None:
        raise OptionError(f"There is no window {wanted} with enough rows to have a distribution.")
    series = ["usual", "this window"]
    panels = [
        alt.Chart(part.unpivot(series, index="bin"), width=640, height=220)
        .mark_bar()
        .encode(
            x=alt.X("bin:N", sort=part["bin"].to_list(), title=str(column)).axis(labelAngle=-35),
            xOffset=alt.XOffset("variable:N", sort=series),
            y=alt.Y("value:Q", title="share of rows").axis(format="%"),
            color=alt.Color("variable:N", title=None).scale(domain=series, range=[USUAL, FLAGGED]),
        )
        for (column,), part in shares.group_by("column", maintain_order=True)
    ]
    return alt.vconcat(*panels, title=window.get("outlier_reason" + suffix) or "")
