"""Walk along each series: predict a point, judge it, and learn from it if it was usual."""

from typing import Any

import numpy as np

from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.jit import kernel, routine, step
from polars_outliers.runtime.threads import run_pieces
from polars_outliers.windows.usual import recurring
from polars_outliers.windows.usual.lanes import (
    ACCEPTED,
    AMOUNT,
    COUNT,
    FEWEST_POINTS,
    JUDGED,
    LAST_WORKDAY,
    MONTH_END,
    PATIENCE,
    PLAIN,
    TEACHES,
    Bands,
    Lanes,
    Rules,
)
from polars_outliers.windows.usual.recurring import (
    ABOVE,
    BELOW,
    CLOSED,
    GAP,
    UNTESTED,
    UNUSED,
    USUAL,
)
from polars_outliers.windows.usual.refit import (
    FIT,
    LONGEST_RHYTHM,
    NOISE,
    RECENT,
    SCRATCH_ROWS,
    SLOPE_GAIN,
    STEP,
    TESTED,
    VALUE,
    add_deviation,
    phase,
    refit,
    side_spread,
    widening,
)

_WORK_PER_POINT = 600
_REMEMBERED = 160  # points, or five of the longest period
_LONGEST_PERIOD, _YEAR_OF_WEEKS = 2016, 52  # a week of five minutes
_COUNT_UNIT = 2.0  # asinh(count / 2) is a logarithm from about three rows on
_NEAR_ZERO = 0.3  # a spread of logarithms at which a normal metric reaches it
_CLEAR = 2.0  # a fault's score. A lesser change may be a drift that the band just missed.
_ROUNDING = 1e-6  # of a value: a float32 copy is nearer
_SETTLING = 6  # the latest points of a change, whose trimmed mean is the new level
_GOING_ON = (0.75, 0.5)  # of the band, after one flagged point and after more
_RETURN = 8  # for so many times the patience, a level that was left is still usual
_EMPTY_SCORE = 10.0  # of a window that could not be empty by chance

_STATE = np.dtype(
    [
        *(
            (name, int)
            for name in ("learned", "refit_at", "run_start", "run", "side", "shifted_at")
        ),
        *((name, int) for name in ("gap_start", "gap", "since_shift", "zeros", "known")),
        *((name, float) for name in ("shift", "last_shift", "gap_chance")),
        *(
            (name, bool)
            for name in ("is_signed", "is_whole", "is_dead", "is_accepting", "peaked_early")
        ),
        ("recent", float, RECENT - 1),
    ],
    align=True,
)


def follow(lanes: Lanes, rules: Rules) -> Bands:
    found, groups = np.full((4, len(lanes.values)), np.nan), lanes.groups
    longest = min(7 * int(lanes.steps_a_day.max(initial=0)), _LONGEST_PERIOD) + _YEAR_OF_WEEKS
    arrays = (
        np.array(part, kind, order="C", copy=None if part.flags.writeable else True)
        for part, kind in zip(
            (lanes.values, *lanes.times, lanes.steps_a_day, lanes.strictness, lanes.noise),
            (float, np.int64, np.int8, np.int8, np.int64, float, float),
            strict=True,
        )
    )
    exact = Rules(
        *(kind(value) for kind, value in zip(Rules.__annotations__.values(), rules, strict=True))
    )
    sizes = (int(groups.sizes.max(initial=0)), longest)
    run_pieces(_follow, groups, _WORK_PER_POINT, groups.offsets, *arrays, exact, *sizes, found)
    return Bands(*found)


