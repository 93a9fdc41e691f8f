"""Generated data to try the detectors on."""

from datetime import datetime
from typing import NamedTuple

import polars as pl

from polars_outliers.options import require_count


class _Merchant(NamedTuple):
    name: str
    share: float
    item_price: float
    extra_items: float
    minutes: float


_MERCHANTS = (
    _Merchant("corner cafe", 0.4, 3.8, 0.8, 1.5),
    _Merchant("green grocer", 0.3, 2.9, 9.0, 4.0),
    _Merchant("city books", 0.2, 14.0, 0.7, 3.0),
    _Merchant("volt electronics", 0.1, 120.0, 0.4, 8.0),
)
_START = datetime(2026, 1, 5)
_DAYS = 56
_PRICE_SLIPS, _BULK_ORDERS, _RING_ROWS = 4, 3, 12
_MISSING_SHARE = 0.02
_DEPARTMENTS = {
    "Stationery": 3.0,
    "Kitchen": 14.0,
    "Garden": 35.0,
    "Lighting": 60.0,
}  # usual prices
_COUNTRIES = {"Germany": 0.45, "France": 0.3, "Netherlands": 0.2, "Portugal": 0.04, "Malta": 0.01}
_PRODUCTS = 300


def make_transactions(rows: int = 20_000, *, seed: int = 0) -> pl.DataFrame:
    """Eight weeks of card payments at four merchants, with a few planted anomalies.

    Amounts are skewed and repeat, and 2% of `checkout_seconds` is missing. `planted` is null for
    ordinary rows, and otherwise names the anomaly:

    - "price slip": 4 amounts entered in cents, so 100 times too large.
    - "bulk order": 3 baskets of hundreds of items for an ordinary amount.
    - "ring": 12 nearly identical, very quick payments of about 480 at the cafe.

    Args:
        rows: How many payments; at least 1,000.
        seed: Seeds the generator.

    Example:
        >>> payments = po.make_transactions()
        >>> payments.columns[:5]
        ['payment_id', 'ts', 'merchant', 'amount', 'items']
    """
    import numpy as np

    require_count("rows", rows, least=1000)
    require_count("seed", seed, least=0)
    random = np.random.default_rng(seed)
    names, shares, item_price, extra_items, minutes = map(np.array, zip(*_MERCHANTS, strict=True))
    slips, bulk, ring = np.split(
        random.choice(rows, _PRICE_SLIPS + _BULK_ORDERS + _RING_ROWS, replace=False),
        [_PRICE_SLIPS, _PRICE_SLIPS + _BULK_ORDERS],
    )

    merchant = random.choice(len(names), rows, p=shares)
    items = 1 + random.poisson(extra_items[merchant])
    unit_price = item_price[merchant] * random.lognormal(0, 0.3, rows)
    amount = items * (np.ceil(10 * unit_price) / 10 - 0.01)
    seconds = np.round(60 * minutes[merchant] * random.lognormal(0, 0.3, rows) + 3 * items)
    seconds[random.random(rows) < _MISSING_SHARE] = np.nan
    hour = np.clip(random.normal(13.5, 3, rows), 7, 22)
    moment = np.sort(random.integers(0, _DAYS, rows) * 24 + hour) * 3600

    planted = np.full(rows, None)
    planted[slips], planted[bulk], planted[ring] = "price slip", "bulk order", "ring"
    amount[slips] *= 100
    items[bulk] = random.integers(200, 900, _BULK_ORDERS)
    merchant[ring], items[ring] = 0, 1
    amount[ring] = 480 + random.uniform(0, 5, _RING_ROWS)
    seconds[ring] = random.integers(4, 9, _RING_ROWS)
    return pl.DataFrame(
        {
            "payment_id": np.arange(1, rows + 1),
            "ts": np.datetime64(_START, "us") + moment.astype("timedelta64[s]"),
            "merchant": names[merchant],
            "amount": amount.round(2),
            "items": items,
            "checkout_seconds": pl.Series(seconds, nan_to_null=True).cast(pl.Int64),
            "planted": pl.Series(planted.tolist(), dtype=pl.String),
        }
    )


def make_orders(rows: int = 20_000, *, seed: int = 0, errors: bool = True) -> pl.DataFrame:
    """Eight weeks of a shop's order lines, as a raw table of numbers, codes, text and times.

    Each product has its department and its price, and `total` is the price times the quantity.
    Six rows have an error: a price 100 times too large, a negative total, a weight of -999, a
    misspelled country, a wrong department, and a price swapped with its weight.

    Args:
        rows: How many lines; at least 1,000.
        seed: Seeds the generator.
        errors: False leaves every row right.

    Example:
        >>> po.make_orders().columns[:5]
        ['order_id', 'ts', 'country', 'sku', 'department']
    """
    import numpy as np

    require_count("rows", rows, least=1000)
    require_count("seed", seed, least=0)
    random = np.random.default_rng(seed)
    department = random.integers(0, len(_DEPARTMENTS), _PRODUCTS)
    price = np.array([*_DEPARTMENTS.values()])[department] * random.lognormal(0, 0.5, _PRODUCTS)
    weight, sales = random.lognormal(6, 0.8, _PRODUCTS), 1 / np.arange(5, _PRODUCTS + 5)
    product = random.choice(_PRODUCTS, rows, p=sales / sales.sum())
    quantity = random.geometric(0.45, rows)
    paid = (price[product] * random.choice([1, 0.9, 0.8], rows, p=[0.8, 0.15, 0.05])).round(2)
    grams = (weight[product] * random.lognormal(0, 0.03, rows)).round()
    hour = random.integers(0, _DAYS, rows) * 24 + np.clip(random.normal(14, 3.5, rows), 0, 23.99)
    country = random.choice(np.array([*_COUNTRIES], object), rows, p=[*_COUNTRIES.values()])
    listed, total = department[product], (paid * quantity).round(2)
    grams[(random.random(rows) < _MISSING_SHARE) & (product >= 20)] = np.nan
    if errors:
        slip, sign, sentinel, typo, moved, swap = random.choice(
            np.flatnonzero(product < 20), 6, False
        )
        paid[slip], total[sign], grams[sentinel] = round(paid[slip] * 100, 2), -total[sign], -999
        typo = np.flatnonzero(country == "Netherlands")[typo % 100]
        country[typo], listed[moved] = "Netherlnds", (listed[moved] + 1) % len(_DEPARTMENTS)
        paid[swap], grams[swap] = grams[swap], paid[swap]
    return pl.DataFrame(
        {
            "order_id": np.arange(100_001, 100_001 + rows),
            "ts": np.datetime64(_START, "us") + (np.sort(hour) * 3600).astype("timedelta64[s]"),
            "country": country.tolist(),
            "sku": 10_000 + 37 * product,
            "department": pl.Series([*_DEPARTMENTS]).gather(listed),
            "quantity": quantity,
            "price": paid,
            "total": total,
            "grams": pl.Series(grams, nan_to_null=True),
        }
    )
