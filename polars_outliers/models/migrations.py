"""Bring the content of an older model file up to the present format."""

import numpy as np

from polars_outliers.bound import Content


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
    else:  # it kept neither its gaps nor its extremes, so it knows none
        groups = len(content["repeats_are_rare"])
        unknown, none = np.full((2, groups), np.nan), np.zeros(groups, np.int64)
        ranges = {"usual": unknown, "middle": unknown, "suspects": none, "constant": none}
        content |= {"reliable": none > 0, "ranges": [ranges] * len(content["kinds"])}
    return content


MIGRATIONS = {1: from_format_1}  # each to the next format
