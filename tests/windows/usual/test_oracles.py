"""The compiled model against its own code run as Python, and against a slow, obvious one."""

import os
import subprocess
import sys

import numpy as np
import pytest

from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.usual import follow as following
from polars_outliers.windows.usual.lanes import JUDGED, PLAIN, TEACHES, Lanes, Rules, Times
from tests.support.lanes import RULES, varied_lanes
from tests.support.project import ROOT


@pytest.mark.parametrize("place", range(len(RULES)))
def test_python_and_machine_code_agree(place, monkeypatch):
    lanes, rules, found = varied_lanes(place, 130, with_noise=place % 3 == 2), RULES[place], []
    for answer in (True, False):
        monkeypatch.setattr(following._STARTER, "should_interpret", lambda *_, own=answer: own)
        found.append(np.array(following.follow(lanes, rules)))
    np.testing.assert_allclose(*found, rtol=1e-6, atol=1e-7)
    slow, fast = (np.abs(bands[0]) > rules.threshold for bands in found)
    assert slow.any()
    assert (slow == fast).all()


def by_least_squares(values, strictness, first):
    """Each point against a line and weekdays, fitted anew to the earlier points that passed."""
    steps = np.arange(len(values))
    design = np.column_stack([steps, *(steps % 7 == day for day in range(7))])
    passed, found = list(range(first)), []
    for now in steps[first:]:
        weights = np.linalg.lstsq(design[passed], values[passed])[0]
        half_width = strictness * np.std(values[passed] - design[passed] @ weights, ddof=8)
        expected = design[now] @ weights
        found.append((expected, half_width, abs(values[now] - expected) > half_width))
        passed += [] if found[-1][2] else [now]
    return np.transpose(found)


@pytest.mark.parametrize("seed", range(3))
def test_a_line_with_weekdays_is_followed_as_least_squares_does(seed):
    steps, first, strictness = np.arange(400), 100, 4.5
    values = 0.2 * steps + 9 * (steps % 7 > 4) + np.random.default_rng(seed).normal(0, 1, 400)
    values[[150, 222, 223, 390]] += [12, -12, -12, 15]
    times = Times(steps, 0 * steps, np.full(400, JUDGED | TEACHES))
    lanes = Lanes(Groups.of_sizes([400]), values, times, np.array([1]), np.array([strictness]))
    scores, expected, low, high = np.array(following.follow(lanes, Rules(PLAIN)))[:, first:]
    slow_expected, half_width, flags = by_least_squares(values, strictness, first)
    assert np.flatnonzero(np.abs(scores) > 1).tolist() == np.flatnonzero(flags).tolist() != []
    assert np.abs(expected - slow_expected).mean() < 0.5
    assert 1 < np.median((high - low) / 2 / half_width) < 1.35  # wider, for its doubts


def test_small_work_in_a_fresh_installation_compiles_nothing(tmp_path):
    script = """
import polars_outliers as po
from polars_outliers.windows.usual.follow import _follow
from tests.support.feeds import BROKEN
assert "scale" in po.monitor(BROKEN, time="ts", every="1d")["kind"]
assert not _follow.signatures"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=ROOT, check=True)
    assert not list(tmp_path.rglob("*.nbc"))
