"""The share of clean rows that the defaults flag: python -m benchmarks flag_rates"""

import numpy as np
import polars as pl

import polars_outliers as po
from benchmarks.harness import header, row
from trials.scenes import CLEAN

TABLES_OF_SIZE = {200: 500, 1000: 100, 10_000: 20, 100_000: 2, 1_000_000: 1}
FEATURES = (1, 2, 3, 5)


def flagged_share(make, rows, features):
    tables = TABLES_OF_SIZE[rows]
    frame = pl.DataFrame(make(np.random.default_rng(7), rows * tables, features), orient="row")
    frame = frame.with_columns(table=pl.int_range(pl.len()) // rows)
    return po.knmod(frame, group_by="table")["is_outlier"].mean()


def main():
    header("Data", *(f"{rows:,} rows" for rows in TABLES_OF_SIZE))
    for name, make in CLEAN.items():
        worst = (max(flagged_share(make, rows, d) for d in FEATURES) for rows in TABLES_OF_SIZE)
        row(name, *(f"{share:.2%}" for share in worst))
