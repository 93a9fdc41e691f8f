"""The paper's model: f(y | x) = sum_i p(U_i | x) sum_j M[i, j] V_j(y | x).

U_i is Gaussian in the numeric context and multinomial in the categories. V_j is Gaussian in y about
a linear function of x. A row is z = (y, x) and its category slots. All is kept as sums of the
row's terms (1, z, z z^T, slots), so that EM and stepwise EM are the same few matrix products.
"""

from typing import NamedTuple

import numpy as np

from polars_outliers.runtime.arrays import Bools, Floats, Ints

SLOTS = 16  # per categorical column: its commonest values, and one for the rest
_PRIOR_ROWS = 2.0
_PRIOR_VARIANCE = 0.05
_LEAST_VARIANCE_X, _LEAST_VARIANCE_Y = 1e-2, 1e-4


class Layout(NamedTuple):
    judged: int  # y
    numeric: int  # y and x
    categorical: int
    regress: bool

    def square_term(self, place: int) -> int:
        return sum(range(self.numeric + 1, self.numeric - place, -1))

    def terms(self, z: Floats, slots: Ints) -> Floats:
        """(term, row)."""
        size = self.numeric + 1
        terms = np.zeros((size * (size + 1) // 2 + SLOTS * self.categorical, len(z)))
        terms[0], terms[1:size], at = 1.0, np.nan_to_num(z.T), size
        for place in range(1, size):
            np.multiply(terms[place], terms[place:size], out=terms[at : at + size - place])
            at += size - place
        terms[at + slots + SLOTS * np.arange(self.categorical), np.arange(len(z))[:, None]] = 1.0
        return terms


class Sums(NamedTuple):
    contexts: Floats  # (component, term)
    outcomes: Floats
    links: Floats  # rows that went from U_i to V_j


class Coefficients(NamedTuple):
    """Each times a row's terms gives a value per component."""

    log_context: Floats  # log w_i U_i(x)
    squares: Floats  # the squared Mahalanobis distance of y under V_j
    log_norms: Floats  # per component
    means: Floats  # (component, y, term)
    mapping: Floats  # M


def coefficients(sums: Sums, layout: Layout, has: Bools | None = None) -> Coefficients:
    """For rows that have only some of z; the rest is integrated out."""
    has = np.ones(layout.numeric, bool) if has is None else has
    places, size = np.flatnonzero(has), layout.numeric + 1
    y, x = places[places < layout.judged], places[places >= layout.judged]
    upper = np.triu_indices(size)
    count = len(sums.links)

    def gaussians(totals: Floats) -> tuple[Floats, Floats]:
        raw = np.zeros((count, size, size))
        raw[:, upper[0], upper[1]] = raw[:, upper[1], upper[0]] = totals[:, : len(upper[0])]
        rows = raw[:, :1, :1] + 1e-12
        mean = raw[:, 1:, :1] / rows
        scatter = raw[:, 1:, 1:] - rows * mean * mean.transpose(0, 2, 1)
        least = np.where(
            np.arange(layout.numeric) < layout.judged, _LEAST_VARIANCE_Y, _LEAST_VARIANCE_X
        )
        prior = np.eye(layout.numeric) * _PRIOR_ROWS * _PRIOR_VARIANCE
        return mean[..., 0], (scatter + prior) / (rows + _PRIOR_ROWS) + np.diag(least)

    def quadratic(offsets: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """`offsets` maps (1, z) to a residual. Its squared distance by term, and the log norm."""
        form = offsets.transpose(0, 2, 1) @ np.linalg.solve(covariance, offsets)
        packed = np.zeros_like(sums.contexts)
        packed[:, : len(upper[0])] = form[:, upper[0], upper[1]] * np.where(
            upper[0] == upper[1], 1, 2
        )
        return packed, -0.5 * np.linalg.slogdet(2 * np.pi * covariance)[1]

    def centring(mean: Floats, chosen: Ints) -> Floats:
        offsets = np.tile(np.eye(size)[1 + chosen], (count, 1, 1))
        offsets[:, :, 0] = -mean[:, chosen]
        return offsets

    mean, covariance = gaussians(sums.contexts)
    squares, log_norms = quadratic(centring(mean, x), covariance[:, x][:, :, x])
    log_context, rows = -0.5 * squares, sums.contexts[:, 0] + 1e-300
    log_context[:, 0] += log_norms + np.log(rows / rows.sum())
    slots = sums.contexts[:, len(upper[0]) :]
    log_context[:, len(upper[0]) :] = np.log((slots + 0.05) / (rows[:, None] + 0.05 * SLOTS))

    mean, covariance = gaussians(sums.outcomes)
    judged = np.arange(layout.judged)
    cross = covariance[:, x][:, :, judged] * layout.regress
    slopes = np.linalg.solve(covariance[:, x][:, :, x], cross).transpose(0, 2, 1)
    residuals = centring(mean, judged) - slopes @ centring(mean, x)
    remaining = covariance[:, judged][:, :, judged] - slopes @ cross
    squares, log_norms = quadratic(residuals[:, y], remaining[:, y][:, :, y])
    links = sums.links + 1e-300
    means = np.eye(size)[1 + judged] - residuals
    return Coefficients(
        log_context, squares, log_norms, means, links / links.sum(axis=1, keepdims=True)
    )


def softly(logs: Floats) -> tuple[Floats, Floats]:
    """exp(logs) over each row's largest, and that largest."""
    top = logs.max(axis=0)
    return np.exp(np.maximum(logs - top, -300)), top


def expectation(sums: Sums, layout: Layout, terms: Floats, weights: Floats) -> tuple[Sums, float]:
    """One E-step, which weighs (i, j) by w_i U_i(x) M[i, j] V_j(y). Also the log-likelihood."""
    model = coefficients(sums, layout)
    context, context_top = softly(model.log_context @ terms)
    outcome, outcome_top = softly(model.log_norms[:, None] - 0.5 * (model.squares @ terms))
    onward = model.mapping @ outcome
    likelihood = np.einsum("ij,ij->j", context, onward) + 1e-290
    context *= weights / likelihood
    new = Sums(
        (context * onward) @ terms.T,
        (outcome * (model.mapping.T @ context)) @ terms.T,
        model.mapping * (context @ outcome.T),
    )
    return new, float(weights @ (np.log(likelihood) + context_top + outcome_top))


def run_em(
    sums: Sums, layout: Layout, terms: Floats, weights: Floats, steps: int, fits: str
) -> tuple[Sums, list[float]]:
    """`fits` is "all", "links" alone, or "apart": U and V as two unlinked mixtures.

    The small priors make a step approximate, so one that would lower the likelihood ends the run.
    """
    history: list[float] = []
    best = sums
    for _ in range(steps + 1):
        new, likelihood = expectation(sums, layout, terms, weights)
        if history and likelihood < history[-1]:
            break
        best = sums
        history.append(likelihood)
        if len(history) > 1 and likelihood - history[-2] < 1e-3 * weights.sum():
            break
        if fits == "apart":
            new = new._replace(
                links=np.outer(new.contexts[:, 0], new.outcomes[:, 0]) / weights.sum()
            )
        sums = sums._replace(links=new.links) if fits == "links" else new
    return best, history
