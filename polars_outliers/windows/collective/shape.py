"""How far each window's distribution is from that of its k nearest windows."""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints
from polars_outliers.runtime.groups import Groups, order_by_group
from polars_outliers.runtime.jit import kernel
from polars_outliers.search.index import Index
from polars_outliers.windows.collective.distances import divergences, embed
from polars_outliers.windows.collective.expectation import (
    calibrate,
    far_larger,
    quantile_where,
    surprise,
)
from polars_outliers.windows.collective.neighbours import (
    WindowSearch,
    best_of,
    pooled_shares,
    shortlist,
)
from polars_outliers.windows.collective.options import Collective

# No window counts as larger than this, so that a difference too small to matter is never flagged.
_MOST_EFFECTIVE_ROWS = 2000
# In standard deviations, windows and shares. All tuned on `benchmarks collective_accuracy`.
SUSPECT = 3.0
_RHYTHM, _RHYTHM_WINDOWS = 1.25, 3
_FEWEST_REVERSE_NEIGHBOURS, _SUSPECT_SHARE, _MASKING = 3, 0.1, 1.25
_SELECTION_POWER = 0.12


class Comparison(NamedTuple):
    """Which windows belong together. Windows are stored set after set."""

    sets: Groups  # a window's neighbours come from its set
    pools: Groups  # runs of whole sets that share one fit of the expected distance
    strata: Ints  # per window; most of a stratum is taken to be normal
    phases: Ints  # per window, its place in the week or day


class Reference(NamedTuple):
    """The trusted windows that a model keeps, set after set."""

    counts: Ints
    offsets: Ints
    settings: Floats


