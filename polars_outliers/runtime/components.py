"""Connected components, by union-find. Loading SciPy's would add 0.15 s to every start."""

import numpy as np

from polars_outliers.runtime.arrays import Ints
from polars_outliers.runtime.jit import kernel, step


@step
def find_root(parents: Ints, node: int) -> int:
    while parents[np.uint64(node)] != node:
        parents[np.uint64(node)] = parents[np.uint64(parents[np.uint64(node)])]
        node = parents[np.uint64(node)]
    return node


@kernel
def components(sources: Ints, targets: Ints, count: int) -> Ints:
    """Number the connected components from 0, in order of their first node."""
    parents = np.empty(count, np.int32)
    for node in range(count):
        parents[node] = node
    for edge in range(len(sources)):
        left, right = find_root(parents, sources[edge]), find_root(parents, targets[edge])
        parents[max(left, right)] = min(left, right)
    found = 0
    for node in range(count):  # a parent comes before its children, so it is numbered already
        is_root = parents[node] == node
        parents[node] = found if is_root else parents[parents[node]]
        found += is_root
    return parents
