"""What a quantity should be: a robust line in other quantities, plus medians by some keys."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from polars_outliers.detectors.cells.marginals import LOG, RAW, slopes
from polars_outliers.detectors.cells.pairs import Pairs, find_pairs, mean_log_gaps
from polars_outliers.detectors.cells.regression import predict, regress
from polars_outliers.detectors.cells.sample import Sample
from polars_outliers.detectors.cells.table import NO_KEY, CellTable
from polars_outliers.runtime.arrays import Bools, Floats, Ints, Records, Singles
from polars_outliers.runtime.groups import Groups, owners
from polars_outliers.runtime.keyed import combine, find_keys, number_keys, quantiles_by

FEWEST_KEY_ROWS = 3  # the fewest whose median withstands one error
_MOST_KEYS = 3
_LEAST_GAIN = 0.06  # in the mean logarithm of a difference, for a key to be used
_HIDDEN_GAIN = 0.7  # it halves the differences
_FAR, _FEWEST_FAR = 4.0, 5  # in 90th percentiles; and pairs of such rows
_NATURAL_FORM_GAIN = 0.05
_NEGLIGIBLE = 0.01  # of the span: closer fits than this are all alike


class Line(NamedTuple):
    """Per group, and then per place in its shortlist."""

    form: Ints
    predictors: Ints
    coefficients: Floats  # on the standardised predictors
    intercept: Floats


class KeyEffect(NamedTuple):
    keys: Ints  # (one or both parts, group)
    widening: Floats  # per group: the spread without this effect, over that with it
    codes: Ints  # the values of the key that have enough rows
    medians: Floats
    spreads: Floats  # of the residuals that they leave
    counts: Ints


class Prediction(NamedTuple):
    """Per row, as standard values."""

    mean: Floats
    doubt: Floats  # the spread that missing and wild predictors add
    keyed: Singles  # (one of the three below, row), with no rows if there is no key
    lacking: Ints  # a bit for each effect that has too few rows of its key

    def take(self, rows: Ints) -> "Prediction":
        parts: list[Any] = [part.take(rows, axis=-1) if part.size else part for part in self]
        return Prediction(*parts)


# The widening for keys that are rare; and the spread and the rows under the first key.
WIDENING, OWN_SPREAD, OWN_ROWS = range(3)


def choose_lines(sample: Sample, target: int) -> list[tuple[Line, Ints]]:
    """The form, line and first key that leave the smallest differences between like rows.

    Then a key alone, with no line, if that one has hidden it. A price that follows exactly from a
    total and a quantity can still be wrong for its product.
    """
    marginal, groups = sample.marginals[target], sample.table.groups
    values, every = sample.table.quantities[target], np.arange(len(groups))
    floors = marginal["resolution"] / 2 + _NEGLIGIBLE * marginal["span"]
    are_keys = sample.are_keys(target)
    keys, plans, by_key = np.append(sample.keys, NO_KEY), [], []
    price = _LEAST_GAIN * (keys != NO_KEY)[:, None]
    # Logarithms do nothing for a quantity that lies evenly about zero.
    is_centred = np.abs(marginal["centre"]) < _NEGLIGIBLE * 10 * marginal["span"]
    for form in (RAW,) if (is_centred & (marginal["natural"] == RAW)).all() else (RAW, LOG):
        forms, shortlist = np.full(len(groups), form), sample.shortlists[form][target]
        y = _counted(sample.standard[target, form], values, marginal, groups)
        in_raw_units = slopes(values, groups.offsets, marginal, forms)
        price_of_form = np.where(is_centred & (marginal["natural"] == RAW) & form, np.inf, 0.0)
        price_of_form -= _NATURAL_FORM_GAIN * (marginal["natural"] == form)

        def costs(residuals: Floats, wanted: Bools, units: Floats = in_raw_units) -> Floats:
            return (
                mean_log_gaps(*sample.pairs, wanted, groups.offsets, residuals, units, floors)
                + price
            )

        tried: list[Ints] = []
        waiting = [np.full(len(groups), len(sample.keys))]
        while waiting:
            choice = waiting.pop(0)
            if any((choice == other).all() for other in tried):
                continue
            pairs = (sample.partners(choice), groups.offsets, marginal["step"][:, form].copy())
            beta = regress(y, sample.tame, form, shortlist, *pairs)
            line = Line(forms, shortlist, beta, np.zeros(len(groups)))
            wanted = (
                are_keys & (np.arange(len(sample.keys))[:, None] == choice) if tried else are_keys
            )
            found = costs(y - predict_line(line, sample.standard, groups).mean, wanted)
            if not tried and len(sample.keys):  # a key may explain the residuals, or the values
                by_key.append(costs(y, are_keys))
                waiting = [found.argmin(axis=0), by_key[-1].argmin(axis=0)]
            tried.append(choice)
            plans.append((found[choice, every] + price_of_form, *line, keys[choice]))
    totals, *parts = (np.array(part) for part in zip(*plans, strict=True))
    *chosen, first_key = (part[totals.argmin(axis=0), every] for part in parts)
    line = Line(*chosen)
    if not by_key:
        return [(line, first_key)]
    alone = np.array(by_key)[marginal["natural"] * (len(by_key) > 1), :, every].T
    key = keys[alone.argmin(axis=0)]
    is_hidden = (alone.min(axis=0) < alone[-1] - _HIDDEN_GAIN) & (first_key == NO_KEY)
    is_hidden &= line.coefficients.any(axis=1) & (key >= len(sample.marginals))
    no_line = line._replace(form=marginal["natural"].copy(), coefficients=0 * line.coefficients)
    return [
        (line, first_key),
        *[(no_line, np.where(is_hidden, key, NO_KEY))] * bool(is_hidden.any()),
    ]


def _counted(standard: Floats, values: Floats, marginal: Records, groups: Groups) -> Floats:
    """Without the zeros that are a state of their own."""
    if not marginal["has_zeros"].any():
        return standard
    return np.where((values == 0) & marginal["has_zeros"][owners(groups)], np.nan, standard)


def predict_line(line: Line, standard: Floats, groups: Groups) -> Prediction:
    means, doubts = predict(standard, groups.offsets, *line)
    return Prediction(means, doubts, np.empty((3, 0), np.float32), np.empty(0, np.int8))


def add_effect(
    prediction: Prediction,
    effect: KeyEffect,
    table: CellTable,
    members: bool,
    places: Ints | None = None,
) -> Prediction:
    """Changes the arrays of `prediction`."""
    if places is None:
        places = find_keys(_codes(table, effect.keys, prediction), effect.codes)
    mean, doubt, keyed, lacking = prediction
    if not keyed.size:
        keyed, lacking = np.ones((3, len(places)), np.float32), np.zeros(len(places), np.int8)
        for part, of_key in ((OWN_SPREAD, effect.spreads), (OWN_ROWS, effect.counts)):
            keyed[part] = np.append(of_key, 0.0)[places]
    else:  # a large median of few rows may be a second regular price, and not the rule
        doubtful = np.append(np.abs(effect.medians) / np.sqrt(effect.counts), 0.0)[places]
        np.maximum(keyed[OWN_SPREAD], doubtful, out=keyed[OWN_SPREAD])
    mean += np.append(effect.medians, 0.0)[places]
    # A row that took part in its key's median lies nearer to it than a new row does.
    known = 1.0 if members else 1 + 1.5 / np.append(effect.counts, 1)[places]
    keyed[WIDENING] *= np.where(places < 0, effect.widening[owners(table.groups)], known)
    return Prediction(mean, doubt, keyed, 2 * lacking + (places < 0))


def fit_context(
    table: CellTable, sample: Sample, target: int, line: Line, key: Ints, standard: Floats
) -> tuple[Line, list[KeyEffect], Prediction]:
    """The line with its intercept, the effects, and what they predict for the table's own rows."""
    marginal, groups, sampled = sample.marginals[target], table.groups, sample.table.groups

    def targets(standard: Floats, table: CellTable, prediction: Prediction) -> Floats:
        own = np.where(
            line.form[owners(table.groups)], standard[target, LOG], standard[target, RAW]
        )
        own[prediction.doubt > 0] = np.nan
        return _counted(own, table.quantities[target], marginal, table.groups)

    prediction = predict_line(line, sample.standard, sampled)
    residuals = targets(sample.standard, sample.table, prediction) - prediction.mean
    (medians,), rows = quantiles_by(residuals, sampled.ids, len(groups), 0.5)
    line = line._replace(intercept=np.where(rows > 0, medians, 0.0))
    prediction, effects = predict_line(line, standard, groups), []
    floors = marginal["step"][np.arange(len(key)), line.form]
    key = np.where(
        key == NO_KEY,
        _key_of_far_rows(sample, target, residuals - line.intercept[sampled.ids], floors),
        key,
    )
    if (key == NO_KEY).all():
        return line, [], prediction
    y = targets(standard, table, prediction)
    keys = np.array([key, np.full(len(key), NO_KEY)])
    while (keys[0] != NO_KEY).any():
        effect, places = _fit_effect(table, sample, keys, y, prediction, floors)
        prediction = add_effect(prediction, effect, table, True, places)
        effects.append(effect)
        if len(effects) == _MOST_KEYS:
            break
        residuals = y[sample.rows] - prediction.mean[sample.rows]
        keys = _next_keys(sample, target, line, residuals, effects)
    return line, effects, prediction


