"""All that a row model needs to score new rows, and its form in a model file."""

from typing import NamedTuple

import polars as pl

from polars_outliers.bound import Content
from polars_outliers.detectors.base import RowDetector
from polars_outliers.detectors.points import Points
from polars_outliers.rows.features import Coding
from polars_outliers.rows.scaling import Scales
from polars_outliers.rows.selection import Selection
from polars_outliers.rows.verdicts import Baseline
from polars_outliers.runtime.groups import Groups


class FittedRows(NamedTuple):
    method: RowDetector
    selection: Selection
    codings: list[Coding]
    keys: pl.DataFrame  # a row per group
    scales: Scales
    baseline: Baseline

    @property
    def labels(self) -> dict[str, pl.Series]:
        levels = zip(self.selection.measured, (one.levels for one in self.codings), strict=True)
        categories = {name: known for name, known in levels if len(known)}
        return dict(zip(self.selection.keys, self.keys, strict=True)) | categories

    def to_content(self) -> Content:
        state, cuts, kept, kept_scores = self.baseline
        return {
            "columns": self.selection._asdict(),
            "codings": [
                {"levels": levels.to_frame("levels"), "origin": origin}
                for levels, origin in self.codings
            ],
            "keys": self.keys if self.keys.width else None,
            "scales": self.scales._asdict(),
            "state": state,
            "cuts": cuts,
            "kept": kept
            and {
                "values": kept.values,
                "offsets": kept.groups.offsets,
                "copies": kept.copies,
                "scores": kept_scores,
            },
        }


def restore(method: RowDetector, content: Content) -> FittedRows:
    baseline = Baseline(content["state"], content["cuts"])
    if kept := content["kept"]:
        space = (method.distance, method.search_mode)
        points = Points(kept["values"], Groups(kept["offsets"]), kept["copies"], *space)
        baseline = baseline._replace(kept=points, kept_scores=kept["scores"])
    return FittedRows(
        method,
        Selection(**content["columns"]),
        [Coding(coding["levels"].to_series(), coding["origin"]) for coding in content["codings"]],
        pl.DataFrame() if content["keys"] is None else content["keys"],
        Scales(**content["scales"]),
        baseline,
    )
