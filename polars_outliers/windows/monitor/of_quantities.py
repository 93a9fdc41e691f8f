"""Findings about a quantity: its size, an odd value that fills it, and its distribution."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_outliers.columns.numbers import about, are_placeholders, exactly
from polars_outliers.runtime.arrays import Bools, Ints
from polars_outliers.runtime.groups import Groups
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
from polars_outliers.windows.monitor.measures import PARTS, SEGMENT_ROWS, Measures
from polars_outliers.windows.monitor.of_rows import segment_of
from polars_outliers.windows.usual.lanes import FEWEST_POINTS, PLAIN, Rules

_LEAST_FACTOR, _LEAST_IN_A_SEGMENT = 1.1, 3.0
_SEGMENT_DOUBT = 1.4
_LEAST_OF_ITS_SHARE = 0.33
_STEADY = 0.7  # of the earlier windows, for a segment to be judged
_MOST_OF_THE_ROWS = 0.85  # past this, a segment is the whole table
_BULK_ROWS, _BULK_SHARE, STUCK_SHARE = 4, 0.008, 0.15
_FAR_WIDTHS, _FAR_FACTOR = 10.0, 20.0  # from the usual middle 80%
_EARLIER = 112  # windows
_ROWS_OF_A_CONSTANT = 20  # fewer may be equal by chance
_LEAST_SHIFT, _LEAST_IN_A_TAIL = 0.3, 0.8  # in half widths of the middle 80%
_PART_NAMES = ("lowest 5%", "lower third", "middle third", "upper third", "highest 5%")


def scale(judge: Judge, measures: Measures, name: str, place: int) -> Iterator[pl.DataFrame]:
    numbers, method = measures.numbers[name], judge.method
    least = max(np.log(_LEAST_FACTOR), np.log1p(method.min_change))
    rules = Rules(PLAIN, least, is_fault=True, side=method.side)
    sized, scatter = judge.per_cell(numbers, "sized"), judge.per_cell(numbers, "scatter")
    # A few rows show too little of their own scatter.
    doubt = 3 / np.maximum(sized, 1) * _has_varied(judge.feed.rows, judge.feed.groups)
    noise = 1.15 * (scatter + doubt) / np.sqrt(np.maximum(sized, 1))
    metric = Metric("scale", name, "typical size", rules, _exp, 3 * judge.columns)
    whole = judge.of_cells(metric, judge.per_cell(numbers, "size"), np.nan_to_num(noise, nan=1.0))
    rules = rules._replace(least=max(np.log(_LEAST_IN_A_SEGMENT), least))
    metric = metric._replace(rules=rules, tests=300 * judge.columns, doubt=_SEGMENT_DOUBT)
    parts = [
        _in_segments(judge, metric, values, category, f"size {place}")
        for category, values in measures.values.items()
    ]
    if parts and len(segments := pl.concat(found for found, _ in parts)):
        best = segments.sort("weight", "segment", descending=[True, False]).unique(
            "cell", keep="first"
        )
        # Where some category's segments have all changed, so has the table.
        best = best.filter(
            (pl.col("share") < _MOST_OF_THE_ROWS)
            | ~pl.col("cell").is_in(whole.filter("flagged")["cell"].implode())
        )
        moved = (pl.col("observed") / pl.col("expected")).log().abs()
        of_whole = whole.filter("flagged").select("cell", whole=moved)
        best = best.join(of_whole, "cell", "left").filter(
            moved > 1.3 * pl.col("whole").fill_null(0)
        )
        whole = only_where(whole, ~pl.col("cell").is_in(best["cell"].implode()))
        for found, measured in parts:
            if len(own := best.join(found, ["cell", "segment"], "semi")):
                yield explained(with_lanes(own, measured), _scale_reason)
    yield explained(whole, _scale_reason)


def _has_varied(rows: Ints, groups: Groups) -> Bools:
    """If not, as in a table of daily metrics, a size's own past tells all of its noise."""
    changes = np.cumsum((rows > 0) & (rows != groups.per_row(np.append(rows, 0)[groups.starts])))
    return changes > groups.per_row(np.append(changes, 0)[groups.starts])


