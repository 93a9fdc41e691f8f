"""What comes back: empty windows, days of the month, and peaks every few windows."""

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import routine, step
from polars_outliers.windows.usual.lanes import MONTH_END
from polars_outliers.windows.usual.refit import LONGEST_RHYTHM

# What became of a point. One that is `UNTESTED` teaches, although no band has vouched for it. The
# last three are zeros: by chance or flagged, by a rhythm, and in a long or accepted run.
UNUSED, UNTESTED, USUAL, BELOW, ABOVE, GAP, CLOSED, OUTAGE = range(8)
MONTHS = 3  # that are remembered for each day
_OCCURRENCES = 3  # in a row, for a rhythm
_ALWAYS = 99  # a streak that is shorter only because the series is
_PERIODS = LONGEST_RHYTHM + 1  # from 2 steps on, then a day and a week
_SHORT_GAP = 2  # a flagged gap of more windows is an outage, and is no sign of a rhythm
_REGULAR_GAPS, _WINDOWS_PER_GAP = 3, 14


@step
def _period(place: int, day: int) -> int:
    return place + 2 if place < _PERIODS - 2 else day if place == _PERIODS - 2 else 7 * day


@routine
def _first_from(steps: Ints, count: int, wanted: int) -> int:
    """The first place whose step is `wanted` or later."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if steps[middle] < wanted else (low, middle)
    return low


@routine
def _streak(
    steps: Ints, fates: Ints, count: int, now: int, period: int, first: int, last: int
) -> int:
    """How many times in a row this phase had a fate from `first` to `last`, or `_ALWAYS`."""
    found, wanted, place = 0, now, count
    while place and found < _OCCURRENCES:
        # Back by whole periods, and in one move over a stretch with no points.
        wanted -= period * max((wanted - steps[place - 1] + period - 1) // period, 1)
        place = _first_from(steps, count, wanted)
        if place < count and steps[place] == wanted and fates[place] != UNUSED:
            if not first <= fates[place] <= last:
                return found
            found += 1
    return found if found in (0, _OCCURRENCES) else _ALWAYS


@routine
def is_closed(steps: Ints, fates: Ints, count: int, now: int, day: int) -> bool:
    """Whether the window is empty by a rhythm, such as each Sunday or every second day."""
    for place in range(_PERIODS):
        period = _period(place, day)
        streak = _streak(steps, fates, count, now, period, GAP, CLOSED) if period > 1 else 0
        if streak == _OCCURRENCES or (streak == _ALWAYS and (period == day or period == 7 * day)):
            for at in range(max(count - 2 * _OCCURRENCES * period, 0), count):
                if fates[at] == GAP and (now - steps[at]) % period == 0:
                    fates[at] = CLOSED  # and so no sign that any window may be empty
            return True
    return False


@routine
def gap_share(fates: Ints, count: int, reach: int) -> float:
    """Of the latest windows, if they have so many gaps that one is usual; otherwise 0."""
    gaps = empty = windows = 0
    for at in range(max(count - reach, 0), count):
        windows += fates[at] not in (UNUSED, CLOSED, OUTAGE)
        empty += fates[at] == GAP
        gaps += fates[at] == GAP and (at == 0 or fates[at - 1] != GAP)
    is_regular = gaps >= min(_REGULAR_GAPS, 1 + windows // _WINDOWS_PER_GAP)
    return (empty + 1) / (windows + 1) if is_regular and gaps * _WINDOWS_PER_GAP >= windows else 0.0


@step
def mark_outage(fates: Ints, start: int, now: int, day: int) -> None:
    if now - start >= _SHORT_GAP * max(day, 1):
        for at in range(now, start - 1, -1):
            if fates[at] == OUTAGE:
                break
            fates[at] = OUTAGE if fates[at] == GAP else fates[at]


@routine
def repeats_every(steps: Ints, fates: Ints, now: int, fate: int, day: int) -> int:
    """The period at which this deviation came three times before, and few others did; or 0."""
    for place in range(_PERIODS):
        period = _period(place, day)
        if (
            period > 1
            and _streak(steps, fates, now, steps[now], period, fate, fate) == _OCCURRENCES
        ):
            episodes, at = 0, now - 1
            while at > 0 and steps[at] >= steps[now] - _OCCURRENCES * period:
                episodes, at = episodes + (fates[at] == fate != fates[at - 1]), at - 1
            if _OCCURRENCES - 1 <= episodes <= _OCCURRENCES:
                return period
    return 0


@step
def remember_day(months: Floats, day: int, off: float) -> None:
    for month in range(MONTHS - 1, 0, -1):
        months[day, month] = months[day, month - 1]
    months[day, 0] = off


@routine
def day_effect(months: Floats, day: int, least: float, is_fault: bool) -> tuple[float, float]:
    """What this day of the month adds for certain, and what it may add."""
    is_edge = day in (1, MONTH_END)  # where a peak is likely, and so is believed sooner
    latest, before, earliest = months[day, 0], months[day, 1], months[day, 2]
    if is_fault and not is_edge:
        return 0.0, 0.0
    middle = max(min(latest, before), min(max(latest, before), earliest))
    sign = 1.0 if (middle if abs(middle) > least else latest) > 0 else -1.0
    seen = int(sign * latest > least) + int(sign * before > least) + int(sign * earliest > least)
    if seen >= MONTHS - is_edge:
        return middle, 0.0
    is_new = seen == 2 or (
        is_edge and seen == 1 and sign * latest > least and (sign > 0 or is_fault)
    )
    return 0.0, (middle if seen == 2 else latest) * is_new
