"""Small seeded tables that several test files use."""

import numpy as np
import polars as pl


def table(values):
    values = np.asarray(values, dtype=float).reshape(len(values), -1)
    return pl.DataFrame({f"x{place}": column for place, column in enumerate(values.T)})


def payments(rows=600, seed=0):
    """Prices in cents and whole counts, so with ties and copies. Row 0 has a wild amount."""
    random = np.random.default_rng(seed)
    amount = random.normal(20, 3, rows).round(2)
    amount[0] = 912.4
    return pl.DataFrame(
        {
            "amount": amount,
            "items": random.integers(1, 6, rows),
            "shop": random.choice(["north", "south", "east"], rows),
        }
    )


def flagged(result):
    return result["is_outlier"].arg_true().to_list()


def assert_same_verdicts(left, right, rtol=1e-9):
    np.testing.assert_allclose(left["outlier_score"], right["outlier_score"], rtol=rtol, atol=1e-9)
    assert flagged(left) == flagged(right)
