"""Pairs of sampled rows that share a key.

The differences within such pairs show how much a key explains, with no estimate for each of its
values. So a sample of a few thousand rows can choose among keys with 100,000 values.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.jit import kernel, routine
from polars_outliers.runtime.keyed import combine, number_keys

_MOST_PAIRS = 1500  # per key and group: a mean of logarithms is then known to about 0.03
_FEWEST_PAIRS = 20
_STANDARD_ERRORS = 2.5  # by which a gain is discounted, since the best of many keys is chosen
_ROOT_OF_HALF = int(np.sqrt(0.5).view(np.int64))


class Pairs(NamedTuple):
    """Per (key, sampled row): an earlier row with its key, or -1, and how many it stands for."""

    partners: Ints
    weights: Floats


def find_pairs(codes: list[Ints], groups: Groups, sampled_share: Floats) -> Pairs:
    """Each group's rows must be in a random order."""
    shape = (len(codes), len(groups.ids))
    pairs = Pairs(np.empty(shape, np.int32), np.empty(shape, np.float32))
    for own, partners, weights in zip(codes, *pairs, strict=True):
        ids, known = number_keys(combine(groups.ids, own) if len(groups) > 1 else own)
        _pair_up(ids, len(known), groups.offsets, sampled_share, partners, weights)
    return pairs


@kernel
def _pair_up(
    ids: Ints, count: int, offsets: Ints, sampled_share: Floats, partners: Ints, weights: Floats
) -> None:
    latest, sizes = np.zeros(count, np.int32), np.zeros(count, np.int32)
    for row in range(len(ids)):
        partners[row], latest[ids[row]] = latest[ids[row]] - 1, row + 1
        sizes[ids[row]] += 1
    for group in range(len(sampled_share)):
        begin, end, share = offsets[group], offsets[group + 1], sampled_share[group]
        lone = twos = 0
        for row in range(begin, end):
            lone += sizes[ids[row]] == 1
            twos += sizes[ids[row]] == 2
        # A value sampled twice speaks for those sampled once, which have more rows unsampled.
        of_two = min(2 + 2 * lone / max(twos, 1), 1 / share) if share < 0.5 else 0.0
        for row in range(begin, end):
            size = sizes[ids[row]]
            weight = of_two if size == 2 else size / max(size - 1, 1)
            weights[row] = weight / (end - begin) if partners[row] >= 0 else 0.0
            partners[row] = partners[row] if weight > 0 else -1


@kernel
def mean_log_gaps(
    partners: Ints,
    weights: Floats,
    wanted: Bools,
    offsets: Ints,
    values: Floats,
    slopes: Floats,
    floors: Floats,
) -> Floats:
    """Per (key, group): the mean of log(|difference| x slope + floor) within the key's pairs.

    A row that the key gives no partner counts as paired at random. The last entry is for no key.
    One that is not `wanted` is infinite.
    """
    keys = len(partners)
    result = np.zeros((keys + 1, len(floors)))
    plain, logs, shares = np.empty(len(values)), np.empty(_MOST_PAIRS), np.empty(_MOST_PAIRS)
    for group in range(len(floors)):
        begin, end, floor = offsets[group], offsets[group + 1], floors[group]
        total, count, previous = 0.0, 0, np.nan
        for row in range(begin, end):
            plain[row] = abs(values[row] - previous) * slopes[row] + floor
            previous = values[row] if values[row] == values[row] else previous
            if plain[row] == plain[row] and count < _MOST_PAIRS:
                logs[count], count = plain[row], count + 1
        _take_logs(logs, count)
        for place in range(count):
            total += logs[place]
        result[keys, group] = total / count if count else np.inf
        for key in range(keys):
            result[key, group] = np.inf
            if not wanted[key, group]:
                continue
            covered, weight, gain, square, used = 0.0, 0.0, 0.0, 0.0, 0
            for row in range(end - 1, begin, -1):  # late rows have partners under rare values too
                other, share = partners[key, row], weights[key, row]
                covered += share
                if used < _MOST_PAIRS:
                    ratio = plain[row] / (abs(values[row] - values[other]) * slopes[row] + floor)
                    logs[used], shares[used] = ratio, share
                    used += (other >= 0) & (ratio == ratio)
            _take_logs(logs, used)
            for place in range(used):
                saved, share = logs[place], shares[place]
                weight, gain = weight + share, gain + share * saved
                square += share * saved * saved
            if used >= _FEWEST_PAIRS:
                gain /= weight
                error = np.sqrt(max(square / weight - gain * gain, 0.0) / used)
                result[key, group] = result[keys, group] - covered * (
                    gain - _STANDARD_ERRORS * error
                )
    return result


@routine
def _take_logs(values: Floats, count: int) -> None:
    """In place, to 13 digits. Unlike np.log, this series vectorises."""
    for place in range(count):
        value = values[place]
        bits = np.float64(value).view(np.int64)
        twos = bits - _ROOT_OF_HALF >> 52
        near_one = np.int64(bits - (twos << 52)).view(np.float64)
        small = (near_one - 1) / (near_one + 1)
        square = small * small  # written out, since an inner loop would not vectorise
        series = 1 / 9 + square * (1 / 11 + square * (1 / 13 + square * (1 / 15)))
        series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square * series)))
        log = twos * np.log(2.0) + 2 * small * series
        values[place] = -np.inf if value == 0 else value if value == np.inf else log


@kernel
def agreements(partners: Ints, weights: Floats, offsets: Ints, codes: Ints) -> Floats:
    """Per (key, group): how much more often than by chance its pairs have one category, up to 1."""
    result = np.zeros((len(partners), len(offsets) - 1))
    for group in range(len(offsets) - 1):
        begin, end, chance = offsets[group], offsets[group + 1], 0.0
        for row in range(begin + 1, end):
            chance += (codes[row] == codes[row - 1]) / (end - begin - 1)
        for key in range(len(result)):
            excess, used = 0.0, 0
            for row in range(begin, end):
                if partners[key, row] >= 0:
                    same = codes[row] == codes[partners[key, row]]
                    excess, used = excess + weights[key, row] * (same - chance), used + 1
            if used >= _FEWEST_PAIRS and chance < 1:
                result[key, group] = excess / (1 - chance)
    return result
