"""Names for the array types that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
Records = NDArray[Any]  # of a structured type. Kernels take these faster than tuples of arrays.
# Kernels index with unsigned integers where it matters: numba then skips its negative-index fix-up.
Position = int | np.uint64


def read_only(values: Floats) -> Floats:
    """A view like those that Polars lends. A kernel that got both kinds would compile twice."""
    view = values.view()
    view.flags.writeable = False
    return view
