"""Every row method beside its peer, on many shapes of table: python -m benchmarks shapes"""

from functools import partial

import polars_outliers as po
from benchmarks.harness import header, row, seconds
from benchmarks.inputs import PEER_OF, ROW_METHODS, Shape, peer_seconds

SHAPES = [
    Shape(200, 4),
    Shape(1000, 4),
    Shape(10_000, 1),
    Shape(10_000, 4),
    Shape(10_000, 16),
    Shape(10_000, 60),
    Shape(10_000, 500),
    Shape(30_000, 30),
    Shape(100_000, 1),
    Shape(100_000, 4),
    Shape(100_000, 4, "heavy duplicates"),
    Shape(100_000, 4, "sorted"),
    Shape(100_000, 4, "40 text columns"),
    Shape(100_000, 6, "30% missing"),
    Shape(20_000, 30, "30% missing"),
    Shape(1_000_000, 4),
]
UNGROUPED = Shape(1_000_000, 4)
GROUPED = [
    Shape(1_000_000, 4, groups=100),
    Shape(1_000_000, 4, groups=8000),
    Shape(1_000_000, 4, "skewed", 8000),
    Shape(1_000_000, 4, groups=100_000),
    Shape(1_000_000, 4, "skewed", 100_000),
]
TITLES = [f"`{method}`" for method in ROW_METHODS]


def time_methods(shape, table):
    """A method is left out where it cannot take the shape."""
    return {
        method: seconds(partial(getattr(po, method), table, call[0], **call[1]), budget=1)
        for method in ROW_METHODS
        if (call := shape.call(method))
    }


def main():
    header("Speed-up over the peer", "`knmod` time", *TITLES)
    for shape in SHAPES:
        ours = time_methods(shape, table := shape.table())
        peers = {
            name: peer_seconds(name, table, shape.names) for name in {PEER_OF[m] for m in ours}
        }
        ratios = (f"{peers[PEER_OF[m]] / ours[m]:.1f}x" if m in ours else "" for m in ROW_METHODS)
        row(shape, f"{ours['knmod']:.3f} s", *ratios)

    header("Time over that with no groups", *TITLES)
    table = UNGROUPED.table()
    plain = time_methods(UNGROUPED, table)
    plain["conditional"] = seconds(partial(po.conditional, table, "x0", given=UNGROUPED.names[1:]))
    for shape in GROUPED:
        grouped = time_methods(shape, shape.table())
        row(shape, *(f"{grouped[method] / plain[method]:.1f}x" for method in ROW_METHODS))
