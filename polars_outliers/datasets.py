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
