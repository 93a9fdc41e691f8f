"""Draw docs/methods.png: python -m benchmarks picture"""

from pathlib import Path

import altair as alt
import numpy as np
import polars as pl

import polars_outliers as po
from benchmarks.accuracy import METHODS


def scene():
    """A band, a tight cluster with two strays, a ring of 25, and three lone rows."""
    random = np.random.default_rng(3)
    along = random.uniform(0, 10, 700)
    parts = [
        np.column_stack((along, 0.5 * along + random.normal(0, 0.3, 700))),
        random.normal((12, 6), 0.03, (300, 2)),
        random.normal((2, 7), 0.08, (25, 2)),
        [[12.1, 6.6], [12.6, 5.9], [8, -1], [18, 9], [5, 5]],
    ]
    return pl.DataFrame(np.vstack(parts), ["x", "y"])


def main():
    results = {method: getattr(po, method)(scene()) for method in METHODS}
    results["conditional (y given x)"] = po.conditional(scene(), "y", given="x")
    points = pl.concat(
        result.select("x", "y", flagged="is_outlier", method=pl.lit(name))
        for name, result in results.items()
    )
    alt.Chart(points, width=210, height=150).mark_circle().encode(
        alt.X("x:Q").axis(None).scale(domain=[-1, 19]),
        alt.Y("y:Q").axis(None).scale(domain=[-2, 10]),
        alt.Color("flagged:N").scale(range=["#9aa5b1", "#d1495b"]),
        alt.Size("flagged:N").scale(range=[10, 45]),
    ).facet(
        alt.Facet("method:N", sort=list(results), title=None).header(labelFontSize=13), columns=4
    ).save(Path(__file__).parents[1] / "docs" / "methods.png")
