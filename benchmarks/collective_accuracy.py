"""F1 on planted anomalies, and the filter's effect: python -m benchmarks collective_accuracy"""

import numpy as np

import polars_outliers as po
from benchmarks.harness import DATA, has_data, header, row
from trials.tampering import KINDS, busy_shop, doubled_trade, f1, measure, real_scenes, shop_rows

SHARES = (0.02, 0.05, 0.2)


def main():
    header(
        "Windows", "Anomaly", *(f"F1 at {share:.0%}" for share in SHARES), "Filter on", "Filter off"
    )
    for scene in [*(real_scenes(DATA) if has_data() else ()), busy_shop()]:
        for kind in KINDS:
            on = [measure(scene, kind, share) for share in SHARES]
            off = [measure(scene, kind, share, reverse_filter=False) for share in SHARES]
            errors = (
                f"{sum(run.false_alarms for run in runs)} / {sum(run.misses for run in runs)}"
                for runs in (on, off)
            )
            row(
                scene.name,
                kind,
                *(f"{run.f1:.3f} ({run.f1_with_real_events:.2f})" for run in on),
                *errors,
            )

    header("Twice the trade, where days vary by 15%", "F1", "False alarms", "Misses")
    for share in SHARES:
        years = [doubled_trade(share, seed) for seed in range(10)]
        found, doubled = (
            {(year, day) for year, days in enumerate(part) for day in days}
            for part in zip(*years, strict=True)
        )
        errors = (len(found - doubled), len(doubled - found))
        row(f"{share:.0%} of 3,650 days", f"{f1(found, doubled):.3f}", *map(str, errors))

    header("Clean windows of 5 to 50,000 rows", "Flagged by amount", "Flagged by timing")
    random = np.random.default_rng(1)
    sizes = np.geomspace(5, 50_000, 3000)
    for name, expected in [
        ("sizes vary from day to day", random.permutation(sizes).reshape(30, 100)),
        ("sizes vary between merchants", sizes[::100, None].repeat(100, axis=1)),
    ]:
        rows = shop_rows(random, random.poisson(expected))
        results = (
            po.collective(rows, v, group_by="key", time="ts", every="1d") for v in ("amount", "ts")
        )
        row(name, *(f"{result['is_outlier'].mean():.2%}" for result in results))