def _key_of_far_rows(sample: Sample, target: int, residuals: Floats, floors: Floats) -> Ints:
    """A category that says little of most rows, but holds the far ones: fuel, among groceries."""
    groups, named = sample.table.groups, sample.keys < sample.table.judged
    if not (named := named & (sample.keys >= len(sample.marginals))).any():
        return np.full(len(groups), NO_KEY)
    usual = np.fmax(quantiles_by(np.abs(residuals), groups.ids, len(groups), 0.9)[0][0], floors)
    sides = np.sign(residuals) * (np.abs(residuals) > _FAR * usual[groups.ids])
    far = np.flatnonzero(np.abs(sides) > 0)
    partners, of_far = sample.pairs.partners[named][:, far], groups.subset(far)
    alike = of_far.sum(((partners >= 0) & (sides[partners] == sides[far])).T)
    holds = alike.max(axis=1) >= np.maximum(of_far.sizes / 3, _FEWEST_FAR)
    return np.where(holds, sample.keys[named][alike.argmax(axis=1)], NO_KEY)


def _codes(table: CellTable, keys: Ints, prediction: Prediction) -> Ints:
    """Rows that lack an earlier effect have other residuals, so they get medians of their own."""
    codes = table.chosen_codes(keys)
    return codes + (prediction.lacking.astype(np.int64) << 60) if prediction.lacking.size else codes