def _exp(logs: Any) -> Any:
    return np.exp(np.minimum(logs, 700))


def _in_segments(
    judge: Judge, metric: Metric, values: pl.DataFrame, category: str, size: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Per cell, the category's largest segment that changed, and the `share` of all that did.

    Also what was measured.
    """
    groups, lane = judge.feed.groups, ("group", "value")
    points = values.filter(pl.col(f"n of {size}") >= SEGMENT_ROWS, pl.col(size).is_finite()).select(
        "cell", "value", "n", "of", sized=f"n of {size}", size=pl.col(size).cast(pl.Float64).log()
    )
    points = points.with_columns(group=groups.ids[points["cell"].to_numpy()])
    points = points.filter(pl.len().over(lane) > FEWEST_POINTS).sort(*lane, "cell")
    lanes = Groups.of_sizes(
        points.select(pl.struct(lane).rle().struct.field("len")).to_series().to_numpy()
    )
    cells, rows = points["cell"].to_numpy().astype(np.int64), points["sized"].to_numpy()
    measured = judge.of_lanes(metric, lanes, cells, points["size"].to_numpy(), 0.5 / np.sqrt(rows))
    found = measured.filter("flagged")
    places = found["place"].to_numpy()
    filled = np.cumsum(judge.feed.rows > 0)
    is_steady = lanes.positions[places] >= _STEADY * (
        filled[cells[places]] - filled[cells[lanes.starts[lanes.ids[places]]]]
    )
    # A segment with far less than its usual share may have another mix of rows.
    shares = rows / points["of"].to_numpy()
    before = np.cumsum(shares) - shares
    earlier = (before - lanes.per_row(before[lanes.starts]))[places]
    is_steady &= shares[places] * lanes.positions[places] >= _LEAST_OF_ITS_SHARE * earlier
    found = found.hstack(
        points[places].select(segment=segment_of(category), share=pl.col("n") / pl.col("of"))
    ).filter(is_steady)
    weight = pl.col("share") * (pl.col("observed") / pl.col("expected")).log().abs()
    more = pl.len().over("cell").cast(pl.Int64) - 1
    found = found.sort("share", "segment", descending=[True, False]).with_columns(
        pl.col("share").sum().over("cell"), weight=weight.sum().over("cell") * 0.97**more, more=more
    )
    return found.unique("cell", keep="first"), measured


def _scale_reason(row: dict[str, Any]) -> str:
    factor = row["observed"] / row["expected"]
    power = 10 ** round(np.log10(factor))
    factor = power if power != 1 and abs(np.log(factor / power)) < 0.15 else factor
    change = (
        f"{about(float(f'{factor:.2g}') if factor > 2 else factor)} times"
        if factor > 0.5
        else f"1/{about(float(f'{1 / factor:.2g}'))} of"
    )
    where = f" where {row['segment']}" if row.get("segment") else ""
    where += f" and in {row['more']} more" if row.get("more") else ""
    return f"{row['column']} is {change} its usual size{where}"


def sentinel(judge: Judge, measures: Measures, name: str) -> pl.DataFrame:
    """Its `share` is its own, over that of the usual commonest value."""
    numbers, value, n = measures.numbers[name].sort("cell"), pl.col("value"), pl.col("n")
    numbers = numbers.with_columns(
        group=judge.feed.groups.ids[numbers["cell"].to_numpy()], top=pl.col("top") / n
    )
    # A long look back, so that a lasting fault does not become the usual range.
    earlier = {
        f"usual {name}": pl.col(name)
        .shift()
        .rolling_quantile(share, window_size=_EARLIER, min_samples=1)
        .over("group")
        for name, share in {
            "low": 0.1,
            "high": 0.9,
            "least": 0.1,
            "greatest": 0.9,
            "top": 0.9,
            "n": 0.5,
        }.items()
    }
    repeated = measures.repeated[name].join(
        numbers.select("cell", "least", "greatest", of=n, **earlier), "cell"
    )
    numbers, share = numbers.select("cell", of=n), n / pl.col("of")
    repeated = repeated.rename({"usual top": "top"})
    # In a sparse column the middle is one value.
    is_sparse = pl.col("usual low") == pl.col("usual high")
    low = pl.when(is_sparse).then("usual least").otherwise("usual low")
    high = pl.when(is_sparse).then("usual greatest").otherwise("usual high")
    reach = _FAR_WIDTHS * (high - low)
    is_far = (value < low - reach) | (
        value > pl.max_horizontal(high + reach, _FAR_FACTOR * high * (low < high))
    )
    is_far &= (low < high) | (pl.col("usual n") >= _ROWS_OF_A_CONSTANT)
    is_extreme = (value == pl.col("least")) | (value == pl.col("greatest"))
    is_odd = (
        pl.Series(are_placeholders(repeated["value"].to_numpy()))
        | (value == 0)
        | (is_extreme & is_far)
    )
    is_odd |= (share >= STUCK_SHARE) & (share > 2 * pl.col("top")) & (n >= 2 * _BULK_ROWS)
    repeated = repeated.with_columns(is_odd=is_odd & (n >= _BULK_ROWS) & (share >= _BULK_SHARE))
    lanes, points = judge.dense(repeated, ["value"], pl.col("is_odd").any())
    cells = points["cell"].to_numpy()
    rules = Rules(PLAIN, least=0.08, is_fault=True, side=1)
    metric = Metric("sentinel", name, "share of one value", rules, to_share, 3 * judge.columns)
    angles, noise = in_angles(points["n"].to_numpy(), judge.per_cell(numbers, "of")[cells])
    # A value that was never listed has less noise than a usual share.
    measured = judge.of_lanes(metric, lanes, cells, angles, 0.6 * noise)
    found = measured.filter("flagged")
    found = found.hstack(
        points[found["place"]].select(value.cast(pl.String).cast(pl.Float64), "is_odd", "top")
    )
    found = found.filter(pl.col("is_odd").first().over("lane", "first") | pl.col("is_odd"))
    found = found.sort("score", "value", descending=True).unique("cell", keep="first")
    found = found.with_columns(
        values=pl.concat_list(value.cast(pl.String)),
        share=pl.col("observed") / pl.col("top"),
        metric="share of " + value.cast(pl.String).str.strip_suffix(".0"),
    )
    return explained(
        with_lanes(found, measured),
        lambda row: f"{name} is {exactly(row['value'])} in {share_of_rows(row)}",
    )


def distribution(
    judge: Judge, measures: Measures, name: str, centre: float, spread: float
) -> Iterator[pl.DataFrame]:
    numbers, tests = measures.numbers[name], 30 * judge.columns
    rows = judge.per_cell(numbers, "n")

    def to_units(scaled: Any) -> Any:
        return centre + spread * np.sinh(np.clip(scaled, -80, 80))

    for place, (start, stop) in enumerate(pairwise(PARTS)):
        rules = Rules(PLAIN, _LEAST_SHIFT if stop - start > 0.1 else _LEAST_IN_A_TAIL)
        metric = Metric(
            "distribution", name, f"mean of the {_PART_NAMES[place]}", rules, to_units, tests
        )
        values = np.where(
            rows * (stop - start) >= 2, judge.per_cell(numbers, f"part {place}"), np.nan
        )
        yield explained(
            judge.of_cells(metric, values, 0.4 / np.sqrt(rows * (stop - start))), _part_reason
        )
    metric = Metric(
        "distribution", name, "share negative", Rules(PLAIN, least=0.1), to_share, tests
    )
    yield explained(
        judge.of_cells(metric, *in_angles(judge.per_cell(numbers, "negative"), rows)),
        lambda row: f"{name} is negative in {share_of_rows(row)}",
    )


def _part_reason(row: dict[str, Any]) -> str:
    gap, part = row["observed"] - row["expected"], row["metric"].removeprefix("mean of ")
    now, usual = about(row["observed"], gap), about(row["expected"], gap)
    return f"{part} of {row['column']} is about {now}, usually {usual}"
