"""Counts, lasting changes and dates, alike in one call and from a model of the days before."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import polars_outliers as po
from tests.support.shops import AMOUNT, DAILY, ROW, change, day, found, on, shops
from trials.tampering import doubled_trade, f1


def next_day(frame, number, **options):
    """What a model of the days before it finds in one day."""
    start, end = day(number), day(number + 1)
    past = frame.filter(pl.col("ts") < start)
    model = po.fit(past, "collective", "amount", end=start, **DAILY, **options)
    return found(po.score(frame.filter(on(number)), model, start=start, end=end))


def with_sizes(days=56, **sizes):
    counts = np.full(days, 300.0)
    counts[[int(name[1:]) for name in sizes]] = list(sizes.values())
    return shops(counts, 1, days)


def test_twice_the_trade_on_a_fifth_of_the_days():
    assert np.mean([f1(*doubled_trade(0.2, seed)) for seed in range(3)]) >= 0.9


def test_a_count_scores_the_same_from_a_model():
    frame, period = with_sizes(d55=600), {"start": day(55), "end": day(56)}
    model = po.fit(frame.filter(~on(55)), "collective", "amount", end=day(55), **DAILY)
    whole = po.collective(frame, "amount", end=day(56), **DAILY)
    alone = po.score(frame.filter(on(55)), model, **period)
    assert found(alone) == found(whole) != {}
    assert alone["outlier_score"][0] == pytest.approx(whole["outlier_score"][-1], rel=0.02)


def test_the_first_days_are_judged_by_later_ones(collective):
    assert list(found(collective(with_sizes(d2=700, d9=0), "amount", **DAILY))) == [(0, 2), (0, 9)]


def test_a_nearly_empty_day_among_uneven_ones():
    frame = shops(np.append(1500 * np.random.default_rng(0).lognormal(0, 0.3, 56), 20), 1, 57)
    assert "rows, usually about 1," in next_day(frame, 56)[0, 56]


@pytest.mark.parametrize(("rows", "flagged"), [(300, False), (100, True)])
def test_a_month_end_is_expected(rows, flagged):
    sizes = [300 if day(number + 1).day == 1 else 100 for number in range(177)]
    assert day(177).day == 1
    assert bool(next_day(shops([*sizes[:-1], rows], 1, 177), 176)) == flagged


@pytest.mark.parametrize("sizes", [[3], [300, 0]])
def test_an_empty_day_that_is_usual(sizes):
    assert next_day(shops(sizes, 1, 100).filter(~on(99)), 99) == {}


def test_small_groups_that_are_all_silent_at_once():
    frame = shops(7, 30).filter(pl.col("ts").dt.date() != day(40).date())
    flagged = found(po.collective(frame, "amount", **DAILY))
    assert sum(number == 40 for _, number in flagged) == 30


@pytest.mark.parametrize("stray", [datetime(1970, 1, 1), datetime(2099, 1, 1)])
def test_a_stray_time_changes_no_other_verdict(collective, stray):
    frame = with_sizes(d0=30, d20=0, d30=30, d55=30)
    result = collective(pl.concat([frame, frame[:1].with_columns(ts=stray)]), "amount", **DAILY)
    assert list(found(result)) == [(0, 20), (0, 30)]
    assert result.filter(window_start=stray)["n_rows"].to_list() == [1]
    assert len(result) == 57


def test_empty_windows_of_a_sparse_table_are_not_laid_out(collective):
    frame = shops(5)
    assert collective(frame, "amount", **DAILY | {"every": "1ms"})["n_rows"].sum() == len(frame)


@pytest.mark.parametrize("what", ["shape", "count"])
def test_a_lasting_change_is_reported_for_a_week_unless_accepted(what):
    frame = change(shops(300, 1, 140), on(*range(120, 140)), amount=AMOUNT * 2)
    frame = frame if what == "shape" else shops([300] * 120 + [700] * 20, 1, 140)
    flagged = found(po.collective(frame, "amount", **DAILY))
    assert list(flagged) == [(0, number) for number in range(120, 127)]
    assert [bool(next_day(frame, number)) for number in (120, 126, 127)] == [True, True, False]
    accept = str(day(122).date())
    flagged = found(po.collective(frame, "amount", accept=accept, **DAILY))
    assert list(flagged) == [(0, 120), (0, 121)]
    assert [next_day(frame, number, accept=accept) for number in (122, 123)] == [{}, {}]


def test_another_fault_shows_during_a_new_normal():
    frame = change(shops(300, 1, 140), on(*range(120, 140)), amount=AMOUNT * 2)
    frame = change(frame, on(133) & (ROW % 2 == 0), amount=19.99)
    assert list(found(po.collective(frame, "amount", **DAILY)))[7:] == [(0, 133)]


def test_far_values_stay_a_fault_until_accepted():
    frame = change(shops(300, 1, 140), on(*range(120, 140)), amount=AMOUNT * 1e6)
    assert len(found(po.collective(frame, "amount", **DAILY))) == 20
    assert len(found(po.collective(frame, "amount", accept=day(123), **DAILY))) == 3


@pytest.mark.parametrize(
    ("options", "days"),
    [
        ({}, [30, 40, 49]),
        ({"direction": "up"}, [30]),
        ({"direction": "down"}, [40, 49]),
        ({"min_change": 0.75}, [30, 49]),
        ({"exclude": "2026-02-04/2026-02-14"}, [49]),
        ({"holidays": "JP"}, [30, 40]),
    ],
)
def test_options_about_counts_and_dates(collective, options, days):
    frame = with_sizes(d30=900, d40=120, d49=0)
    assert [number for _, number in found(collective(frame, "amount", **options, **DAILY))] == days
    model = po.fit(frame.filter(pl.col("ts") < day(29)), "collective", "amount", **DAILY)
    scored = po.score(frame.filter(pl.col("ts") >= day(29)), model, **options)
    assert [number for _, number in found(scored)] == days


def test_a_holiday_excuses_no_repeated_load_but_an_excluded_day_does():
    frame = shops(merchants=1)
    frame = pl.concat([frame, frame.filter(on(49))])
    assert list(found(po.collective(frame, "amount", holidays="JP", **DAILY))) == [(0, 49)]
    result = po.collective(frame, "amount", exclude=day(49).date(), **DAILY)
    assert result.row(49)[-3:] == (None, False, "not judged: excluded")


def test_a_model_does_not_learn_a_flagged_day():
    frame = change(shops(merchants=1), on(50, 52, 54, 55), amount=AMOUNT * 2)
    assert list(next_day(frame, 55)) == [(0, 55)]
