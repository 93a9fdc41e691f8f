"""Categories in the space where whole rows are compared.

The rows of a rare level, or of a rare mix of levels, would be a small cluster far from the rest.
That is no anomaly, so their categories count as missing, and they are judged on their numbers.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups

_FEWEST_ROWS, _ROOTS = 40, 1.5  # twice the default k, and more than KNMOD's largest cluster


class Levels(NamedTuple):
    dimensions: Ints  # each is 1 for one level, and otherwise 0
    shares: Floats  # (level, group)
    least_share: Floats  # per group

    @classmethod
    def of(cls, numbers: Floats, dimensions: Ints, groups: Groups) -> "Levels":
        rows = np.maximum(groups.sizes, 1)
        shares = groups.sum(numbers[dimensions].T == 1).T / rows
        return cls(dimensions, shares, np.maximum(_FEWEST_ROWS, _ROOTS * np.sqrt(rows)) / rows)

    def hide_rare(self, numbers: Floats, groups: Groups) -> None:
        """`numbers` is (dimension, row). A row that has no other value keeps its levels."""
        if not len(self.dimensions):
            return
        expected = np.ones(numbers.shape[1])
        for dimension, shares in zip(self.dimensions, self.shares, strict=True):
            expected *= np.where(numbers[dimension] == 1, groups.per_row(shares), 1.0)
        rare = np.flatnonzero(expected < groups.per_row(np.minimum(self.least_share, 0.5)))
        others = np.delete(numbers[:, rare], self.dimensions, axis=0)
        numbers[np.ix_(self.dimensions, rare[~np.isnan(others).all(axis=0)])] = np.nan