@kernel
def _follow(
    start: int,
    stop: int,
    offsets: Ints,
    values: Floats,
    steps: Ints,
    days: Ints,
    marks: Ints,
    steps_a_day: Ints,
    strictness: Floats,
    noise: Floats,
    rules: Rules,
    most: int,
    longest: int,
    found: Floats,
) -> None:
    fits, states = np.zeros(stop - start, FIT), np.zeros(stop - start, _STATE)
    fates, past = np.zeros(most, np.int8), np.zeros(most, np.int64)
    extras, offs = np.zeros(most), np.zeros(most)
    season, months = np.zeros(longest), np.zeros((MONTH_END + 1, recurring.MONTHS))
    work = np.zeros((SCRATCH_ROWS, max(min(_remembered(longest), most), longest)))
    for lane in range(start, stop):
        a, b = offsets[lane], offsets[lane + 1]
        for day in range(MONTH_END + 1):
            for month in range(recurring.MONTHS):
                months[day, month] = 0.0
        _walk(
            fits[lane - start],
            states[lane - start],
            values[a:b],
            steps[a:b],
            days[a:b],
            marks[a:b],
            steps_a_day[lane],
            strictness[a:b] if len(strictness) > 1 else strictness,
            noise[a:b],
            rules,
            fates,
            past,
            extras,
            offs,
            season,
            months,
            work,
            found[:, a:b],
        )


@routine
def _walk(
    fit: Any,
    state: Any,
    values: Floats,
    steps: Ints,
    days: Ints,
    marks: Ints,
    day: int,
    strictness: Floats,
    noise: Floats,
    rules: Rules,
    fates: Ints,
    past: Ints,
    extras: Floats,
    offs: Floats,
    season: Floats,
    months: Floats,
    work: Floats,
    found: Floats,
) -> None:
    """`past` lists the points that teach. `extras` is the part of each that no refit should see."""
    reach, wait = _remembered(_longest_period(day)), max(PATIENCE, 2 * day)
    state.refit_at, state.is_whole = FEWEST_POINTS, True
    for now in range(len(values)):
        value, mark, strict = values[now], marks[now], strictness[min(now, len(strictness) - 1)]
        fates[now], teaches = UNUSED, mark & TEACHES > 0
        state.is_accepting |= mark & ACCEPTED > 0
        if value != value or not mark & (JUDGED | TEACHES):
            continue
        if state.learned >= state.refit_at:
            count = _gather(
                fit, state, values, steps, noise, rules, fates, past, extras, reach, work
            )
            refit(
                fit,
                season[: _longest_period(day)],
                work,
                count,
                day,
                rules.kind != PLAIN and not state.is_signed,
            )
            state.refit_at = state.learned + min(1 + state.learned // 4, reach // 4)
        own_season = season[phase(steps[now], fit.period)] if fit.points else 0.0
        level = fit.level + fit.slope * min(steps[now] - fit.last_step, reach // 4)
        is_judged = fit.points > 0 and mark & JUDGED > 0
        mean = level + own_season
        own_noise = noise[now] if len(noise) else _count_noise(rules, _raw(fit, rules, mean))
        width = widening(fit, own_noise, own_season * (rules.kind != PLAIN and not state.is_signed))
        certain, possible = 0.0, 0.0
        if days[now] and fit.points:
            least = 2.5 * max(fit.spread * width, own_noise)
            own_day = MONTH_END if mark & LAST_WORKDAY else days[now]
            certain, possible = recurring.day_effect(months, own_day, least, rules.is_fault)
            if mark & LAST_WORKDAY or (days[now] == MONTH_END and state.peaked_early):
                certain, possible = 0.0, certain + possible
        mean += certain
        below = _half_width(fit, state, rules, 0, strict, width, own_noise, mean) + max(
            -possible, 0
        )
        above = _half_width(fit, state, rules, 1, strict, width, own_noise, mean) + max(possible, 0)
        if not possible and rules.drifts and min(fit.points, 2 * state.since_shift) >= 4 * RECENT:
            below, above = _narrow(fit, state, rules, strict, width, below, above)
        if state.side:  # a change that is under way needs less to go on
            ease = _GOING_ON[min(state.run, 2) - 1]
            below, above = (below, above * ease) if state.side > 0 else (below * ease, above)

        if value == 0 and rules.kind != PLAIN and not state.is_signed:
            score = _empty_score(
                fit, state, steps, fates, now, day, mark, strict, rules, mean, reach
            )
            if (is_judged or state.known >= FEWEST_POINTS) and mark & JUDGED:
                _report(fit, rules, found, now, score, mean, below, above, fates[now] == CLOSED)
                if abs(found[0, now]) <= rules.threshold:
                    found[2, now] = min(found[2, now], 0.0)
                else:
                    found[2, now] = max(found[2, now], 1e-3 * found[1, now])
            if not teaches:
                fates[now] = UNUSED
            state.known += teaches
            continue
        off = _inside(fit, rules, value) - mean if fit.points else 0.0
        score = off / (above if off > 0 else below) if is_judged else 0.0
        if teaches and abs(score) > 1 and abs(off) < np.inf:
            is_return = (
                now < state.shifted_at + _RETURN * wait and -below < off + state.last_shift < above
            )
            if state.is_accepting or is_return:
                shift = off if state.is_accepting else -state.last_shift
                _shift(fit, state, now, shift, 0.0)
                level, mean, off = level + shift, mean + shift, off - shift
                score = off / (above if off > 0 else below)
            elif not rules.is_fault:
                fate = ABOVE if off > 0 else BELOW
                period = recurring.repeats_every(steps, fates, now, fate, day)
                if period:
                    _adopt(state, steps, fates, past, now, period, fate)
                    score = np.copysign(1.0, score)
                    below, above = max(below, -off), max(above, off)
        if is_judged:
            _report(fit, rules, found, now, score, mean, below, above, False)
        if not teaches:
            continue

        state.gap, state.is_dead, state.known = 0, False, state.known + 1
        state.is_accepting = False
        offs[now], extras[now] = off, state.shift + certain
        state.is_whole &= value == np.floor(value)
        if not abs(score) < np.inf or not abs(value) < np.inf:
            fates[now] = UNUSED
            continue
        side = int(score > 1) - int(score < -1)
        if days[now] and mark & LAST_WORKDAY:
            state.peaked_early = possible != 0 and abs(off - possible) < abs(off)
        elif days[now] and fit.points and not (side and side == state.side):
            if not (days[now] == MONTH_END and state.peaked_early):
                recurring.remember_day(months, days[now], off + certain)
            state.peaked_early &= days[now] != MONTH_END
        if side:
            fates[now] = ABOVE if side > 0 else BELOW
            if side != state.side:
                state.run_start, state.run, state.side = now, 0, side
            state.run += 1
            if state.run % wait == 0:
                _settle(
                    fit,
                    state,
                    rules,
                    fates,
                    past,
                    extras,
                    offs,
                    now,
                    (above if side > 0 else below) / _GOING_ON[1],
                )
            continue
        state.side = 0
        if possible and abs(off - possible) < abs(off):  # this day's own, and no lesson for others
            fates[now] = UNUSED
            continue
        fates[now], past[state.learned] = USUAL if is_judged else UNTESTED, now
        state.learned += 1
        if fit.points:
            _learn(fit, state, level, off / width, steps[now], is_judged)


@step
def _longest_period(day: int) -> int:
    longest = 7 * day if 7 * day <= _LONGEST_PERIOD else day if day <= _LONGEST_PERIOD else 0
    return max(longest, LONGEST_RHYTHM if day else _YEAR_OF_WEEKS)


@step
def _remembered(longest: int) -> int:
    return max(_REMEMBERED, 5 * longest)


@step
def _inside(fit: Any, rules: Rules, value: float) -> float:
    if rules.kind == PLAIN:
        return value
    size = abs(value) / fit.unit
    if size > 1e8 or size < 1e-4:  # where the short formula would overflow, or lose digits
        return np.copysign(np.log(2 * size) if size > 1 else size, value)
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), value)


