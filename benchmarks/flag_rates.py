"""The share of clean rows that the defaults flag: python -m benchmarks flag_rates"""

from benchmarks.harness import header, row
from benchmarks.inputs import ROW_METHODS
from trials.scenes import CLEAN, clean_share

# Rows: how many tables, and of how many features.
SIZES = {200: (30, (1, 3, 5)), 1000: (8, (1, 3, 5)), 10_000: (1, (1, 3, 5)), 100_000: (1, (1, 3))}
LARGE, LARGE_METHODS = 1_000_000, ("knmod", "detect")


def main():
    header("Method", *(f"{rows:,} rows" for rows in (*SIZES, LARGE)), "Worst on")
    for method in ROW_METHODS:
        sizes = SIZES | ({LARGE: (1, (3,))} if method in LARGE_METHODS else {})
        by_size = [
            max(
                (clean_share(method, name, rows, tables, d), name)
                for name in CLEAN
                for d in features
            )
            for rows, (tables, features) in sizes.items()
        ]
        shares = [f"{share:.2%}" for share, _ in by_size] + [""] * (LARGE not in sizes)
        row(f"`{method}`", *shares, max(by_size)[1])
