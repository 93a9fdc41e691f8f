"""A change of shape that has lasted, or was accepted, is the new normal."""

import numpy as np

from polars_outliers.runtime.arrays import Bools
from polars_outliers.windows.collective.distances import distances
from polars_outliers.windows.collective.evidence import Evidence
from polars_outliers.windows.collective.grid import Grid
from polars_outliers.windows.collective.options import DEFAULT_CUT
from polars_outliers.windows.collective.shape import SUSPECT, against_given
from polars_outliers.windows.dates import steps_a_day
from polars_outliers.windows.usual.lanes import PATIENCE

_MOST_CANDIDATES = 100  # of a window's predecessors: two days of hours, twice


def settle(evidence: Evidence, grid: Grid) -> Bools:
    """Judge each window of a lasting change against those just before it, if that explains it.

    Returns the compared windows that make up a new normal at the end of their group's history.
    """
    cells, options = evidence.cells, grid.plan.options
    groups, places = grid.groups.subset(cells), np.arange(len(cells))
    patience = max(PATIENCE, 2 * int(steps_a_day(grid.calendar.usual_length)[0]))
    changed = np.max([view.shape.surprise for view in evidence.views], axis=0) > SUSPECT
    accepted = (np.diff(grid.dates.eras[grid.slots[cells]], prepend=0) > 0) & (groups.positions > 0)
    # A change near the cut dips under it now and then, so it gets half as long again to show.
    starts, reach = groups.per_row(groups.starts), patience + patience // 2
    seen = np.append(0, np.cumsum(changed * (1 + patience * accepted)))
    has_lasted = seen[places] - seen[np.maximum(places - reach, starts)] >= patience
    later = np.flatnonzero(changed & has_lasted)

    earlier = later[:, None] - np.arange(1, min(2 * patience, _MOST_CANDIDATES) + 1)
    is_candidate = (earlier >= starts[later, None]) & changed[np.maximum(earlier, 0)]
    earlier = np.where(is_candidate, earlier, later[:, None])
    wanted, is_odd = np.maximum(is_candidate.sum(axis=1) // 2, 1), np.zeros(len(cells), bool)
    for view in evidence.views if len(later) else ():
        shares, shape = view.counts / view.counts.sum(axis=1, keepdims=True), view.shape
        apart = distances(shares[later], shares, earlier, options.distance)
        order = np.argsort(np.where(is_candidate, apart, np.inf), axis=1, kind="stable")
        near = np.take_along_axis(earlier, order, axis=1)
        surprise, usual = against_given(shape.settings, shares, later, near, wanted, options)
        better = (surprise < shape.surprise[later]) & is_candidate.any(axis=1)
        shape.surprise[later[better]], shape.usual[later[better]] = surprise[better], usual[better]
        is_odd[later] |= shape.surprise[later] > DEFAULT_CUT
    for view in evidence.views:
        view.shape.surprise[accepted & changed] = 0.0

    ends = groups.offsets[1:]
    goes_on = seen[ends] - seen[np.maximum(ends - reach, groups.starts)] >= patience
    is_recent = places >= groups.per_row(ends - 2 * patience)
    return changed & ~is_odd & is_recent & groups.per_row(goes_on)
