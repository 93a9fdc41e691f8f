"""A scene gets one verdict from the library, SQL, a model and a check."""

from datetime import timedelta

import polars as pl
import pytest

import polars_outliers as po
from tests.support.running import DAYS, START, changed, check, day, feed, save
from tests.support.surfaces import query

LAST = 28
IS_LAST = pl.col("day") == LAST
SCENES = {
    "clean": (feed(29), False),
    "clean and small": (feed(29, 6), False),
    "a small day at 1e9": (changed(feed(29, 6), [LAST], 1e9), True),
    "a lone row at 1e9": (changed(feed(29, 1), [LAST], 1e9), True),
    "a small day times a million": (changed(feed(29, 6), [LAST], pl.col("amount") * 1e6), True),
    "an empty day in a small feed": (feed(29, 6).filter(~IS_LAST), True),
    "an empty day in a large feed": (feed(29, 500).filter(~IS_LAST), True),
    "a Monday that is always empty": (feed(29).filter(pl.col("day") % 7 > 0), False),
    "a shifted day": (changed(feed(29), [LAST], pl.col("amount") + 8), True),
    "a day loaded twice": (pl.concat([feed(29), feed(29).filter(IS_LAST)[1:]]), True),
    "a nearly empty day": (feed(29).filter(~IS_LAST | (pl.col("id") % 20 == 0)), True),
    "a stuck day": (changed(feed(29, 24), [LAST], 91.0), True),
}


@pytest.mark.parametrize("name", SCENES)
def test_the_last_day(name, in_empty_folder):
    (rows, strange), last = SCENES[name], START + timedelta(LAST)
    daily, period = {"time": "ts", "every": "1d"}, {"start": day(0), "end": day(LAST + 1)}
    results = [
        po.collective(rows, "amount", **daily, **period),
        query("collective", rows, "amount", **daily, **period),
    ]
    if rows.height > 29:  # single rows make no distribution to fit
        model = po.fit(rows.filter(~IS_LAST), "collective", "amount", **daily)
        results.append(po.score(rows.filter(IS_LAST), model, start=day(LAST), end=day(LAST + 1)))
    for result in results:
        assert result.filter("is_outlier")["window_start"].to_list() == [last] * strange
    save(rows)
    for keys in (DAYS, DAYS | {"baseline": "4w"}):
        ran = check(keys, as_of=LAST + 1)
        starts = [finding["window_start"] for finding in ran.only["findings"]]
        assert (ran.code == 1, starts) == (strange, [last.isoformat()] * strange)
