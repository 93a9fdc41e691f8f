"""`monitor` beside the z-score recipe: python -m benchmarks incidents"""

from datetime import timedelta

import numpy as np
import polars as pl

from benchmarks.harness import DATA, has_data, header, row
from trials.feeds import DAY, clean_feeds, harder, held_out_feeds, real_feeds
from trials.incidents import alerts, broken, incidents, measure, monitor, z_scores

_FAULTS = ("no load", "some rows again", "nulls", "another unit", "another unit in a segment")
_FAULTS += ("a sentinel", "another format", "another zone")


def means(watch, feeds):
    outcomes = [one[1:] for feed in feeds for one in measure(watch, feed, seed=1)]
    return np.mean(outcomes, axis=0)


def lasting(feed, name, nights=30):
    """On how many nights of a fault it is reported."""
    first = feed.rows.select(DAY.min()).item() + timedelta(150)
    days = [first + timedelta(night) for night in range(nights)]

    def tamper(day):  # the same fault on each night
        return incidents(feed, np.random.default_rng(0))[name][0](day)

    found = monitor(broken(feed.rows, days, tamper))
    found = found.filter(kind=incidents(feed, None)[name][1])["window_start"].dt.date()
    return len(set(found) & set(days))


def main():
    if has_data():
        tuned, others = list(real_feeds(DATA)), list(held_out_feeds(DATA))
        sets = {feed.name: [feed] for feed in tuned}
        sets |= {f"{feed.name}, made harder": list(harder(feed)) for feed in tuned}
        sets |= {f"{feed.name} (held out)": [feed] for feed in others}
        sets["those two with all five (held out)"] = [list(harder(one, 1))[-1] for one in others]
        header("Feed", "Caught", "Named", "Findings", "Alerts", "z-scores: caught", "Alerts")
        for name, feeds in sets.items():
            (*shares, rate), recipe = means(monitor, feeds), means(z_scores, feeds)
            ours = (*(f"{share:.2f}" for share in shares), f"{rate:.1f}")
            row(name, *ours, f"{recipe[0]:.2f}", f"{recipe[-1]:.1f}")
        header("A fault of 30 nights", *(feed.name for feed in tuned))
        for name in _FAULTS:
            row(name, *(lasting(feed, name) for feed in tuned))
    header("Clean feed", "Alerts in 100 nights")
    rates = [
        (name, alerts(monitor(rows, **options), rows)[1])
        for seed in (10, 11, 12)
        for name, rows, options in clean_feeds(seed=seed)
    ]
    table = pl.DataFrame(rates, ["feed", "rate"], orient="row")
    for name, rate in table.group_by("feed", maintain_order=True).mean().rows():
        row(name, f"{rate:.1f}")
