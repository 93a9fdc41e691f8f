"""Linear algebra on blocks of rows, for kernels.

A block is (feature, row), so that every inner loop runs along the rows and vectorises however few
the features are. Unlike a call to BLAS, it costs nothing to start, which small groups need.
"""

import numpy as np

from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.jit import routine, step

BLOCK = 128  # 1 kB a feature, so that a block of 30 stays in the first-level cache


@routine
def load(values: Floats, begin: int, count: int, centre: Floats, block: Floats) -> None:
    """Rows `begin` onward, less `centre`."""
    for feature in range(len(centre)):
        for row in range(count):
            block[feature, row] = values[np.uint64(begin + row), feature] - centre[feature]


@step
def fill(target: Floats, count: int, value: float) -> None:
    for row in range(count):
        target[row] = value


@routine
def add_combination(target: Floats, factors: Floats, block: Floats, size: int, count: int) -> None:
    """target += factors[:size] @ block[:size]."""
    for first in range(0, size - 3, 4):
        a, b, c, d = block[first], block[first + 1], block[first + 2], block[first + 3]
        p, q, r, s = factors[first], factors[first + 1], factors[first + 2], factors[first + 3]
        for row in range(count):
            target[row] += p * a[row] + q * b[row] + r * c[row] + s * d[row]
    for place in range(size - size % 4, size):
        a, p = block[place], factors[place]
        for row in range(count):
            target[row] += p * a[row]


@routine
def add_products(target: Floats, vector: Floats, block: Floats, size: int, count: int) -> None:
    """target[:size] += block[:size] @ vector."""
    for first in range(0, size - 3, 4):
        a, b, c, d = block[first], block[first + 1], block[first + 2], block[first + 3]
        p = q = r = s = 0.0
        for row in range(count):
            p += a[row] * vector[row]
            q += b[row] * vector[row]
            r += c[row] * vector[row]
            s += d[row] * vector[row]
        target[first] += p
        target[first + 1] += q
        target[first + 2] += r
        target[first + 3] += s
    for place in range(size - size % 4, size):
        a, p = block[place], 0.0
        for row in range(count):
            p += a[row] * vector[row]
        target[place] += p


@routine
def add_scatter(lower: Floats, block: Floats, weights: Floats, count: int, spare: Floats) -> None:
    """The lower triangle of block @ diag(weights) @ block.T."""
    for place in range(len(lower)):
        for row in range(count):
            spare[row] = weights[row] * block[place, row]
        add_products(lower[place], spare, block, place + 1, count)


@routine
def factorise(matrix: Floats, size: int) -> None:
    """Cholesky in place, on the lower triangle, in the form that `whiten` takes.

    The diagonal is the factor's own. What lies below it is negated.
    """
    for row in range(size):
        for column in range(row + 1):
            rest = 0.0
            for place in range(column):
                rest += matrix[row, place] * matrix[column, place]
            rest = matrix[row, column] - rest
            if column < row:
                matrix[row, column] = -rest / matrix[column, column]
            else:  # rounding can leave a dependent feature with less than nothing
                matrix[row, row] = np.sqrt(max(rest, 1e-14 * matrix[row, row]))


@routine
def whiten(
    factor: Floats, block: Floats, start: int, stop: int, count: int, squares: Floats
) -> None:
    """Make features `start:stop` independent of all before them, and add up their squares."""
    for place in range(start, stop):
        line, scale = block[place], 1 / factor[place, place]
        add_combination(line, factor[place], block, place, count)
        for row in range(count):
            line[row] *= scale
            squares[row] += line[row] * line[row]
