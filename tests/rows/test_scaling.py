"""Robust scaling against its description in docs/row-detectors.md."""

import numpy as np
import pytest

from polars_outliers.rows.scaling import measure_scales
from polars_outliers.runtime.groups import Groups

COLUMNS = {
    "normal": lambda random, rows: random.normal(5, 2, rows),
    "heavy tails": lambda random, rows: random.standard_cauchy(rows),
    "mostly zero": lambda random, rows: random.exponential(1, rows) * (random.random(rows) < 0.2),
    "two modes": lambda random, rows: random.normal(100 * (random.random(rows) < 0.5)),
    "counts": lambda random, rows: random.poisson(2, rows).astype(float),
}


def slow_scale(values):
    values = np.sort(values[~np.isnan(values)])
    median = np.quantile(values, 0.5, method="lower")
    deviations = np.abs(values - median)
    cap = 3 * np.quantile(deviations[deviations > 0], 0.75, method="lower")
    spread = np.sqrt(np.mean(np.minimum(deviations, cap) ** 2))
    steps = np.sort(np.diff(values[((0.05 + 0.9 * np.arange(33) / 32) * len(values)).astype(int)]))
    within_modes = np.minimum(steps, 4 * steps[23]).sum() / 2 if steps[16] else np.inf
    return median, max(min(spread, within_modes), spread / 50)


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_groups_centre_and_spread(kind):
    random, groups = np.random.default_rng(0), Groups.of_sizes([41, 200, 1001])
    column = COLUMNS[kind](random, 1242)
    column[random.random(1242) < 0.1] = np.nan
    scales = measure_scales(column[None], groups, "robust", np.empty(0, int))
    expected = [slow_scale(part) for part in np.split(column, groups.offsets[1:-1])]
    np.testing.assert_allclose(np.vstack([scales.centre, scales.spread]).T, expected)
