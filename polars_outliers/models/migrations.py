"""Bring the content of an older model file up to the present format."""

import numpy as np

from polars_outliers.bound import Content


def from_format_1(content: Content) -> Content:
    method, state = content["method"], content.get("state", {})
    if method in ("knn", "lof", "inflo", "cof"):
        reach, spread = state.pop("reach"), state.pop("spread")
        state |= {"k_distance": reach, "density": 1 / spread, "chaining": spread}
    if method == "collective":  # it kept neither its gaps nor its extremes, so it knows none
        groups = len(content["repeats_are_rare"])
        unknown, none = np.full((2, groups), np.nan), np.zeros(groups, np.int64)
        ranges = {"usual": unknown, "middle": unknown, "suspects": none, "constant": none}
        content |= {"reliable": none > 0, "ranges": [ranges] * len(content["kinds"])}
    return content


MIGRATIONS = {1: from_format_1}  # each to the next format
