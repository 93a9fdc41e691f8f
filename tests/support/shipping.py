"""One feed with a fault on its last day, and the verdicts on it from any source."""

import polars as pl

from tests.support.running import changed, check, feed

DAYS = 200
MONITOR = {"method": "monitor", "time": "ts", "every": "1d"}
STRANGE_ROWS = {"method": "knn", "features": ["amount"], "max_count": 0, "id": ["id"]}
STRANGE_ROWS |= {"time": "ts", "every": "1d", "baseline": "4w"}


def sales():
    rows = feed(DAYS, per_day=30, shops=("a", "b"))
    return changed(rows, [DAYS - 1], (pl.col("amount") * 100).round(2)).drop("day")


def by_day(rows):
    days = rows.with_columns(day=pl.col("ts").dt.date()).partition_by(
        "day", include_key=False, as_dict=True
    )
    return {f"day={day}/0.parquet": part for (day,), part in days.items()}


def verdicts(**source):
    ran = check(MONITOR | source, STRANGE_ROWS | source, as_of=DAYS, extra=["--no-history"])
    assert ran.code == 1, ran.output
    return [
        (one["status"], one["message"], sorted(row["outlier_reason"] for row in one["findings"]))
        for one in ran.checks
    ]


def from_parquet(**keys):
    sales().write_parquet("plain.parquet")
    found = verdicts(source="plain.parquet", **keys)
    assert [status for status, *_ in found] == ["failed", "failed"]
    return found


def footer_only(parquet):
    """Reading any of its rows is an error."""
    footer = 8 + int.from_bytes(parquet[-8:-4], "little")
    return parquet[:4] + b"\xff" * (len(parquet) - footer - 4) + parquet[-footer:]
