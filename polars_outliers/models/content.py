"""What a model file holds. A change here, or to a detector's state, needs a new format version."""

from dataclasses import fields
from typing import Any

import polars as pl

from polars_outliers.columns.names import Selection
from polars_outliers.detectors import METHODS
from polars_outliers.detectors.base import RowDetector
from polars_outliers.detectors.points import Points
from polars_outliers.models.files import Content
from polars_outliers.rows.features import Coding
from polars_outliers.rows.scaling import Scales
from polars_outliers.rows.table import Fitted
from polars_outliers.rows.verdicts import Baseline
from polars_outliers.runtime.groups import Groups
from polars_outliers.windows.collective.bins import Bins
from polars_outliers.windows.collective.fitted import FittedShapes, FittedWindows
from polars_outliers.windows.collective.grid import Known
from polars_outliers.windows.collective.options import Collective
from polars_outliers.windows.collective.shape import Reference


def to_content(fitted: Fitted | FittedWindows) -> Content:
    detector = fitted.detector
    options = {field.name: getattr(detector, field.name) for field in fields(detector)}
    head = {"method": detector.name, "options": options}
    if isinstance(fitted, FittedWindows):
        shapes = [
            part._asdict()
            | {
                name: [item._asdict() for item in getattr(part, name)]
                for name in ("bins", "references")
            }
            for part in fitted.shapes
        ]
        body = fitted._asdict() | {"known": fitted.known._asdict(), "shapes": shapes}
        return head | {name: value for name, value in body.items() if name != "detector"}
    state, cuts, kept, kept_scores = fitted.baseline
    return head | {
        "columns": fitted.selection._asdict(),
        "codings": [
            {"levels": levels.to_frame("levels"), "origin": origin}
            for levels, origin in fitted.codings
        ],
        "keys": fitted.keys if fitted.keys.width else None,
        "scales": fitted.scales._asdict(),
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


def from_content(content: Content) -> Fitted | FittedWindows:
    method: Any = METHODS[content.pop("method")]
    detector: RowDetector | Collective = method(**content.pop("options"))
    if isinstance(detector, Collective):
        shapes = [
            FittedShapes(
                **part
                | {
                    "bins": [Bins(**b) for b in part["bins"]],
                    "references": [Reference(**r) for r in part["references"]],
                }
            )
            for part in content["shapes"]
        ]
        content.update(known=Known(**content["known"]), shapes=shapes)
        return FittedWindows(detector, **content)
    baseline = Baseline(content["state"], content["cuts"])
    if kept := content["kept"]:
        points = Points(
            kept["values"],
            Groups(kept["offsets"]),
            kept["copies"],
            detector.manhattan,
            detector.search_mode,
        )
        baseline = baseline._replace(kept=points, kept_scores=kept["scores"])
    return Fitted(
        detector,
        Selection(**content["columns"]),
        [Coding(coding["levels"].to_series(), coding["origin"]) for coding in content["codings"]],
        pl.DataFrame() if content["keys"] is None else content["keys"],
        Scales(**content["scales"]),
        baseline,
    )
