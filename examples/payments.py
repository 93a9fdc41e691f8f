"""Find the strange rows in generated card payments, in Polars and then in SQL."""

import duckdb
import polars as pl

import polars_outliers as po

payments = po.make_transactions()

strangest = (
    po.knmod(payments, group_by="merchant")
    .filter("is_outlier")
    .unique("outlier_cluster", keep="first")
    .sort("outlier_cluster")
    .select("merchant", "outlier_reason", "planted", rows="outlier_cluster_size")
)
with pl.Config(tbl_rows=20, fmt_str_lengths=80):
    print(strangest)

con = duckdb.connect()
po.register(con)
print(
    con.sql("""
        SELECT merchant, count(*) AS payments, countif(is_outlier) AS flagged
        FROM outliers_knmod('payments', group_by := 'merchant')
        GROUP BY merchant ORDER BY merchant
    """)
)
