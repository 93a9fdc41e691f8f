"""What comes back: empty windows, days of the month, and peaks every few windows."""

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import routine, step
from polars_outliers.windows.usual.lanes import MONTH_END
from polars_outliers.windows.usual.refit import LONGEST_RHYTHM

# What became of a point.
UNUSED, UNTESTED, USUAL, BELOW, ABOVE, GAP, CLOSED, OUTAGE = range(8)
MONTHS = 3  # that are remembered for each day
_OCCURRENCES = 3  # in a row, for a rhythm
_SHORT_GAP = 2  # a flagged gap of more windows is an outage, and is no sign of a rhythm
_REGULAR_GAPS, _WINDOWS_PER_GAP = 3, 14


@routine
def _place_of(steps: Ints, count: int, wanted: int) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if steps[middle] < wanted else (low, middle)
    return low if low < count and steps[low] == wanted else -1


@routine
def _streak(
    steps: Ints, fates: Ints, count: int, now: int, period: int, first: int, last: int
) -> int:
    """How many times in a row this phase had a fate from `first` to `last`; 99 if it always has."""
    found, wanted = 0, now - period * ((now - steps[count - 1] + period - 1) // period)
    while wanted >= steps[0] and found < _OCCURRENCES:
        place = _place_of(steps, count, wanted - period * (wanted == now))
        wanted -= period * (1 + (wanted == now))
        if place >= 0 and fates[place] != UNUSED:
            if not first <= fates[place] <= last:
                return found
            found += 1
    return found if found in (0, _OCCURRENCES) else 99


@routine
def is_closed(steps: Ints, fates: Ints, count: int, now: int, day: int) -> bool:
    """Whether the window is empty by a rhythm, such as each Sunday or every second day."""
    for place in range(2, LONGEST_RHYTHM + 3):
        period = place if place <= LONGEST_RHYTHM else (day, 7 * day)[place - LONGEST_RHYTHM - 1]
        streak = _streak(steps, fates, count, now, period, GAP, CLOSED) if period > 1 else 0
        if streak == _OCCURRENCES or (streak == 99 and (period == day or period == 7 * day)):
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
    for place in range(2, LONGEST_RHYTHM + 3):
        period = place if place <= LONGEST_RHYTHM else (day, 7 * day)[place - LONGEST_RHYTHM - 1]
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
    is_edge, latest, before, earliest = (
        day in (1, MONTH_END),
        months[day, 0],
        months[day, 1],
        months[day, 2],
    )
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
