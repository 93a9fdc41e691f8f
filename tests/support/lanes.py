"""Lanes and rules of every sort, to compare two ways of following them."""

import numpy as np

from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.usual.lanes import (
    ACCEPTED,
    AMOUNT,
    COUNT,
    JUDGED,
    LAST_WORKDAY,
    MONTH_END,
    PLAIN,
    TEACHES,
    Lanes,
    Rules,
    Times,
)

RULES = [
    Rules(AMOUNT, drifts=True),
    Rules(COUNT, 0.1, drifts=True, threshold=1.5),
    Rules(PLAIN, 0.01, is_fault=True, side=1),
    Rules(AMOUNT, is_fault=True, longest_upper_tail=1.0, side=-1, threshold=0.7),
    Rules(COUNT, min_change=0.3),
    Rules(PLAIN),
]


def varied_lanes(seed, points, with_noise=False):
    random, at = np.random.default_rng(seed), np.arange(points)

    def steady(spread=0.05):
        return 100 * np.exp(spread * random.standard_t(4, points))

    half = points // 2
    values = [
        steady() * np.resize([1, 1, 1, 1, 1.3, 0.5, 0], points),
        steady() * np.where((at > half) & (at < half + 15), 3, 1) * 1.004**at,
        steady() * np.where((at > points // 4) & (at % 5 == 0), 4, 1),
        steady() * np.where(at % 30 == 29, 3, 1),
        steady() * ((at < half) | (at > half + 5)) * np.where(at == points - 9, -1, 1),
        np.where(random.random(points) < 0.1, random.choice([np.nan, np.inf, 0], points), steady()),
        random.poisson(1.5, points),
        random.normal(0, 5, points),
        np.where(at == points - 5, 9, 7),
        np.zeros(points),
    ]
    count = len(values)
    gaps = np.where(random.random((count, points)) < 0.03, random.integers(0, 9, points), 1)
    gaps[::2] = gaps[3] = 1
    steps = gaps.cumsum(axis=1).ravel() - 1
    a_day = np.resize([1, 1, 1, 1, 1, 4, 0] if seed % 2 else [1], count)
    days = np.where(steps % 30 == 29, MONTH_END, steps % 30 + 1) * (a_day.repeat(points) == 1)
    odd_marks = [0, JUDGED, TEACHES, JUDGED | TEACHES | ACCEPTED]
    marks = random.choice([JUDGED | TEACHES, *odd_marks], len(steps), p=[0.94, *[0.015] * 4])
    marks |= LAST_WORKDAY * (steps % 90 == 88)
    return Lanes(
        Groups.of_sizes([points] * count),
        np.concatenate(values),
        Times(steps, days, marks),
        a_day,
        random.uniform(3.5, 4.5, len(steps) if with_noise else 1),
        random.uniform(0.01, 0.05, len(steps) * with_noise),
    )
