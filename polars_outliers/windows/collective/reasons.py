"""Why a window was flagged, in the user's units."""

from functools import cache

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.windows.collective.codes import variables
from polars_outliers.windows.collective.evidence import Evidence, View
from polars_outliers.windows.collective.histograms import SIDE, Histogram
from polars_outliers.windows.collective.labels import Labels, show_number
from polars_outliers.windows.collective.verdicts import Verdicts

_COMPARED_WITH = {"history": "in its history", "peers": "among its peers", "all": "in all windows"}


def explain(verdicts: Verdicts, cell: int, labels: Labels) -> str:
    """Give each piece of evidence that is at least half as strong as the strongest."""
    magnitudes = verdicts.magnitudes[:, cell]
    strengths = [np.fmax(verdicts.shape[cell], 0), verdicts.size[cell], verdicts.repeated[cell]]
    shape, size, repeated = (part >= max(*strengths, *magnitudes) / 2 for part in strengths)
    parts = []
    if magnitudes.any():  # the values themselves say more than their bin
        shape = False
        parts.append(_unusual_magnitude(verdicts, cell, int(magnitudes.argmax())))
    if shape and verdicts.evidence_of[cell] >= 0:
        evidence = verdicts.evidence[verdicts.evidence_of[cell]]
        parts.append(_unusual_shape(evidence, verdicts.place_of[cell], labels))
    by_volume = (size or repeated) and verdicts.volume.surprise[cell] >= verdicts.size[cell] / 2 > 0
    if verdicts.rows[cell] == 0 and np.isnan(verdicts.volume.expected[cell]):
        parts.append("0 rows, where rows are usual")
    elif verdicts.rows[cell] == 0 or by_volume:
        when = verdicts.grid.calendar.phase_name(verdicts.grid.slots[cell])
        parts.append(_unusual_volume(verdicts.rows[cell], verdicts.volume.expected[cell], when))
    elif size and verdicts.size[cell] > 0:
        parts.append("rows at over twice as many separate times as usual")
    if repeated and verdicts.repeated[cell] > 0:
        parts.append(f"all counts are multiples of {verdicts.factor[cell]}, as if loaded again")
    return "; ".join(parts)


def _unusual_magnitude(verdicts: Verdicts, cell: int, place: int) -> str:
    variable = variables(verdicts.grid)[place]
    own, usual = (
        " to ".join(dict.fromkeys(show_number(number, 0, variable) for number in ends))
        for ends in (
            verdicts.extremes[place][:, cell],
            verdicts.ranges[place].usual[:, verdicts.owners[cell]],
        )
    )
    return f"{variable.name} {own}, usually {usual}"


def _unusual_shape(evidence: Evidence, place: int, labels: Labels) -> str:
    view = max(evidence.views, key=lambda view: view.shape.surprise[place])
    if isinstance(view.histogram, Histogram):
        view = next(fine for fine in evidence.views if fine.histogram is view.histogram)
    shares = view.counts[place] / view.counts[place].sum()
    usual, scale = view.shape.usual[place].astype(np.float64), evidence.scales[place]
    cell = evidence.cells[place]
    first, last = _most_changed(shares, usual, view, scale)
    if isinstance(view.histogram, Histogram):
        variable = view.histogram.variable
        what = f"{variable.name} {labels.of_bins(view.histogram, cell, scale, first, last)}"
        what += " into the window" if variable.kind == "offset" else ""
    else:
        what = "rows have " + " and ".join(
            f"{part.variable.name} {_quarter(labels, part, cell, scale, quarter)}"
            for part, quarter in zip(view.histogram[:2], divmod(first, SIDE), strict=True)
        )
    found, expected = (_percent(part[first : last + 1].sum()) for part in (shares, usual))
    return f"{found} of {what}, usually {expected} {_COMPARED_WITH[evidence.against]}"


def _quarter(labels: Labels, histogram: Histogram, cell: int, scale: int, quarter: int) -> str:
    return labels.of_quarters(histogram, cell, scale, quarter, quarter).removeprefix("is ")


def _most_changed(shares: Floats, usual: Floats, view: View, scale: int) -> tuple[int, int]:
    """The run of bins whose share changed most, preferring a rise and then a short run."""
    ordered = isinstance(view.histogram, Histogram) and view.histogram.variable.kind != "category"
    firsts, lasts = _runs(len(shares), ordered)
    totals = [np.concatenate(([0.0], np.cumsum(part))) for part in (shares, usual)]
    now, before = (
        np.arcsin(np.sqrt(np.clip(part[lasts + 1] - part[firsts], 0, 1))) for part in totals
    )
    change = np.maximum(now - before, 0.7 * (before - now)) * 0.99 ** (lasts - firsts)
    if ordered and isinstance(view.histogram, Histogram):
        in_order = view.histogram.bins.coarse[scale] > 0
        change *= (firsts == lasts) | in_order[lasts]
    best = np.argmax(change * np.where(firsts == 0, 1.01, 1.0))
    return int(firsts[best]), int(lasts[best])


@cache
def _runs(width: int, ordered: bool) -> tuple[Ints, Ints]:
    firsts, lasts = np.triu_indices(width)
    allowed = (firsts == lasts) | (ordered & (firsts > 0))
    return firsts[allowed], lasts[allowed]


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.02 or 0.98 < share < 0.9995 else f"{share:.0%}"


def _unusual_volume(rows: int, expected: float, when: str) -> str:
    about = float(f"{expected:.3g}")
    return f"{rows:,} row{'s' * int(rows != 1)}, usually about {about:,.0f}{when}"