@step
def _raw(fit: Any, rules: Rules, value: float) -> float:
    if rules.kind == PLAIN:
        return value
    if abs(value) < 1e-4:
        return fit.unit * value
    grown = np.exp(min(max(value, -700.0), 700.0))
    return fit.unit * (grown - 1 / grown) / 2


@step
def _count_noise(rules: Rules, count: float) -> float:
    """Poisson's, in logarithms."""
    if rules.kind != COUNT:
        return 0.0
    count = max(count, 1.0)
    return np.sqrt(count / (count * count + _COUNT_UNIT**2))


@routine
def _gather(
    fit: Any,
    state: Any,
    values: Floats,
    steps: Ints,
    noise: Floats,
    rules: Rules,
    fates: Ints,
    past: Ints,
    extras: Floats,
    reach: int,
    work: Floats,
) -> int:
    """The latest points that teach, into `work`. Returns how many."""
    count = min(state.learned, reach)
    first, unit = state.learned - count, _COUNT_UNIT
    if rules.kind == AMOUNT:
        size, negative = 0.0, 0
        for at in range(past[first], past[state.learned - 1] + 1):
            negative += values[at] < 0 and fates[at] != UNUSED
        for at in range(count):
            size += abs(values[past[first + at]]) / count
        # One wrong sign makes no signed series of a metric that is otherwise far from zero.
        state.is_signed = (
            negative > 0
            if state.is_signed
            else negative > (0 < fit.spread < _NEAR_ZERO) * (1 + count // 50)
        )
        # Nearly a straight line, or nearly a logarithm.
        unit = (size or 1.0) * (1e5 if state.is_signed else 0.01)
        if state.shift and (unit > 1e3 * fit.unit) == state.is_signed == (fit.unit > size):
            unit = fit.unit
    fit.unit = unit
    for at in range(count):
        own = past[first + at]
        work[VALUE, at] = _inside(fit, rules, values[own]) + state.shift - extras[own]
        work[STEP, at], work[TESTED, at] = steps[own], fates[own] == USUAL
        work[NOISE, at] = noise[own] if len(noise) else _count_noise(rules, values[own])
    return count


@step
def _half_width(
    fit: Any,
    state: Any,
    rules: Rules,
    side: int,
    strict: float,
    width: float,
    noise: float,
    mean: float,
) -> float:
    spread = side_spread(fit, side) if rules.long_upper_tail or not side else fit.spread
    # About Student's quantile, for a spread from few points; and a new level is not yet sure.
    doubt = 1 + (strict * strict + 1) / 2.5 / max(fit.points - fit.period, 1)
    doubt *= 1 + 0.4 / (1 + state.since_shift) * (state.shift != 0)
    least = max(
        rules.least, _ROUNDING * abs(mean) if rules.kind == PLAIN or state.is_signed else _ROUNDING
    )
    if rules.kind == AMOUNT and state.is_whole:  # one more or fewer is never news
        least = max(least, 1.2 / np.hypot(abs(_raw(fit, rules, mean)) - 0.5, fit.unit))
    return max(strict * max(doubt * spread * width, noise), least, 1e-300)


@step
def _narrow(
    fit: Any, state: Any, rules: Rules, strict: float, width: float, below: float, above: float
) -> tuple[float, float]:
    """The band that also keeps the mean of the latest deviations within its own."""
    earlier, most = 0.0, strict * fit.recent_spread * (1 + 2 * RECENT / fit.points)
    for at in range(RECENT - 1):
        earlier += state.recent[at]
    floor = max(most * width, rules.least, min(below, above) / 3)
    return (
        min(below, max((RECENT * most + earlier) * width, floor)),
        min(above, max((RECENT * most - earlier) * width, floor)),
    )


@step
def _learn(fit: Any, state: Any, level: float, off: float, step: int, is_judged: bool) -> None:
    most = 2.5 * max(fit.spread, abs(off) * (fit.spread < 1e-100))
    gain = max(fit.gain, 1 / (min(fit.points, state.since_shift if state.shift else 99) + 2))
    fit.level, fit.last_step = level + gain * min(max(off, -most), most), step
    fit.slope += SLOPE_GAIN * fit.gain**2 * min(max(off, -most), most)
    add_deviation(fit, off * is_judged)
    state.since_shift += 1
    for at in range(RECENT - 2, 0, -1):
        state.recent[at] = state.recent[at - 1]
    state.recent[0] = min(max(off, -1.6 * most), 1.6 * most)


@step
def _shift(fit: Any, state: Any, now: int, shift: float, undone_by: float) -> None:
    fit.level += shift
    state.shift, state.last_shift, state.shifted_at = state.shift + shift, undone_by, now
    state.since_shift, state.side = 0, 0
    for at in range(RECENT - 1):
        state.recent[at] = 0.0


@routine
def _settle(
    fit: Any,
    state: Any,
    rules: Rules,
    fates: Ints,
    past: Ints,
    extras: Floats,
    offs: Floats,
    now: int,
    half_width: float,
) -> None:
    """A change has lasted: its latest points set the level, and then all of them teach."""
    total, least, greatest, at = 0.0, np.inf, -np.inf, now
    for _ in range(_SETTLING):
        while fates[at] != fates[now]:
            at -= 1
        total, least, greatest = total + offs[at], min(least, offs[at]), max(greatest, offs[at])
        at -= 1
    shift = (total - least - greatest) / (_SETTLING - 2)
    if rules.is_fault and abs(shift) > _CLEAR * half_width:
        return
    fate = fates[now]
    for place in range(state.learned - 1, max(state.learned - 1 - 2 * RECENT, 0), -1):
        if not offs[past[place]] / shift > 0.5:
            break
        fates[past[place]] = UNTESTED  # the change began before it was seen
        extras[past[place]] += shift
    for at in range(state.run_start, now + 1):
        if fates[at] == fate and abs(offs[at] - shift) < half_width:
            fates[at], past[state.learned] = UNTESTED, at
            extras[at] += shift
            state.learned += 1
    _shift(fit, state, now, shift, shift)
    state.since_shift, state.refit_at = 3, state.learned


@routine
def _adopt(
    state: Any, steps: Ints, fates: Ints, past: Ints, now: int, period: int, fate: int
) -> None:
    """Start the history again from when a new rhythm began, with its peaks in it."""
    state.learned = 0
    for at in range(now):
        if steps[at] >= steps[now] - 4 * period + 1 or now - at <= 2 * FEWEST_POINTS:
            if fates[at] == fate:
                fates[at] = USUAL
            if fates[at] in (UNTESTED, USUAL):
                past[state.learned] = at
                state.learned += 1
    state.refit_at = state.learned + 1


@routine
def _empty_score(
    fit: Any,
    state: Any,
    steps: Ints,
    fates: Ints,
    now: int,
    day: int,
    mark: int,
    strict: float,
    rules: Rules,
    mean: float,
    reach: int,
) -> float:
    """From the chance of a gap so long. Also settles the point's fate."""
    state.is_dead, state.is_accepting = state.is_dead or state.is_accepting, False
    known = now
    while known and fates[known - 1] == UNUSED:
        known -= 1
    if state.is_dead or (known and recurring.is_closed(steps, fates, known, steps[now], day)):
        fates[now] = recurring.OUTAGE if state.is_dead else CLOSED
        return 0.0
    fates[now] = GAP
    if not state.gap:
        chance = 0.0 if fit.points else 1.0
        if state.is_whole and fit.points:  # a negative binomial's
            expected = max(_raw(fit, rules, mean) - 1, 1e-9)
            excess = max(fit.spread**2 - 1 / (expected + 1), 1e-6)
            chance = (1 + expected * excess) ** (-1 / excess)
        state.gap_start, state.gap_chance = (
            now,
            max(chance, recurring.gap_share(fates, known, reach)),
        )
    gap = state.gap + 1
    state.gap += mark & TEACHES > 0
    # As the normal deviation that is as rare. Gaps come in runs, so later windows count less.
    deviation = np.sqrt(-(1 + gap) * np.log(max(state.gap_chance, 1e-300)))
    score = min(deviation / strict, _EMPTY_SCORE)
    if score > 1:
        recurring.mark_outage(fates, state.gap_start, now, day)
    return -score


@step
def _report(
    fit: Any,
    rules: Rules,
    found: Floats,
    now: int,
    score: float,
    mean: float,
    below: float,
    above: float,
    is_closed: bool,
) -> None:
    expected = _raw(fit, rules, mean)
    slack = rules.min_change * abs(expected)
    low = min(_raw(fit, rules, mean - rules.threshold * below), expected - slack)
    high = max(_raw(fit, rules, mean + rules.threshold * above), expected + slack)
    if slack and abs(score) > rules.threshold:
        if low <= _raw(fit, rules, mean + score * (above if score > 0 else below)) <= high:
            score = np.copysign(rules.threshold, score)
    found[0, now] = 0.0 if rules.side * score < 0 else score
    found[1, now] = 0.0 if is_closed else expected
    found[2, now] = -np.inf if rules.side > 0 else low
    found[3, now] = np.inf if rules.side < 0 else high
