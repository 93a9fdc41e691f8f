"""Findings about a category: values that came or went."""

from typing import Any

import numpy as np
import polars as pl

from polars_outliers.columns.numbers import percent
from polars_outliers.windows.monitor.judge import (
    Judge,
    Metric,
    explained,
    in_angles,
    only_where,
    to_share,
    with_lanes,
)
from polars_outliers.windows.monitor.measures import BULK_SHARE, SEGMENT_ROWS
from polars_outliers.windows.usual.lanes import FEWEST_POINTS, PLAIN, Rules

BULK_ROWS, _SEEN_SHARE = 5, 0.002
_KNOWN_WINDOWS, _REMEMBERED = 3, 56  # a value seen in so many of so many is not new
_STEADY_WINDOWS, _MOST_ABSENT = 40, 1
_LOST_DRAWS = 11.0  # chance leaves none once in 60,000
_DOUBT = 10  # windows: a spread from few may be far too small
_OPENING = 2  # windows, in which all values are new
_NAMED = 3

value, n, of, number = pl.col("value"), pl.col("n"), pl.col("of"), pl.col("number")
_LANE = ("group", "value")


def in_sequence(
    judge: Judge, values: pl.DataFrame, kind: str, name: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The values lane after lane, and the windows that have any. `number` counts a group's."""
    feed, dates, on_holidays = judge.feed, judge.dates, kind == "new_value"
    skipped = (dates.excluded if on_holidays else dates.excluded | dates.holidays)[feed.slots]
    values = values.select(pl.col("cell").cast(pl.Int64), value, n, of).filter(
        ~skipped[values["cell"].to_numpy()]
    )
    windows = values.select("cell", of).unique("cell").sort("cell")
    cells = windows["cell"].to_numpy()
    windows = windows.with_columns(group=feed.groups.ids[cells], era=judge.eras(kind, name)[cells])
    windows = windows.with_columns(number=pl.int_range(pl.len()).over("group"))
    return values.join(windows.drop("of"), "cell").sort(*_LANE, "cell"), windows


def new_values(judge: Judge, values: pl.DataFrame, name: str) -> pl.DataFrame:
    seen, windows = in_sequence(
        judge,
        values.filter((n >= _SEEN_SHARE * of) | (n == n.max().over("cell"))),
        "new_value",
        name,
    )
    opens = (number.diff() != 1).fill_null(True) | pl.struct(_LANE).ne_missing(
        pl.struct(_LANE).shift()
    )
    enough = (
        pl.when(number < _KNOWN_WINDOWS * 7)
        .then(number.shift())
        .otherwise(number.shift(_KNOWN_WINDOWS))
    )
    era_before = windows.select("cell", before=pl.col("era").shift().over("group"))
    seen = seen.join(era_before, "cell", maintain_order="left").with_columns(
        run=opens.cum_sum(), is_known=(enough.over(_LANE) >= number - _REMEMBERED).fill_null(False)
    )
    began = {
        key: pl.col(key).first().over("run") for key in ("number", "cell", "before", "is_known")
    }
    new = seen.filter(
        ~began["is_known"],
        began["number"] >= _OPENING,
        number < began["number"] + judge.patience,
        pl.col("era") == began["before"],
    )
    ranked = new.filter(n >= BULK_ROWS).sort("n", "value", descending=[True, False])
    largest = ranked.group_by("cell").agg(
        n.first(),
        share=n.sum() / of.first(),
        names=value.cast(pl.String).head(_NAMED),
        count=pl.len(),
    )
    rules = Rules(PLAIN, least=0.09, is_fault=True, side=1)
    metric = Metric(
        "new_value", name, "share of the commonest new value", rules, to_share, 3 * judge.columns
    )
    angles, noise = in_angles(judge.per_cell(largest, "n", 0), judge.per_cell(windows, "of"))
    angles[windows.filter(number < _OPENING)["cell"].to_numpy()] = np.nan
    found = judge.of_cells(metric, angles, 0.6 * noise).join(
        largest, "cell", "left", maintain_order="left"
    )
    return explained(
        only_where(found, pl.col("observed") >= BULK_SHARE).with_columns(values="names"),
        lambda row: (
            f"{name} has the new value{_listed(row, values)} in {percent(row['share'])} of rows"
        ),
    )


def _listed(row: dict[str, Any], values: pl.DataFrame) -> str:
    names = ", ".join(map(repr if values["value"].dtype == pl.String else str, row["names"]))
    more = row["count"] - len(row["names"])
    return f"{'s' * (row['count'] > 1)} {names}{f' and {more:,} more' * (more > 0)}"


def lost_values(judge: Judge, values: pl.DataFrame, name: str) -> pl.DataFrame:
    """A gap in a value that has seldom had one, long enough that chance cannot explain it."""
    seen, windows = in_sequence(judge, values, "lost_value", name)
    last = _last_sightings(seen.filter(pl.len().over(_LANE) > FEWEST_POINTS))
    stop = pl.min_horizontal("back", number + 1 + pl.col("grace") + judge.patience)
    absent = last.select(
        *_LANE,
        "draws",
        "usual",
        "grace",
        "era",
        left=number,
        number=pl.int_ranges(number + 1, stop),
    ).explode("number")
    absent = absent.join(windows, ["group", "number", "era"]).sort(*_LANE, "number")
    cells, gap, draws = absent["cell"].to_numpy(), (*_LANE, "left"), pl.col("draws") * of
    # Chance leaves none of x draws once in exp(x). Gaps come in runs, so later windows count half.
    evidence = pl.when(grace=0).then((draws + draws.cum_sum().over(gap)) / 2).otherwise(draws)
    score = evidence / pl.Series(_LOST_DRAWS + np.log(judge.groups_at(cells)))
    lost = absent.with_columns(score=score.sqrt(), first=pl.col("cell").first().over(gap))
    lost = lost.filter(pl.col("score") > judge.threshold, number > pl.col("left") + pl.col("grace"))
    found = (
        lost.sort("usual", "value", descending=[True, False])
        .group_by("cell")
        .agg(
            pl.max("score"),
            pl.first("first"),
            expected=pl.sum("usual"),
            names=value.cast(pl.String).head(_NAMED),
            count=pl.len(),
            group=pl.first("group"),
            lost=value.sort(),
        )
    )
    found = found.with_columns(
        values="names",
        share="expected",
        observed=0.0,
        flagged=True,
        kind=pl.lit("lost_value"),
        column=pl.lit(name),
        metric=pl.lit("share of steady values"),
    )
    if len(found) and judge.method.output == "metrics":
        found = _with_shares_of_lost(found, seen, windows)
    return explained(
        found,
        lambda row: (
            f"{name} lacks the value{_listed(row, values)}, "
            f"usually {percent(row['expected'])} of rows"
        ),
    )


def _with_shares_of_lost(
    found: pl.DataFrame, seen: pl.DataFrame, windows: pl.DataFrame
) -> pl.DataFrame:
    """A lane for each set of values that was lost. It has no band: only an absence is judged."""
    found = found.sort("cell").with_columns(lane=pl.first("cell").over("group", "lost"))
    titles = pl.Series([f"share of the value{_listed(row, seen)}" for row in found.to_dicts()])
    found = found.with_columns(metric=titles).with_columns(pl.first("metric").over("lane"))
    lanes = found.select("lane", "group", value="lost").unique("lane")
    held = lanes.explode("value").join(seen, _LANE).group_by("lane", "cell").agg(n.sum())
    share = pl.when(n > 0).then(n / of)
    usual = share.rolling_median(_STEADY_WINDOWS, min_samples=1).forward_fill().shift()
    measured = (
        lanes.join(windows, "group")
        .join(held, ["lane", "cell"], "left")
        .sort("lane", "cell")
        .with_columns(observed=share.fill_null(0), expected=usual.over("lane"))
        .with_columns(first="cell", low=None, high=None, score=None)
    )
    return with_lanes(found, measured)


def _last_sightings(seen: pl.DataFrame) -> pl.DataFrame:
    """Of each regular value before a gap, with what was usual for it until then."""
    recent: dict[str, Any] = {"window_size": _STEADY_WINDOWS, "min_samples": 1}
    gaps, root = number.diff().fill_null(1) - 1, (n / of).sqrt()
    own = {
        "span": pl.int_range(1, pl.len() + 1).clip(upper_bound=_STEADY_WINDOWS),
        "absent": gaps.rolling_sum(**recent),
        "longest": gaps.rolling_max(**recent),
        "usual": (n / of).rolling_median(**recent),
        "rows": of.rolling_median(**recent),
        "steadiness": root.rolling_mean(**recent) / root.rolling_std(**recent),
        "back": number.shift(-1).fill_null(2**62),
    }
    span, absent = pl.col("span"), pl.col("absent")
    last = seen.with_columns(**{key: one.over(_LANE) for key, one in own.items()})
    last = last.filter(pl.col("back") > number + 1, span >= FEWEST_POINTS, absent <= 1.5 * span)
    # Rows come in baskets. The root of a count of x independent draws is 2 sqrt(x) deviations.
    independent = pl.col("steadiness") ** 2 / 4 / (1 + _DOUBT / span) / pl.col("rows")
    return last.filter(
        pl.col("usual") >= pl.max_horizontal(BULK_SHARE / 2, SEGMENT_ROWS / pl.col("rows"))
    ).with_columns(
        draws=pl.min_horizontal("usual", independent),  # for each row of the window
        # A value that is often away, as on weekends, may be so for somewhat longer.
        grace=pl.when(absent * _STEADY_WINDOWS <= _MOST_ABSENT * span)
        .then(0)
        .otherwise(2 * pl.col("longest") + 1),
    )
