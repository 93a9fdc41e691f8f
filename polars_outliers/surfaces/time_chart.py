"""A picture of metrics over time, with their bands and findings."""

import math
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_outliers.errors import ColumnError
from polars_outliers.options import Columns
from polars_outliers.surfaces.chart import FLAGGED, USUAL, load_altair
from polars_outliers.surfaces.frames import require_frame
from polars_outliers.surfaces.time_panels import Panel, time_panels

if TYPE_CHECKING:
    import altair as alt

_OBSERVED = "#243b53"
_MARGIN = 0.08  # of the axis, above and below
_SKEWED = 10  # heights of the usual points' range, past which a linear axis hides them


def time_chart(
    result: pl.DataFrame | pl.LazyFrame,
    value: str | None = None,
    *,
    time: str | None = None,
    group_by: Columns | None = None,
    suffix: str = "",
) -> "alt.VConcatChart":
    """Chart metrics over time, with their bands and findings. Needs the `chart` extra (Altair).

    Each metric has a panel, those with the highest findings first, up to 12. To see others, filter
    the result.

    Args:
        result: What `series` returned, or `monitor` with `output="metrics"`.
        value: For `series`, by default the only numeric column. For `monitor`, the column whose
            metrics to show; by default, all.
        time: For `series`, by default the only Date or Datetime column.
        group_by: For `series`, its keys.
        suffix: That of the result columns.

    Example:
        >>> metrics = po.monitor(payments, time="ts", every="1d", output="metrics")
        >>> po.time_chart(metrics, "amount").save("amount.html")
    """
    alt = load_altair("time_chart")
    require_frame(result, "time_chart")
    panels, count = time_panels(result.lazy().collect(), value, time, group_by, suffix)
    if not panels:
        raise ColumnError("The result has no row with a time, so there is nothing to chart.")
    title = f"{len(panels)} of {count:,} metrics" * (len(panels) < count)
    charts = (_draw(alt, panel, 280 if count == 1 else 130) for panel in panels)
    return alt.vconcat(*charts, title=title).resolve_scale(x="shared")


def _draw(alt: Any, panel: Panel, height: int) -> Any:
    points, time = panel.points, pl.col("time")
    scale = _scale(points)
    x = alt.X("time:Q", title=None).scale(zero=False, nice=False)
    if not points["time"].dtype.is_integer():  # as UTC, so that no browser's zone moves them
        x = alt.X("time:T", title=None).scale(type="utc").axis(format=_time_format(points["time"]))
        time = time.dt.epoch("ms")
    table = points.select(
        time,
        pl.col("observed", "expected", "low", "high").fill_nan(None).clip(*scale["domain"]),
        "flagged",
        at=pl.col("time").cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", ""),
        reason=pl.coalesce("reason", pl.col("observed").round_sig_figs(6).cast(pl.String)),
    )

    def y(name: str) -> Any:
        return alt.Y(f"{name}:Q", title=None, scale=scale).axis(**_ticks(scale))

    base, tips = alt.Chart().encode(x=x), ["at:N", alt.Tooltip("reason:N", title="value")]
    return alt.layer(
        base.mark_area(color=USUAL, opacity=0.35).encode(y=y("low"), y2="high:Q"),
        base.mark_line(color=USUAL, strokeWidth=1).encode(y=y("expected")),
        base.mark_line(color=_OBSERVED, strokeWidth=1.2).encode(y=y("observed")),
        base.mark_circle(color=FLAGGED, size=55).encode(
            y=y("observed"),
            opacity=alt.condition("datum.flagged", alt.value(1), alt.value(0)),
            tooltip=tips,
        ),
        data=table,
        width=720,
        height=height,
        title=alt.Title(panel.title, anchor="start", fontSize=12),
    )


def _time_format(times: pl.Series) -> str:
    span = times[-1] - times[0]
    return "%b %Y" if span > timedelta(365) else "%b %d" if span > timedelta(14) else "%b %d %H:%M"


def _ticks(scale: dict[str, Any]) -> dict[str, Any]:
    """Vega spaces the ticks of a symlog axis as if it were linear."""
    if "constant" not in scale:
        return {"tickCount": 5}
    first, last = (math.log10(end) for end in (scale["constant"], scale["domain"][1]))
    decades = (10.0**power for power in range(math.ceil(first), math.floor(last) + 1))
    return {"values": [0, *decades], "format": ",~r", "labelOverlap": True}


def _scale(points: pl.DataFrame) -> dict[str, Any]:
    """For the values and the band at its usual width. What is beyond is drawn at the edge."""
    numbers = pl.col("observed", "low", "high")
    finite = points.select(pl.when(numbers.is_finite()).then(numbers).name.keep())
    observed = finite["observed"]
    edges = [finite[name].quantile(0.5) for name in ("low", "high")]

    def span(shares: tuple[float, float]) -> tuple[float, float]:
        ends: list[Any] = [
            end for end in (*map(observed.quantile, shares), *edges) if end is not None
        ]
        return min(ends, default=0.0), max(ends, default=0.0)

    (least, most), (low, high) = span((0.0, 1.0)), span((0.25, 0.75))
    if 0 < _SKEWED * (high - low) < most - least and least >= 0 and most > _SKEWED * high:
        return {"type": "symlog", "constant": high / 4, "domain": [0.0, 1.5 * most], "nice": False}
    margin = _MARGIN * ((most - least) or abs(most) or 1.0)
    floor = max(least - margin, 0.0) if least > 0 else least - margin
    return {"domain": [floor, most + margin], "nice": False, "zero": False}
