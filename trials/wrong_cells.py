"""Real tables with one wrong cell in some of their rows, and how well a method finds those."""

from typing import NamedTuple

import numpy as np
import polars as pl

NUMBER_KINDS = ("scale", "sign", "sentinel", "moved")
TEXT_KINDS = ("spelling", "relabelled")


class Tampered(NamedTuple):
    table: pl.DataFrame
    kinds: np.ndarray  # per row, or None
    columns: np.ndarray


class Catch(NamedTuple):
    f1: float
    false_share: float
    right_column: float


def real_tables(folder):
    def read(name):
        return pl.read_parquet(folder / f"{name}.parquet")

    purchases = read("completejourney").filter(pl.col("product") % 16 == 5)
    return {
        "groceries": purchases.drop("household", "basket", "coupon_disc"),
        "flights": read("nycflights13").gather_every(6, 3).drop("flight", "tailnum"),
        "weather": read("nycflights13_weather"),
        "bikes": read("bike_hourly"),
        "diamonds": read("diamonds"),
        "taxis": read("taxis"),
    }


def misspell(text, random):
    at = random.integers(len(text) - 1)
    head, tail = text[:at], text[at:]
    variants = (text.swapcase(), f" {text}", head + tail[1:], head + tail[1::-1] + tail[2:])
    return variants[random.integers(len(variants))]


def spoil(kind, value, column, random):
    if kind == "scale":
        return value * 10.0 ** random.choice([-3, -2, -1, 1, 2, 3])
    if kind == "sign":
        return -value
    if kind == "sentinel":
        return random.choice([-99, -9999, 32_767, 999_999])
    if kind == "spelling":
        return misspell(value, random)
    return column[int(random.integers(len(column)))]


def tamper(table, seed, share=0.01):
    """ "moved" and "relabelled" take another row's value, so many of those cannot be seen."""
    random = np.random.default_rng(seed)
    codes = {"product", "store", "sku", "order_id"}
    numbers = [c.name for c in table if c.dtype.is_numeric() and c.n_unique() > 20]
    numbers = [name for name in numbers if name not in codes]
    texts = [c.name for c in table if c.dtype == pl.String and 20 * c.n_unique() < len(c)]
    table = table.cast({name: pl.Int64 for name in numbers if table[name].dtype.is_integer()})
    cells = {name: table[name].to_list() for name in numbers + texts}
    kinds, columns = np.full((2, len(table)), None)
    for row in random.choice(len(table), max(int(share * len(table)), 6), replace=False):
        kind = random.choice(NUMBER_KINDS + TEXT_KINDS * bool(texts))
        name = str(random.choice(texts if kind in TEXT_KINDS else numbers))
        value = cells[name][row]
        if not value or (kind == "spelling" and len(value) < 2):
            continue
        wrong = spoil(kind, value, table[name], random)
        if wrong is not None and type(value)(wrong) != value:
            cells[name][row], kinds[row], columns[row] = type(value)(wrong), kind, name
    spoiled = (pl.Series(name, values, table[name].dtype) for name, values in cells.items())
    return Tampered(table.with_columns(spoiled), kinds, columns)


def catch(tampered, flags, reasons=None):
    wrong = tampered.kinds.astype(bool)
    caught = np.flatnonzero(flags & wrong)
    blamed = [reasons[row].startswith(f"{tampered.columns[row]} ") for row in caught if reasons]
    f1 = 2 * len(caught) / (flags.sum() + wrong.sum())
    return Catch(f1, flags[~wrong].mean(), np.mean(blamed) if blamed else np.nan)


def catch_of(method, tampered):
    result = method(tampered.table)
    return catch(tampered, result["is_outlier"].to_numpy(), result["outlier_reason"].to_list())
