"""Bring the content of an older model file up to the present format."""

from statistics import NormalDist

import numpy as np
import polars as pl

from polars_outliers.bound import Content
from polars_outliers.runtime.arrays import Floats
from polars_outliers.windows.usual.lanes import JUDGED, TEACHES

_CYCLES = 8  # weeks of counts: enough for a rhythm and a spread


def from_format_1(content: Content) -> Content:
    method, state = content["method"], content.get("state", {})
    if method in ("knn", "lof", "inflo", "cof"):
        reach, spread = state.pop("reach"), state.pop("spread")
        state |= {"k_distance": reach, "density": 1 / spread, "chaining": spread}
    if method != "collective":  # nothing is impossible or rare, and no cell has a model of its own
        nothing = np.zeros_like(content["scales"]["centre"])
        ends = np.full((2, len(content["columns"]["features"]), nothing.shape[1]), np.inf)
        ends[0] = -np.inf
        content["scales"] |= {"unit": nothing, "regular": nothing}
        content["columns"]["roles"] = {}
        none = np.empty(0, np.int64)
        content["levels"] = {"dimensions": none, "shares": nothing[:0], "least_share": nothing[0]}
        content |= {"limits": {"ends": ends, "blocks": ends * np.nan}, "cells": None}
        content |= {"default_cuts": content["cuts"], "ellipsoid": None, "overall": None}
    else:
        _collective_from_format_1(content)
    return content


def _collective_from_format_1(content: Content) -> None:
    """It kept no repeats, extremes or names of categories, so it knows none."""
    groups, kinds = len(content.pop("repeats_are_rare")), content["kinds"]
    unknown, none = np.full((2, groups), np.nan), np.zeros(groups, np.int64)
    ranges = {"usual": unknown, "middle": unknown, "suspects": none, "constant": none}
    content["ranges"] = [ranges] * len(kinds)
    content["repeats"] = dict.fromkeys(("share", "rows", "spread"), unknown[0])
    content["names"] = [pl.DataFrame(schema={"name": pl.String})] * len(kinds)
    content["history"] = _counts_like(*content.pop("volume"))
    for shapes in content["shapes"]:
        for kind, bins in zip(kinds, shapes["bins"], strict=True):
            bins["origins"] = np.zeros(len(bins["shifts"]))
            if kind != "category":
                round_to_float32(bins)


def _counts_like(expected: Floats, variance: Floats) -> Content:
    """A history of counts with each (group, phase)'s expected count and variance of logarithms."""
    cycle = expected.shape[1]
    cycles = max(_CYCLES, -(-_CYCLES * 7 // cycle))
    quantiles = np.array([NormalDist().inv_cdf((at + 0.5) / cycles) for at in range(cycles)])
    deviations = np.random.default_rng(0).permuted(np.tile(quantiles[:, None], cycle), axis=0)
    counts = expected[:, None] * np.exp(np.sqrt(variance)[:, None] * deviations)
    counts = np.rint(counts).reshape(len(expected), -1)
    known = ~np.isnan(counts)
    steps = np.nonzero(known)[1]
    return {
        "offsets": np.append(0, np.cumsum(known.sum(axis=1))),
        "is_rife": np.zeros(len(expected), bool),
        "counts": counts[known],
        "steps": steps,
        "days": np.zeros(len(steps), np.int8),
        "marks": np.full(len(steps), JUDGED | TEACHES, np.int8),
    }


def round_to_float32(bins: Content) -> None:
    """Format 1 had finer codes. Where one could round either way, its bin takes both."""
    from polars_outliers.windows.collective.codes import code_steps  # it loads numba

    widths = 1 << bins["shifts"][:, None]
    for name, slack in (("lows", -1), ("highs", widths), ("modes", 0)):
        steps = code_steps(codes := bins[name])
        rounded = (codes + slack + steps // 2) // steps * steps
        bins[name] = np.where((bins["coarse"] > 0) & (steps > widths), rounded, codes)


MIGRATIONS = {1: from_format_1}  # each to the next format
