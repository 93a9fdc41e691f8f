"""Column names and values that are valid, and easy to mishandle."""

import duckdb
import polars as pl

NAMES = ["^a.*$", "*", "outlier_note", "whole_table", "is_new", "n_rows", "row_number", "group"]
NAMES += ["slot", "window_start"]
ROLES = ["shop", "ts", "id", "amount", "day"]  # key, time, id, feature and bystander


def renamed(rows, role, name):
    return rows.rename({role: name}), {one: one for one in ROLES} | {role: name}


def odd_columns(count):
    """Its identifiers differ only in their last digits."""
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Europe/Paris'")
        table = connection.sql(f"""
            SELECT ('1234567890123456789012345678901234' || (1000 + range))::DECIMAL(38) AS decimal,
                (12345678901234567890.00 + range * 0.01)::DECIMAL(38, 2) AS cents,
                (18446744073709500000 + range)::UBIGINT AS u64,
                (1234567890123456 + range)::DOUBLE AS float,
                make_timestamp_ns(1700000000000000001 + range) AS ns,
                'infinity'::DATE AS never, '-infinity'::TIMESTAMPTZ AS zoned,
                '0044-03-15 (BC)'::DATE AS bc, '12000-01-01 01:02:03'::TIMESTAMP AS far,
                '5000000-01-01'::DATE AS farthest, '9999-12-31 23:59:59Z'::TIMESTAMPTZ AS last,
                '-inf'::DOUBLE AS low, 'nan'::FLOAT AS nan,
                {{'at': [never, NULL, DATE '2020-01-01'], 'x': [1.5, 'inf'::DOUBLE]::DOUBLE[2],
                    'by': MAP {{1: zoned}}, 'raw': '\\xFF'::BLOB}} AS nested
            FROM range({count})""").pl()
    return table.with_columns(i128=pl.col("u64").cast(pl.Int128) * 10**6 + 1)
