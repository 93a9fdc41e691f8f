"""The model that users hold. The table layer is imported on first use."""

from dataclasses import dataclass, field
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from polars_outliers.columns.names import as_list
from polars_outliers.detectors.base import StreamingDetector
from polars_outliers.errors import ModelError

if TYPE_CHECKING:
    from polars_outliers.rows.table import Fitted
    from polars_outliers.windows.collective.fitted import FittedWindows


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted detector, from `fit` or `load`. Nothing changes it; `update` returns a new one."""

    fitted: "Fitted | FittedWindows" = field(repr=False)

    @property
    def method(self) -> str:
        return self.fitted.detector.name

    @property
    def features(self) -> list[str]:
        """The columns that the model judges."""
        detector = self.fitted.detector
        return list(map(str, as_list(getattr(detector, detector.subject))))

    def __repr__(self) -> str:
        return f"Model({self.method!r}, features={self.features})"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model atomically. Neighbour models contain their training values."""
        from polars_outliers.models import content, files

        files.write(Path(expanduser(path)), content.to_content(self.fitted))

    def update(self, batch: pl.DataFrame | pl.LazyFrame) -> "Model":
        """The model after learning from the rows of `batch` that it does not flag."""
        from polars_outliers.rows import table as rows

        fitted = self.fitted
        if not (isinstance(fitted, rows.Fitted) and isinstance(fitted.detector, StreamingDetector)):
            raise ModelError(
                f"Only ospca and conditional models can be updated. Fit {self.method} again."
            )
        rows.plan(batch.collect_schema(), fitted.detector)
        return Model(rows.advance(rows.read(batch, fitted.selection), fitted))


def load(path: str | PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. This runs no code from the file."""
    from polars_outliers.models import content, files

    return Model(files.read(Path(expanduser(path)), content.from_content))
