"""Every method beside its peer, on many shapes of table: python -m benchmarks shapes"""

from functools import partial

from benchmarks.harness import header, row, seconds
from benchmarks.inputs import ON_ROWS, PEER_OF, Shape, peer_seconds, rolling_median, warm_up
from benchmarks.monitor_speed import summary, wide_orders
from trials.incidents import monitor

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
    Shape(100_000, 6, "30% missing"),
    Shape(20_000, 30, "30% missing"),
    Shape(1_000_000, 4),
]
METRICS = [(1, 100), (1, 1000), (100, 730), (1000, 730), (1, 100_000)]  # how many, and their points
FEEDS = [(1000, 30), (10_000, 100), (100_000, 365), (1_000_000, 365)]  # rows and days
MOST_MIXTURE_ROWS = 100_000  # GaussianMixture takes about a minute for ten times as many
BUDGET = 0.3


def row_methods():
    header("Speed-up over the peer", "`knmod` time", *(f"`{method}`" for method in ON_ROWS))
    for shape in SHAPES:
        table = shape.table()
        ours = {
            method: seconds(shape.bound(method, table), BUDGET)
            for method in ON_ROWS
            if shape.call(method) and (method != "conditional" or shape.rows <= MOST_MIXTURE_ROWS)
        }
        peers = {
            name: peer_seconds(name, table, shape.names) for name in {PEER_OF[m] for m in ours}
        }
        ratios = (f"{peers[PEER_OF[m]] / ours[m]:.1f}x" if m in ours else "" for m in ON_ROWS)
        row(shape, f"{ours['knmod']:.3f} s", *ratios)


def beside(name, ours, peer):
    ours, peer = seconds(ours, 1), seconds(peer, 1)
    row(name, f"{1000 * ours:.1f} ms", f"{1000 * peer:.1f} ms", f"{ours / peer:.1f}x")


def time_methods():
    header("Metrics x points", "`series`", "Rolling median", "Time over the peer's")
    for metrics, points in METRICS:
        shape = Shape(metrics * points, 1, groups=metrics)
        table = shape.timed_table()
        ours = shape.bound("series", table)
        beside(f"{metrics:,} x {points:,}", ours, partial(rolling_median, table))

    header("Orders of 10 columns", "`monitor`", "`group_by(day)`", "Time over the peer's")
    for count, days in FEEDS:
        rows = wide_orders(count, days)
        beside(f"{count:,} in {days} days", partial(monitor, rows), partial(summary, rows))


def main():
    warm_up()
    row_methods()
    time_methods()
