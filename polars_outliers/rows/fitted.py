"""All that a row model needs to score new rows, and its form in a model file."""

from typing import Any, NamedTuple

import polars as pl

from polars_outliers.bound import Content, from_plain, to_plain
from polars_outliers.detectors.base import RowDetector
from polars_outliers.detectors.cells.model import CellModel
from polars_outliers.detectors.detect.ellipsoid import Ellipsoid
from polars_outliers.detectors.points import Points
from polars_outliers.rows.features import Coding
from polars_outliers.rows.impossible import Limits
from polars_outliers.rows.levels import Levels
from polars_outliers.rows.scaling import Scales
from polars_outliers.rows.selection import Selection
from polars_outliers.rows.verdicts import Baseline
from polars_outliers.runtime.arrays import Floats
from polars_outliers.runtime.groups import Groups


class FittedRows(NamedTuple):
    method: RowDetector
    selection: Selection
    codings: list[Coding]
    keys: pl.DataFrame  # a row per group
    scales: Scales
    limits: Limits
    levels: Levels
    baseline: Baseline
    cuts: Floats  # per group, as the options set them
    cells: CellModel | None
    ellipsoid: Ellipsoid | None
    overall: Any = None  # the FittedRows of all groups together

    @property
    def labels(self) -> dict[str, pl.Series]:
        levels = zip(self.selection.measured, (one.levels for one in self.codings), strict=True)
        categories = {name: known for name, known in levels if len(known)}
        return dict(zip(self.selection.keys, self.keys, strict=True)) | categories

    def to_content(self) -> Content:
        state, default_cuts, kept, kept_scores = self.baseline
        codings = [one._replace(levels=one.levels.to_frame("levels")) for one in self.codings]  # type: ignore[arg-type]
        parts: Content = {"columns": self.selection, "codings": codings, "scales": self.scales}
        parts |= {
            "limits": self.limits,
            "levels": self.levels,
            "cells": self.cells,
            "ellipsoid": self.ellipsoid,
        }
        return to_plain(parts) | {
            "keys": self.keys if self.keys.width else None,
            "state": state,
            "cuts": self.cuts,
            "default_cuts": default_cuts,
            "kept": kept
            and {
                "values": kept.values,
                "offsets": kept.groups.offsets,
                "copies": kept.copies,
                "scores": kept_scores,
            },
            "overall": self.overall and self.overall.to_content(),
        }


def restore(method: RowDetector, content: Content) -> FittedRows:
    baseline = Baseline(content["state"], content["default_cuts"])
    if kept := content["kept"]:
        space = (method.distance, method.search_mode)
        points = Points(kept["values"], Groups(kept["offsets"]), kept["copies"], *space)
        baseline = baseline._replace(kept=points, kept_scores=kept["scores"])
    return FittedRows(
        method,
        Selection(**content["columns"]),
        [Coding(**one | {"levels": one["levels"].to_series()}) for one in content["codings"]],
        pl.DataFrame() if content["keys"] is None else content["keys"],
        Scales(**content["scales"]),
        Limits(**content["limits"]),
        Levels(**content["levels"]),
        baseline,
        content["cuts"],
        content["cells"] and from_plain(CellModel, content["cells"]),
        content["ellipsoid"] and Ellipsoid(**content["ellipsoid"]),
        content["overall"] and restore(method, content["overall"]),
    )
