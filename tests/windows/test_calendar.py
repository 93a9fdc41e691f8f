"""Windows where clocks skip an hour, a midnight or a whole day."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import polars_outliers as po


@pytest.mark.parametrize(
    ("zone", "around", "every", "key"),
    [
        ("Pacific/Apia", (2011, 12, 30), "1d", "%F"),
        ("America/Sao_Paulo", (2018, 11, 4), "1d", "%F"),
        ("America/Havana", (2018, 11, 4), "1d", "%F"),
        ("America/Asuncion", (2023, 10, 1), "1mo", "%Y-%m"),
        ("Europe/London", (2026, 3, 29), "1w", "%G-%V"),
        ("Europe/London", (2026, 10, 25), "1h", "%F %H %z"),
    ],
)
def test_each_row_falls_in_its_local_window(zone, around, every, key):
    times = [datetime(*around, tzinfo=UTC) + timedelta(hours=n) for n in range(-900, 900)]
    rows = pl.DataFrame({"ts": times, "x": 1.0})
    result = po.collective(rows, "x", time="ts", every=every, time_zone=zone, output="rows")
    local = [time.astimezone(ZoneInfo(zone)).strftime(key) for time in times]
    assert [start.strftime(key) for start in result["window_start"]] == local
    assert result["window_start"].n_unique() == len(set(local))


def test_start_may_be_a_midnight_that_never_was():
    times = pl.datetime_range(date(2018, 11, 1), date(2018, 11, 20), "1h", eager=True)
    rows = pl.DataFrame({"ts": times.dt.replace_time_zone("UTC"), "x": 1.0})
    options = {"every": "1d", "time_zone": "America/Sao_Paulo", "start": "2018-11-04"}
    first = po.collective(rows, "x", time="ts", **options).row(0, named=True)
    assert (str(first["window_start"]), first["n_rows"]) == ("2018-11-04 01:00:00-02:00", 23)


@pytest.mark.parametrize("edge", [{"end": "9999-12-31"}, {"start": date.min}])
def test_a_placeholder_for_an_open_end_is_refused(edge):
    with pytest.raises(po.OptionError, match="Leave one out"):
        po.collective(po.make_transactions(1000), "amount", time="ts", every="1d", **edge)
