"""Break some days of a feed, and count what a monitor catches, names and raises for nothing."""

from typing import NamedTuple

import numpy as np
import polars as pl

import polars_outliers as po
from trials.feeds import DAY

WARM_DAYS, _DAYS_APART = 56, 23


def _part(share, random):
    return pl.int_range(pl.len()).shuffle(int(random.integers(1e6))) < share * pl.len()


def _set(name, where, value):
    return pl.when(where).then(value).otherwise(name).alias(name)


def incidents(feed, random):
    """By name: what it does to one day's rows, its kind and its column. Each call varies it."""
    amount, category, time = pl.col(feed.amount), pl.col(feed.category), pl.col("ts")
    in_segment = category == feed.segment

    def some(least, most):
        return _part(random.uniform(least, most), random)

    def one_of(*options):
        return options[random.integers(len(options))]

    def changed(name, where, value):
        return lambda day: day.with_columns(_set(name, where(), value()))

    def repeated(least, most):
        return lambda day: pl.concat([day, day.filter(some(least, most))])

    def respelled():
        return one_of(category.str.to_lowercase(), category + " ", "id:" + category)

    def moved():
        seconds = (time - time.dt.truncate("1d")).dt.total_seconds() + 3600 * one_of(-8, -5, 4)
        return time.dt.truncate("1d") + pl.duration(seconds=seconds.clip(0, 86_399))

    found = {
        "part of a load": (lambda day: day.filter(some(0.02, 0.25)), "volume", None),
        "no load": (lambda day: day.clear(), "volume", None),
        "a second load": (repeated(0.9, 1), "duplicates", None),
        "some rows again": (repeated(0.1, 0.3), "duplicates", None),
        "nulls": (
            changed(feed.amount, lambda: some(0.15, 0.95), lambda: None),
            "nulls",
            feed.amount,
        ),
        "another unit": (
            changed(feed.amount, lambda: True, lambda: amount * one_of(100, 10, 1000, 2.2, 0.01)),
            "scale",
            feed.amount,
        ),
        "another unit in a segment": (
            changed(feed.amount, lambda: in_segment, lambda: amount * one_of(100, 1000, 0.01)),
            "scale",
            feed.amount,
        ),
        "a sentinel": (
            changed(feed.amount, lambda: some(0.03, 0.3), lambda: one_of(-1, 9999, -999, 123456)),
            "sentinel",
            feed.amount,
        ),
        "a new value": (
            changed(feed.category, lambda: some(0.04, 0.2), lambda: pl.lit(one_of("ZZ", "QX"))),
            "new_value",
            feed.category,
        ),
        "a lost segment": (lambda day: day.filter(~in_segment), "lost_value", feed.category),
        "another format": (
            changed(feed.category, lambda: True, respelled),
            "format",
            feed.category,
        ),
    }
    if feed.rows.schema["ts"] != pl.Date:
        found["another zone"] = (changed("ts", lambda: True, moved), "timing", "ts")
    return found


def monitor(rows, **options):
    return po.monitor(rows, time="ts", every="1d", **options)


def z_scores(rows):
    """The usual recipe: over 3 deviations from the mean of 14 days, in any of some summaries."""
    summaries = {"rows": pl.len()}
    for name, dtype in rows.drop("ts").schema.items():
        column = pl.col(name).str.len_chars() if dtype == pl.String else pl.col(name)
        own = (column.null_count() / pl.len(), column.mean(), column.min(), column.max())
        summaries |= {f"{name} {place}": one.cast(pl.Float64) for place, one in enumerate(own)}
    days = rows.group_by(window_start=DAY).agg(**summaries).sort("window_start")
    days = days.upsample("window_start", every="1d").with_columns(pl.col("rows").fill_null(0))
    now = pl.exclude("window_start")
    before = now.shift()
    is_far = (now - before.rolling_mean(14, min_samples=7)).abs() > 3 * before.rolling_std(
        14, min_samples=7
    ) + 1e-9
    nothing = dict.fromkeys(("kind", "column", "segment"), pl.lit(None, pl.String))
    return days.filter(pl.any_horizontal(is_far)).select("window_start", **nothing)


def alerts(findings, rows):
    """The days with a finding after the warm-up, and how many that is in 100."""
    first, last = rows.select(first=DAY.min(), last=DAY.max()).row(0)
    days = {day for day in findings["window_start"].dt.date() if (day - first).days > WARM_DAYS}
    return days, 100 * len(days) / ((last - first).days - WARM_DAYS)


def ordinary_days(feed, alerted):
    days = feed.rows.group_by(day=DAY).agg(
        pl.len(), share=(pl.col(feed.category) == feed.segment).mean()
    )
    is_usual = (pl.col("len") / pl.median("len")).is_between(0.7, 1.5) & (pl.col("share") >= 0.03)
    chosen = [days["day"].min() + (WARM_DAYS - _DAYS_APART + 1) * np.timedelta64(1, "D").item()]
    for day in sorted(set(days.filter(is_usual, pl.col("day") < pl.max("day"))["day"]) - alerted):
        if (day - chosen[-1]).days >= _DAYS_APART:
            chosen.append(day)
    return chosen[1:]


def broken(rows, days, tamper):
    parts = [rows.filter(~DAY.is_in(days)), *(tamper(rows.filter(day == DAY)) for day in days)]
    return pl.concat(parts, how="vertical_relaxed").sort("ts")


class Outcome(NamedTuple):
    incident: str
    caught: float
    named: float
    findings: float  # for each incident that was caught
    alerts: float


def measure(watch, feed, seed=0):
    alerted, rate = alerts(watch(feed.rows), feed.rows)
    days = ordinary_days(feed, alerted)
    for name, (tamper, kind, column) in incidents(feed, np.random.default_rng(seed)).items():
        found = watch(broken(feed.rows, days, tamper)).with_columns(
            day=pl.col("window_start").dt.date()
        )
        found = found.filter(pl.col("day").is_in(days))
        named = found.filter(pl.col("column").eq_missing(column), kind=kind)
        if name.endswith("in a segment"):
            named = named.filter(segment=f"{feed.category}={feed.segment}")
        caught, right = found["day"].n_unique(), named["day"].n_unique()
        yield Outcome(
            name, caught / len(days), right / len(days), len(found) / max(caught, 1), rate
        )
