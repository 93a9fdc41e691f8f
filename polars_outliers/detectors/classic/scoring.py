"""KNN, LOF, INFLO and COF, each in its paper's words.

Each function returns the quantities of its queries. `known` has those of the indexed points, and is
empty when the queries are those points themselves.
"""

import numpy as np

from polars_outliers.detectors.classic.neighbourhoods import Neighbourhoods
from polars_outliers.detectors.points import Points, Scores, State, lift_exceptions, weighted_median
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.search.index import Index

_SMALLEST_DISTANCE = 1e-150  # whose inverse, times the largest distance, is still finite


def knn(hoods: Neighbourhoods, known: State, _: Index) -> State:
    """Ramaswamy, Rastogi and Shim (2000)."""
    return {"score": hoods.k_distance}


def lof(hoods: Neighbourhoods, known: State, _: Index) -> State:
    """Breunig, Kriegel, Ng and Sander (2000)."""
    k_distance = hoods.k_distance
    # The reachability distance to a neighbour is its distance, or its k-distance if that is more.
    reachability = hoods.mean(
        k_distance, known.get("k_distance", k_distance), at_least_distance=True
    )
    density = 1 / np.maximum(reachability, _SMALLEST_DISTANCE)  # local reachability density
    local_outlier_factor = hoods.mean(density, known.get("density", density)) / density
    return {"k_distance": k_distance, "density": density, "score": local_outlier_factor}


def inflo(hoods: Neighbourhoods, known: State, _: Index) -> State:
    """Jin, Tung, Han and Wang (2006). A new point has no reverse neighbours."""
    density = 1 / np.maximum(hoods.k_distance, _SMALLEST_DISTANCE)
    in_influence_space = hoods.mean(density, known.get("density", density), reverse=not known)
    return {"density": density, "score": in_influence_space / density}


def cof(hoods: Neighbourhoods, known: State, index: Index) -> State:
    """Tang, Chen, Fu and Cheung (2002)."""
    chaining = np.maximum(hoods.average_chaining_distance(index), _SMALLEST_DISTANCE)
    connectivity_factor = chaining / hoods.mean(chaining, known.get("chaining", chaining))
    return {"chaining": chaining, "score": connectivity_factor}


FORMULAS = {formula.__name__: formula for formula in (knn, lof, inflo, cof)}


def own_scores(method: str, points: Points, k: int) -> Scores:
    index, groups = points.index, points.groups
    copies, sizes = points.copies[index.order], groups.per_row(_sizes(points, k))
    near = index.neighbours(max(int(sizes.max()), 1))
    sizes = np.minimum(sizes, groups.per_row(groups.sizes) - 1)
    hoods = Neighbourhoods(*near, sizes, copies - 1, copies)
    state = FORMULAS[method](hoods, {}, index)
    # More than k copies are a neighbourhood of their own, however far off the next value is.
    if (common := copies > k).any():
        typical = groups.per_row(weighted_median(state["score"], copies, groups))
        state["score"] = np.where(common, np.minimum(state["score"], typical), state["score"])
    state = {name: index.in_input_order(values) for name, values in state.items()}
    return Scores(lift_exceptions(state["score"], points), state)


def new_scores(method: str, state: State, kept: Points, new: Points, k: int) -> Floats:
    index, sizes = kept.index, new.groups.per_row(_sizes(kept, k))
    near = index.query(new.values, new.groups, int(sizes.max()))
    hoods = Neighbourhoods(*near, sizes, np.zeros_like(sizes), kept.copies[index.order])
    known = {name: values[index.order] for name, values in state.items()}
    scores = FORMULAS[method](hoods, known, index)["score"]
    return np.where(near.distances[:, 0] == 0, known["score"][near.points[:, 0]], scores)


def _sizes(points: Points, k: int) -> Ints:
    """Where k would take in a whole group, every point would look alike: use half of it."""
    distinct = points.groups.sizes
    return np.where(distinct > k + 1, k, np.clip((distinct - 1) // 2, 1, k))
