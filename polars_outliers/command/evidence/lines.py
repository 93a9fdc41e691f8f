"""A check's metrics over time, as the paths of an SVG that is 1,000 wide and high."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns.numbers import about, percent
from polars_outliers.columns.results import WINDOW_START
from polars_outliers.command.evidence.cells import show
from polars_outliers.runtime.arrays import Bools, Floats
from polars_outliers.surfaces.time_panels import metric_titles, time_panels

_SIZE, _MARGIN = 1000, 70
_LAST_POINTS = 200  # more would not be told apart on a phone
_LOGARITHMIC = 12  # from this ratio, an even axis would flatten the band
_LABELS_APART = 0.16  # of the height
# What says most about a healthy feed comes first.
_TELLING = ("volume", "scale", "nulls", "duplicates")


class Line(NamedTuple):
    title: str
    observed: str
    expected: str
    band: str
    flagged: str
    levels: list[tuple[float, str]]  # from the top, as a share of the height
    first: str
    last: str
    is_logarithmic: bool


class Metrics:
    """The measurements of one check."""

    def __init__(self, metrics: pl.DataFrame) -> None:
        self._metrics = metrics.filter(pl.col(WINDOW_START).is_not_null())
        self._titles = metric_titles(self._metrics)

    def of_finding(self, finding: pl.DataFrame) -> Line | None:
        """Of `monitor`."""
        return self._line(metric_titles(finding).item())

    def of_window(self, start: int | None, reason: str | None) -> Line | None:
        """What was flagged in a window, for that reason if one is given."""
        found = self._in(start).filter(
            "is_outlier", reason is None or pl.col("outlier_reason") == reason
        )
        return self.of_finding(found.head(1)) if len(found) else None

    def has_no_rows(self, start: int | None) -> bool:
        return self._in(start)["n_rows"].max() == 0

    def others(self, blamed: Iterable[str], shown: Iterable[str], most: int) -> list[Line]:
        """Of the columns that are not `blamed`, but for the titles that are `shown` already."""
        kind, observed = pl.col("kind"), pl.col("observed")
        lanes = (
            self._metrics.select("kind", "column", "metric", "observed", title=self._titles)
            .filter(kind.is_in(_TELLING), ~pl.col("column").is_in([*blamed]).fill_null(False))
            .group_by("title", maintain_order=True)
            .agg(kind.first(), moves=observed.max() > observed.min())
            .filter(pl.col("moves") | (kind == "volume"), ~pl.col("title").is_in([*shown]))
            .sort(kind.cast(pl.Enum(_TELLING)), maintain_order=True)
        )
        return list(filter(None, map(self._line, lanes["title"].head(most))))

    def _in(self, start: int | None) -> pl.DataFrame:
        return self._metrics.filter(pl.col(WINDOW_START).dt.epoch("us").eq_missing(start))

    def _line(self, title: str | None) -> Line | None:
        own = self._metrics.filter(self._titles.eq_missing(title))
        if own.is_empty():
            return None
        (panel,), _ = time_panels(own.sort(WINDOW_START).tail(_LAST_POINTS))
        return _draw(panel.title, panel.points, own["metric"][0].startswith("share"))


def _draw(title: str, points: pl.DataFrame, is_share: bool) -> Line | None:
    observed, expected, low, high = (
        points[name].cast(pl.Float64).to_numpy() for name in ("observed", "expected", "low", "high")
    )
    if len(points) < 2 or not np.isfinite(observed).any():
        return None
    # The first bands are very wide, as are those of a quiet hour. They must not set the axis.
    later = slice(len(points) // 2, None)
    data, lows, highs = (
        _finite(observed, expected[later]),
        _finite(low[later]),
        _finite(high[later]),
    )
    usual = [np.quantile(own, at) for own, at in ((lows, 0.2), (highs, 0.8)) if len(own)]
    edges = _finite(data, np.array(usual), low[-1:], high[-1:])
    is_logarithmic = not is_share and 0 < _LOGARITHMIC * data.min() < data.max()
    scale: Callable[[Any], Any] = np.log if is_logarithmic else np.asarray
    edges = edges[edges > data.min() / _LOGARITHMIC] if is_logarithmic else edges
    bottom, top = scale(edges.min()), scale(edges.max())

    def y(values: Floats) -> Floats:
        share = (scale(np.clip(values, edges.min(), edges.max())) - bottom) / (top - bottom or 1)
        return _SIZE - _MARGIN - (_SIZE - 2 * _MARGIN) * share

    times = points["time"].to_physical().to_numpy().astype(float)
    x = _SIZE * (times - times[0]) / (times[-1] - times[0] or 1)

    def path(values: Floats) -> str:
        return "".join(f"M{_pairs(x[run], y(values[run]))}h0" for run in _runs(~np.isnan(values)))

    is_flagged = points["flagged"].to_numpy() & ~np.isnan(observed)
    levels: dict[str, float] = {}
    spread = float(np.ptp(edges))
    marked = (*_finite(observed)[-1:], *_finite(expected)[-1:], data.max(), data.min())
    for value in map(float, (*marked, edges.max(), edges.min())):
        at = float(y(np.array(value))) / _SIZE
        if all(abs(at - other) > _LABELS_APART for other in levels.values()):
            levels.setdefault(percent(value) if is_share else about(value, spread), at)
    return Line(
        title,
        path(observed),
        path(expected),
        "".join(
            f"M{_pairs(x[run], y(low[run]))} {_pairs(x[run][::-1], y(high[run])[::-1])}Z"
            for run in _runs(~np.isnan(low) & ~np.isnan(high))
        ),
        "".join(
            f"M{at:.0f},{up:.0f}h0"
            for at, up in zip(x[is_flagged], y(observed[is_flagged]), strict=True)
        ),
        [(at, label) for label, at in levels.items()],
        show(points["time"][0]),
        show(points["time"][-1]),
        bool(is_logarithmic),
    )


def _finite(*parts: Floats) -> Floats:
    values = np.concatenate(parts)
    return values[np.isfinite(values)]


def _runs(is_known: Bools) -> list[slice]:
    edges = np.flatnonzero(np.diff(is_known, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def _pairs(x: Floats, y: Floats) -> str:
    return " ".join(f"{at:.0f},{up:.0f}" for at, up in zip(x, y, strict=True))
