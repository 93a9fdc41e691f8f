"""A feed with faults too plain for any tuning to miss."""

from datetime import date

import numpy as np
import polars as pl

from tests.support.running import feed

CENTS, NO_COUNTRY, EMPTY, NO_TAGS = (date(2026, 2, day) for day in (2, 5, 8, 10))
_DAY = pl.col("ts").dt.date()
BROKEN = (
    feed(40, 60, shops=("a", "b"))
    .drop("day")
    .with_columns(country=np.random.default_rng(1).choice(["DE", "FR", "GB"], 4800))
    .with_columns(
        amount=pl.col("amount")
        * pl.when(_DAY.is_between(CENTS, date(2026, 2, 3))).then(100).otherwise(1),
        country=pl.when(_DAY != NO_COUNTRY).then("country"),
        tags=pl.when(_DAY != NO_TAGS).then(pl.concat_list("shop")),
    )
    .filter(_DAY != EMPTY)
)