class Shape(NamedTuple):
    surprise: Floats
    usual: Floats  # the shares of the window's neighbours, pooled
    # Per window: draws, neighbours wanted, one row's noise, selection bias, calibration.
    settings: Floats
    trusted: Bools

    def reference(
        self, counts: Ints, set_of: Ints, set_count: int, flagged: Bools, new_normal: Bools
    ) -> Reference:
        def per_set(chosen: Bools) -> Ints:
            return np.bincount(set_of[chosen], minlength=set_count)

        kept = (self.trusted & ~flagged) | new_normal
        kept |= self.trusted & (per_set(kept) < 2)[set_of]
        # The windows of a new normal have only each other for neighbours.
        settings, alike = self.settings.copy(), np.maximum(per_set(new_normal) // 2, 1)[set_of]
        settings[1, new_normal] = np.minimum(settings[1], alike)[new_normal]
        return Reference(counts[kept], Groups.of_sizes(per_set(kept)).offsets, settings[:, kept])


def new_shape_surprise(
    reference: Reference, counts: Floats, draws: Floats, sets: Groups, options: Collective
) -> Shape:
    """Judge each new window with the settings of the kept window nearest to it."""
    kept, shares = (part / part.sum(axis=1, keepdims=True) for part in (reference.counts, counts))
    index, k = (
        Index(embed(kept, options.distance), Groups(reference.offsets)),
        int(reference.settings[1].max()),
    )
    found = index.query(embed(shares, options.distance), sets, shortlist(k, options)).points
    near = best_of(found, index, shares, kept, k, options)
    settings = reference.settings[:, near[:, 0]]
    usual, noise = pooled_shares(
        near, settings[1].astype(np.int64), kept, np.sqrt(reference.settings[0])
    )
    deviations = _surprise(shares, draws, usual, noise, settings, options)
    return Shape(deviations, usual, settings, np.zeros(len(draws), bool))


def against_given(
    settings: Floats, shares: Floats, places: Ints, near: Ints, wanted: Ints, options: Collective
) -> tuple[Floats, Floats]:
    """The surprise and the usual shares of some windows that were judged, with other neighbours."""
    usual, noise = pooled_shares(near, wanted, shares, np.sqrt(settings[0]))
    own = settings[:, places]
    return _surprise(shares[places], own[0], usual, noise, own, options), usual


def _surprise(
    shares: Floats,
    draws: Floats,
    usual: Floats,
    noise: Floats,
    settings: Floats,
    options: Collective,
) -> Floats:
    squares = divergences(shares, usual, options.distance) * settings[3]
    return surprise(
        squares, settings[2] * (1 / draws + noise + 1 / _MOST_EFFECTIVE_ROWS), settings[4:]
    )


def shape_surprise(
    counts: Floats, draws: Floats, comparison: Comparison, options: Collective
) -> Shape:
    """`draws` is how many independent observations each window's counts rest on."""
    windows = _Windows(counts, draws, comparison, options)
    strata, in_rhythm = _strata_with_rhythm(windows)
    sets = comparison.sets
    # A Sunday unlike other days has only other Sundays for neighbours.
    peers = np.where(in_rhythm, np.bincount(strata)[strata], sets.per_row(sets.sizes))
    wanted = np.clip(peers // 2, 1, options.k)
    search = WindowSearch(windows.shares, sets, int(wanted.max()), options)
    near = search.neighbours()
    everyone = np.ones(len(counts), bool)
    shape = windows.against_neighbours(near, wanted, everyone)
    if not options.reverse_filter:
        return shape

    # The reverse filter asks who counts a suspect as a neighbour.
    suspect = (shape.surprise > SUSPECT) | _apart_from_stratum(windows, strata)
    counted = (np.arange(near.shape[1]) < wanted[:, None]) & (near >= 0) & suspect[near]
    reverse_neighbours = np.bincount(near[counted & ~suspect[:, None]], minlength=len(near))
    # A far larger window has so little noise that it is near everyone, which clears it of nothing.
    cleared = (
        suspect
        & windows.usual_size
        & (reverse_neighbours >= np.maximum(_FEWEST_REVERSE_NEIGHBOURS, wanted // 4))
    )
    trusted = ~suspect | cleared
    trusted |= sets.per_row(sets.sum(trusted) < 2)
    # Suspects with other suspects for neighbours are judged again, against trusted windows alone.
    masked = ~trusted & ((counted & ~trusted[near]).sum(axis=1) >= _SUSPECT_SHARE * wanted)
    if masked.any():
        search.replace_untrusted(near, trusted)
        again = windows.against_neighbours(near, wanted, trusted)
        shape = shape._replace(settings=again.settings)
        masked &= again.surprise > shape.surprise + _MASKING
        shape.surprise[masked], shape.usual[masked] = (again.surprise[masked], again.usual[masked])
    shape.surprise[cleared] = np.minimum(shape.surprise[cleared], SUSPECT)
    return shape._replace(trusted=trusted)


def _apart_from_stratum(windows: "_Windows", strata: Ints) -> Bools:
    """Far from their stratum's middle, unless so many are that they are a second population."""
    apart = windows.against_strata(strata) > SUSPECT
    sizes = np.bincount(strata)
    return apart & (np.bincount(strata, apart) < sizes / 4 + 1.2 * np.sqrt(sizes))[strata]


def _strata_with_rhythm(windows: "_Windows") -> tuple[Ints, Bools]:
    """A weekday or hour is a stratum of its own if nearly all its windows differ from the rest."""
    strata, phases = windows.comparison.strata, windows.comparison.phases
    if not phases.any():
        return strata, np.zeros(len(strata), bool)
    slots = _renumber(strata * (phases.max() + 1) + phases)
    order = order_by_group(slots, slots.max() + 1)
    deviations, by_slot = windows.against_strata(strata)[order], Groups.of_sizes(np.bincount(slots))
    lowest, sizes = quantile_where(deviations, by_slot, np.ones(len(slots), bool), 0.25)
    own = ((lowest > _RHYTHM) & (sizes >= _RHYTHM_WINDOWS))[slots]
    return (
        _renumber(np.where(own, strata.max() + 1 + slots, strata)) if own.any() else strata
    ), own


def _renumber(labels: Ints) -> Ints:
    return np.unique(labels, return_inverse=True)[1]


class _Windows:
    def __init__(
        self, counts: Floats, draws: Floats, comparison: Comparison, options: Collective
    ) -> None:
        self.comparison, self.options = comparison, options
        self.rows = draws
        self.shares = counts / counts.sum(axis=1, keepdims=True)
        # Large windows say more, but one huge window must not speak for all.
        self._weights = np.sqrt(self.rows)
        self._noise_of_one_row = comparison.sets.per_row(self._sampling_noise())
        self.usual_size = ~far_larger(draws, comparison.pools)
        self._last_strata: tuple[Ints, Floats] | None = None

    def against_neighbours(self, near: Ints, wanted: Ints, trusted: Bools) -> Shape:
        usual, of_reference = pooled_shares(near, wanted, self.shares, self._weights)
        # The more windows there are to choose from, the nearer the nearest are by chance.
        sets, pools = self.comparison[:2]
        selection_bias = (
            np.maximum(sets.per_row(sets.sizes) / (2 * self.options.k), 1) ** _SELECTION_POWER
        )
        squares = selection_bias * divergences(self.shares, usual, self.options.distance)
        noise = self._noise(of_reference)
        calibration = calibrate(squares, noise, pools, trusted & self.usual_size)
        settings = np.vstack(
            [self.rows, wanted, self._noise_of_one_row, selection_bias, calibration]
        )
        return Shape(surprise(squares, noise, calibration), usual, settings, trusted)

    def against_strata(self, strata: Ints) -> Floats:
        """The surprise of each window against the middle of its stratum."""
        if self._last_strata is not None and self._last_strata[0] is strata:
            return self._last_strata[1]
        noise, pools = self._noise(0.0), self.comparison.pools
        order, members = (
            order_by_group(strata, strata.max() + 1),
            Groups.of_sizes(np.bincount(strata)),
        )
        central = np.ones(len(strata), bool)
        for _ in range(3):
            middles = _weighted_means(self.shares, self._weights * central, strata, len(members))
            squares = divergences(self.shares, middles[strata], self.options.distance)
            misses = squares / noise
            central = misses <= members.quantile(members.sort(misses[order]), 0.7)[strata]
        self._last_strata = (
            strata,
            surprise(squares, noise, calibrate(squares, noise, pools, self.usual_size)),
        )
        return self._last_strata[1]

    def _noise(self, of_reference: Floats | float) -> Floats:
        return self._noise_of_one_row * (1 / self.rows + of_reference + 1 / _MOST_EFFECTIVE_ROWS)

    def _sampling_noise(self) -> Floats:
        """Per set, rows times the divergence of a sample from its own distribution."""
        sets, width, rows = self.comparison.sets, self.shares.shape[1], 1e6
        middles = _weighted_means(self.shares, self._weights, sets.ids, len(sets))
        # A bin that a typical window leaves empty adds little noise.
        typical = np.exp(sets.sum(np.log(self.rows)) / np.maximum(sets.sizes, 1))
        spread = np.sqrt(middles * np.minimum(2 * middles * typical[:, None], 1) / rows)
        total = np.zeros(len(sets))
        for signs in np.random.default_rng(0).choice([-1.0, 1.0], (8, width)):
            moved = np.abs(middles + signs * spread)
            moved /= np.maximum(moved.sum(axis=1, keepdims=True), 1e-300)
            total += divergences(moved, middles, self.options.distance) / 8
        # A constant column has no noise, yet one stray row should not make a window strange.
        coin = np.array([[0.5, 0.5]])
        least = divergences(coin + np.array([0.5, -0.5]) / rows**0.5, coin, self.options.distance)
        return rows * np.maximum(total, 2 * least)


@kernel
def _weighted_means(shares: Floats, weights: Floats, labels: Ints, count: int) -> Floats:
    means, totals = np.zeros((count, shares.shape[1])), np.zeros(count)
    for window in range(len(shares)):
        totals[labels[window]] += weights[window]
    for window in range(len(shares)):
        label = labels[window]
        weight = weights[window] / totals[label]
        for place in range(shares.shape[1]):
            means[label, place] += weight * shares[window, place]
    return means
