"""The rows on which contexts are chosen. Their order in the table does not matter."""

import numpy as np

from polars_outliers.detectors.cells.marginals import LOG, RAW, fit_marginal, standardise
from polars_outliers.detectors.cells.pairs import Pairs, find_pairs
from polars_outliers.detectors.cells.regression import WILD, shortlists
from polars_outliers.detectors.cells.table import TIME_KEYS, CellTable
from polars_outliers.runtime.arrays import Bools, Ints, Records, read_only
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.threads import run_tasks

_LEAST_COVERAGE = 0.25  # of the rows, for a key to be worth trying
_LEAST_REPEATS = 0.05  # of a quantity's sampled rows, for it to reach that
MOST_VALUES = 32  # as the days of a month


class Sample:
    def __init__(self, table: CellTable, rows: Ints, groups: Groups, for_new_rows: bool) -> None:
        """Each group's `rows` are in a random order."""
        self.rows, self.share = rows, groups.sizes / np.maximum(table.groups.sizes, 1)
        self.table = table.take(self.rows, groups)
        count = len(table.quantities)
        # (column, form, row). Wild values are left out of fits.
        self.standard, self.tame = np.empty((2, count, 2, len(self.rows)))
        self.marginals = run_tasks(self._describe, ((column,) for column in range(count)))
        self.shortlists = [shortlists(self.tame[:, form], groups) for form in (RAW, LOG)]

        # A model will meet other days, so only the times that come round again are of use to it.
        keys = [
            key
            for key in range(table.key_count)
            if not (for_new_rows and (name := table.time_key(key)) and not TIME_KEYS[name][1])
            and (key >= count or self.marginals[key]["repeats"].max() > _LEAST_REPEATS)
        ]
        codes = [self.table.codes(key) for key in keys]
        pairs = find_pairs(codes, groups, self.share)
        coverage = groups.sum(pairs.weights.T).T
        kept = np.flatnonzero(coverage.max(axis=1) >= _LEAST_COVERAGE)
        self.keys, self.codes = np.array(keys, np.int64)[kept], [codes[place] for place in kept]
        self.distinct = groups.sum(pairs.partners[kept].T < 0).T  # each value's first row
        covers = groups.per_row(coverage[kept].T >= _LEAST_COVERAGE).T
        self.pairs = Pairs(
            np.where(covers, pairs.partners[kept], -1).astype(np.int32, order="C"),
            pairs.weights[kept],
        )

    def _describe(self, column: int) -> Records:
        values, groups = self.table.quantities[column], self.table.groups
        marginals, standard = fit_marginal(values, groups), self.standard[column]
        for form in (RAW, LOG):
            standardise(read_only(values), groups.offsets, marginals, form, standard[form])
        self.tame[column] = np.where(np.abs(standard) > WILD, np.nan, standard)
        return marginals

    def are_keys(self, target: int) -> Bools:
        """(key, group). A quantity is a key only if it has few values, as a rating has."""
        keys = self.keys[:, None]
        has_few = (keys >= len(self.marginals)) | (self.distinct <= MOST_VALUES)
        return np.ascontiguousarray((keys != target) & has_few)

    def partners(self, choice: Ints) -> Ints:
        """Under each group's choice among `keys`. One past the last is no key: any two rows."""
        groups = self.table.groups
        partners = np.arange(-1, len(self.rows) - 1, dtype=np.int32)
        rows = np.flatnonzero(groups.per_row(choice < len(self.keys)))
        partners[rows] = self.pairs.partners[choice[groups.ids[rows]], rows]
        return partners