def _fit_effect(
    table: CellTable, sample: Sample, keys: Ints, y: Floats, prediction: Prediction, floors: Floats
) -> tuple[KeyEffect, Ints]:
    """Also each row's place in the effect, or -1."""
    ids, codes = number_keys(_codes(table, keys, prediction))
    residuals = np.where((keys[0] != NO_KEY)[owners(table.groups)], y - prediction.mean, np.nan)
    (medians,), counts = quantiles_by(residuals, ids, len(codes), 0.5)
    usable = counts >= FEWEST_KEY_ROWS
    left = np.abs(residuals - np.where(usable, medians, np.nan)[ids])
    spreads = np.zeros(len(codes))
    if (
        not prediction.keyed.size
    ):  # the upper quartile where the 90th percentile could be the error itself
        (quartile, ninetieth), _ = quantiles_by(left, ids, len(codes), 0.7, 0.9)
        spreads = np.where(counts >= 10, ninetieth, quartile)
    sampled = (sample.table.groups.ids, len(floors), 0.9)
    before, after = (
        np.fmax(quantiles_by(np.abs(part[sample.rows]), *sampled)[0][0], floors)
        for part in (residuals, left)
    )
    places = np.where(usable, np.cumsum(usable) - 1, -1).astype(np.int32)[ids]
    tables: Iterable[Any] = (part[usable] for part in (codes, medians, spreads, counts))
    return KeyEffect(keys, np.maximum(before / after, 1.0), *tables), places


def _next_keys(
    sample: Sample, target: int, line: Line, residuals: Floats, effects: list[KeyEffect]
) -> Ints:
    """Another key, alone or crossed with the first."""
    marginal, groups, first = sample.marginals[target], sample.table.groups, effects[0].keys[0]
    wanted = sample.are_keys(target) & (effects[-1].keys[0] != NO_KEY)
    for effect in effects:
        wanted &= sample.keys[:, None] != effect.keys[0]
    if not len(left := np.flatnonzero(wanted.any(axis=1))):
        return np.full((2, len(groups)), NO_KEY)
    wanted, pairs = wanted[left], Pairs(sample.pairs.partners[left], sample.pairs.weights[left])
    units = slopes(sample.table.quantities[target], groups.offsets, marginal, line.form)
    # Exact ties gain much in a logarithm, but it is the larger residuals that hide errors.
    sizes = np.abs(residuals) * units
    floors = np.nan_to_num(quantiles_by(sizes, groups.ids, len(groups), 0.9)[0][0]) / 4
    floors += marginal["resolution"] / 2 + _NEGLIGIBLE * marginal["span"]
    own = sample.table.chosen_codes(first[None])
    crossed = find_pairs([combine(own, sample.codes[at]) for at in left], groups, sample.share)
    alone, both = (
        mean_log_gaps(*one, wanted, groups.offsets, residuals, units, floors)
        for one in (pairs, crossed)
    )
    with np.errstate(invalid="ignore"):
        gains = np.nan_to_num(
            np.array([alone[-1] - alone[:-1], both[-1] - both[:-1] - _LEAST_GAIN / 2]),
            nan=-1,
            posinf=-1,
            neginf=-1,
        )
    gains = np.where(wanted, gains - _LEAST_GAIN, -1).reshape(-1, len(groups))
    is_crossed, place = np.divmod(gains.argmax(axis=0), len(left))
    keys = [sample.keys[left[place]], np.where(is_crossed, first, NO_KEY)]
    return np.where(gains.max(axis=0) > 0, keys, NO_KEY)
