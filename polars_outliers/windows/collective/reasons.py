"""Why a window was flagged, in the user's units."""

from functools import cache

import numpy as np

from polars_outliers.columns.numbers import about, percent
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.windows.collective.codes import variables
from polars_outliers.windows.collective.evidence import Evidence, View
from polars_outliers.windows.collective.histograms import EXTREMES, SIDE, Histogram
from polars_outliers.windows.collective.labels import Labels, show_number
from polars_outliers.windows.collective.options import DEFAULT_CUT
from polars_outliers.windows.collective.shape import SUSPECT
from polars_outliers.windows.collective.verdicts import Verdicts

_COMPARED_WITH = {"history": "in its history", "peers": "among its peers", "all": "in all windows"}


def explain(verdicts: Verdicts, cell: int, labels: Labels) -> str:
    """Give the strongest piece of evidence, and any other that would flag the window by itself."""
    magnitudes, rows = verdicts.magnitudes[:, cell], verdicts.rows[cell]
    strengths = [np.fmax(verdicts.shape[cell], 0), verdicts.size[cell], verdicts.repeated[cell]]
    least = min(max(*strengths, *magnitudes), DEFAULT_CUT)
    shape, size, repeated = (part >= least and part > 0 for part in strengths)
    parts = []
    if magnitudes.any():  # the values themselves say more than their bin
        parts.append(_unusual_magnitude(verdicts, cell, int(magnitudes.argmax())))
    elif (shape or not (size or repeated)) and verdicts.evidence_of[cell] >= 0:
        evidence = verdicts.evidence[verdicts.evidence_of[cell]]
        parts.append(_unusual_shape(evidence, verdicts.place_of[cell], labels))
    if repeated:
        parts.append(_unusual_repeats(verdicts, cell))
    if not rows or (size and verdicts.volume.surprise[cell] >= least):
        when = verdicts.grid.calendar.phase_name(verdicts.grid.slots[cell])
        usual = about(round(verdicts.volume.expected[cell]))
        parts.append(f"{rows:,} row{'s' * int(rows != 1)}, usually about {usual}{when}")
    elif size:
        parts.append("rows at over twice as many separate times as usual")
    return "; ".join(parts)


def _unusual_repeats(verdicts: Verdicts, cell: int) -> str:
    plan, (sampled, repeated) = verdicts.grid.plan, verdicts.repeats[:, cell]
    names = ", ".join(dict.fromkeys([plan.time] * bool(plan.clock) + plan.values))
    usual = verdicts.usual_repeats.share[verdicts.owners[cell]]
    return (
        f"about {repeated / sampled:.0%} of distinct rows ({names}) come more than once, "
        f"usually {percent(usual)}"
    )


def _unusual_magnitude(verdicts: Verdicts, cell: int, place: int) -> str:
    variable = variables(verdicts.grid)[place]

    def span(*ends: float) -> str:
        width = ends[-1] - ends[0] if ends[-1] > ends[0] else 0
        return " to ".join(dict.fromkeys(show_number(end, width, variable) for end in ends))

    least, greatest, low, high = verdicts.extremes[place][:, cell]
    usual = verdicts.ranges[place].usual[:, verdicts.range_of[cell]]
    own = span(least, greatest)
    if least < greatest and least <= usual[1] and greatest >= usual[0]:  # only some are far
        ends = (high, greatest) if high - usual[1] > usual[0] - low else (least, low)
        own = f"{span(*ends)} in {EXTREMES} rows or more"
    return f"{variable.name} {own}, usually {span(*usual)}"


def _unusual_shape(evidence: Evidence, place: int, labels: Labels) -> str:
    def strength(view: View) -> tuple[bool, float]:
        """A change in one column shows in its pairs too, so a pair must be twice as strange."""
        own = view.shape.surprise[place]
        return isinstance(view.histogram, Histogram) and own > max(SUSPECT, strongest / 2), own

    strongest = max(view.shape.surprise[place] for view in evidence.views)
    view = max(evidence.views, key=strength)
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
    found, expected = (percent(part[first : last + 1].sum()) for part in (shares, usual))
    return f"{found} of {what}, usually {expected} {_COMPARED_WITH[evidence.against]}"


def _quarter(labels: Labels, histogram: Histogram, cell: int, scale: int, quarter: int) -> str:
    return labels.of_quarter(histogram, cell, scale, quarter).removeprefix("is ")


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
