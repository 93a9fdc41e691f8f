"""Categories that their context nearly never has.

Under each value of a key, a category is drawn from a Dirichlet process around its overall share,
or else, with a small probability, is an error. Both rates are fitted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_outliers.detectors.cells.pairs import agreements
from polars_outliers.detectors.cells.sample import MOST_VALUES, Sample
from polars_outliers.detectors.cells.table import NO_KEY, CellTable
from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups, owners
from polars_outliers.runtime.keyed import combine, find_keys, number_keys

_MOST_KEYS, _LEAST_AGREEMENT, _DETERMINES = 2, 0.25, 0.8
# (concentration, rate of errors). Many errors can be told from novelty only under a strict rule.
_STRICT = 1e-4
_CANDIDATES = [(_STRICT, rate) for rate in (0.001, 0.004, 0.016, 0.06)]
_CANDIDATES += [(alpha, 0.001) for alpha in (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)]
_MOST_IF_VAGUE = -0.7  # log10 of the odds
_CHANCE_GAIN = 2.0  # in the log-likelihood
_FEWEST_OTHERS = 2  # rows with the key, and rows with the category


class Counts(NamedTuple):
    codes: Ints
    rows: Ints

    def of(self, codes: Ints) -> Ints:
        return np.append(self.rows, 0)[find_keys(codes, self.codes)]


class Combination(NamedTuple):
    key: Ints  # per group, like the next five
    # A number with many values, such as a price, fits another category by chance. It cannot flag
    # one of many levels, nor overrule a proper key.
    only_suspects: Bools
    concentration: Floats
    error_rate: Floats
    rows: Ints
    levels: Ints
    modes: Floats  # per value of the key: its commonest category
    of_category: Counts
    of_key: Counts
    of_both: Counts


class _Pairs(NamedTuple):
    """The distinct pairs of a key's value and a category."""

    of_row: Ints
    table: CellTable  # a row of each
    codes: tuple[Ints, Ints, Ints]  # of its category, its key, and both

    @classmethod
    def of(cls, table: CellTable, target: int, key: Ints) -> "_Pairs":
        of_row, both = number_keys(combine(table.chosen_codes(key[None]), table.codes(target)))
        rows = np.empty(len(both), np.int64)
        rows[of_row] = np.arange(len(of_row))  # numbered as they come, so group after group
        groups = Groups.of_sizes(np.bincount(table.groups.ids[rows], minlength=len(key)))
        own = table.take(rows, groups)
        codes = combine(groups.ids, own.codes(target)), own.chosen_codes(key[None]), both
        return cls(of_row, own, codes)


def fit_combinations(
    table: CellTable, sample: Sample, target: int
) -> Iterator[tuple[Combination, Floats]]:
    """Each with the `log_odds` of the table's own rows."""
    groups = sample.table.groups
    agreement = agreements(*sample.pairs, groups.offsets, sample.table.codes(target))
    agreement[sample.keys == target] = 0.0
    has_rule = (sample.are_keys(target) * agreement).max(axis=0, initial=0) > _DETERMINES
    best = np.argsort(-agreement, axis=0, kind="stable")[:_MOST_KEYS]
    for key, own in zip(sample.keys[best], np.take_along_axis(agreement, best, 0), strict=True):
        if (own > _LEAST_AGREEMENT).any():
            key = np.where(own > _LEAST_AGREEMENT, key, NO_KEY)
            pairs = _Pairs.of(table, target, key)
            model = _fit(pairs, table.groups, sample, target, key, own > _DETERMINES, has_rule)
            yield model, _log_odds(model, pairs, target, True)


def _fit(
    pairs: _Pairs,
    whole: Groups,
    sample: Sample,
    target: int,
    key: Ints,
    determines: Bools,
    has_rule: Bools,
) -> Combination:
    numbered, rows = [number_keys(codes) for codes in pairs.codes], np.bincount(pairs.of_row)
    counts = [Counts(codes, np.bincount(ids, rows).astype(np.int64)) for ids, codes in numbered]
    (category_of, known), (key_of, keys), _ = numbered
    categories, modes = np.nan_to_num(pairs.table.columns[target], nan=-1.0), np.empty(len(keys))
    order = np.lexsort((-categories, rows * (categories >= 0)))
    modes[key_of[order]] = categories[order]  # the commonest is written last
    in_group = np.zeros(len(known), np.int64)
    in_group[category_of] = pairs.table.groups.ids
    levels = np.maximum(np.bincount(in_group, minlength=len(key)), 1)

    groups, sampled = sample.table.groups, pairs.of_row[sample.rows]
    with_category, with_key, with_both = (
        own.rows[ids[sampled]] - 1 for own, (ids, _) in zip(counts, numbered, strict=True)
    )
    share, counted = with_category / whole.sizes[groups.ids] + 1e-9, with_category >= _FEWEST_OTHERS
    best, concentration, error_rate = (
        np.full(len(key), -np.inf),
        np.ones(len(key)),
        np.zeros(len(key)),
    )
    for alpha, rate in _CANDIDATES:
        clean = (with_both + alpha * share) / (with_key + alpha)
        likelihood = groups.sum(counted * np.log((1 - rate) * clean + rate * share))
        better = (likelihood > best + _CHANCE_GAIN) & (determines | (alpha > _STRICT))
        best[better], concentration[better], error_rate[better] = likelihood[better], alpha, rate
    is_proper = (sample.are_keys(target) & (sample.keys[:, None] == key)).any(axis=0)
    is_vague = ~is_proper & (has_rule | (levels > MOST_VALUES))
    return Combination(
        key, is_vague, concentration, error_rate, whole.sizes, levels, modes, *counts
    )


def log_odds(model: Combination, table: CellTable, target: int, members: bool) -> Floats:
    """log10 of the odds that each row's category is an error."""
    return _log_odds(model, _Pairs.of(table, target, model.key), target, members)


def _log_odds(model: Combination, pairs: _Pairs, target: int, members: bool) -> Floats:
    table = pairs.table
    ids, counts = owners(table.groups), (model.of_category, model.of_key, model.of_both)
    with_category, with_key, with_both = (
        np.maximum(own.of(codes) - members, 0)
        for own, codes in zip(counts, pairs.codes, strict=True)
    )
    odds = np.full(len(with_key), -np.inf)
    judged = (
        (model.key != NO_KEY)[ids] & ~np.isnan(table.columns[target]) & (10 * with_both <= with_key)
    )
    rows = np.flatnonzero(judged & (np.minimum(with_category, with_key) >= _FEWEST_OTHERS))
    group, with_key = table.groups.ids[rows], with_key[rows]
    rate, alpha = model.error_rate[group], model.concentration[group]
    as_error = np.maximum(with_category[rows] / model.rows[group], 1 / model.levels[group])
    # Errors repeat by chance, so as many rows as that could explain are no evidence.
    by_chance = rate * as_error * with_key
    support = np.maximum(with_both[rows] - by_chance - 3 * np.sqrt(by_chance), 0)
    found = np.log10(rate * (with_key + alpha) / (support / as_error + alpha))
    odds[rows] = np.where(model.only_suspects[group], np.minimum(found, _MOST_IF_VAGUE), found)
    return odds[pairs.of_row]


def expected_categories(model: Combination, table: CellTable) -> Floats:
    """The commonest under each row's key, or NaN."""
    places = find_keys(table.chosen_codes(model.key[None]), model.of_key.codes)
    modes = np.append(model.modes, np.nan)[places]
    return np.where((model.key != NO_KEY)[owners(table.groups)] & (modes >= 0), modes, np.nan)
