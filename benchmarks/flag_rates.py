"""The share of clean rows that the defaults flag: python -m benchmarks flag_rates"""

from benchmarks.harness import header, row
from benchmarks.inputs import ROW_METHODS
from trials.scenes import CLEAN, clean_share

TABLES_OF_SIZE = {200: 200, 1000: 40, 10_000: 5, 100_000: 1, 1_000_000: 1}
FEATURES = (1, 2, 3, 5)


def main():
    header("Method", *(f"{rows:,} rows" for rows in TABLES_OF_SIZE), "Worst on")
    for method in ROW_METHODS:
        by_size = [
            max(
                (clean_share(method, name, rows, tables, d), name)
                for name in CLEAN
                for d in features
            )
            for rows, tables in TABLES_OF_SIZE.items()
            for features in [FEATURES if rows < 1_000_000 else (3,)]
        ]
        row(f"`{method}`", *(f"{share:.2%}" for share, _ in by_size), max(by_size)[1])
