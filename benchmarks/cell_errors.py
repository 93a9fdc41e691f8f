"""Wrong cells planted in real tables, beside the peers: python -m benchmarks cell_errors"""

import numpy as np
import polars as pl
import polars.selectors as cs
from outliertree import OutlierTree
from sklearn.ensemble import IsolationForest

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, in_new_process, row, seconds, timed
from trials.wrong_cells import catch, catch_of, real_tables, tamper


def outlier_tree(table):
    texts = cs.string() | cs.by_name("product", "store", require_all=False)
    times = cs.temporal().as_expr().dt.epoch("s").cast(pl.Float64)
    frame = table.with_columns(
        texts.as_expr().cast(pl.String).cast(pl.Categorical), times
    ).to_pandas()
    np.__dict__.setdefault("int", int)  # which OutlierTree still uses
    found = OutlierTree().fit(frame, outliers_print=None, return_outliers=True)
    return found["outlier_score"].notna().to_numpy()


def isolation_forest(table):
    counts = (pl.len().over(name).alias(name) for name in table.select(cs.string()).columns)
    values = table.with_columns(counts).select(pl.all().to_physical().cast(pl.Float64)).to_numpy()
    return IsolationForest(random_state=0, n_jobs=-1).fit_predict(values) < 0


def main():
    if not has_data():
        return
    tables, found = real_tables(DATA), []
    peers = ("OutlierTree", "IsolationForest")
    header("Table", "Rows", "`detect`", "Right column", "`knmod`", *peers, "Speed over OutlierTree")
    for name, table in tables.items():
        tampered = tamper(table, 0)
        peer_seconds, flags = timed(lambda one=tampered: outlier_tree(one.table))
        catches = [catch_of(method, tampered) for method in (po.detect, po.knmod)]
        catches += [catch(tampered, flags), catch(tampered, isolation_forest(tampered.table))]
        found.append(catches)
        ratio = peer_seconds / seconds(lambda one=tampered: po.detect(one.table))
        row(name, f"{len(table):,}", *shown(catches), f"{ratio:.0f}x")
    row("mean", "", *shown(np.mean(found, axis=0)), "")

    header("Rows sampled", "`detect`")
    for rows in (300, 1000, 3000):
        samples = (tamper(t.sample(rows, seed=s), s) for t in tables.values() for s in range(4))
        row(f"{rows:,}", shown([np.mean([catch_of(po.detect, one) for one in samples], axis=0)])[0])

    header("Mixed rows of 10 columns", "`detect`", "Peak memory, with the table")
    for rows in (100_000, 1_000_000, 10_000_000):
        setup = f"""import polars as pl, polars_outliers as po
po.make_orders().outliers.detect()
orders = po.make_orders({rows}).with_columns(tax=(pl.col("total") * 0.19).round(2))"""
        time, peak = in_new_process("orders.outliers.detect()", setup)
        row(f"{rows:,}", f"{time:.2f} s", f"{peak:.1f} GB")


def shown(catches):
    cells = [f"{f1:.2f} / {false_share:.2%}" for f1, false_share, _ in catches]
    return [cells[0], f"{catches[0][2]:.0%}", *cells[1:]]
