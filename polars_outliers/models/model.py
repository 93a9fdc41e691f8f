"""The model that users hold."""

from dataclasses import dataclass, field, fields
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any

import polars as pl

from polars_outliers.bound import Content, Fitted
from polars_outliers.columns.names import as_list
from polars_outliers.methods import METHODS, bind, pipeline
from polars_outliers.options import require


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted method, from `fit` or `load`. Nothing changes it; `update` returns a new one."""

    fitted: Fitted = field(repr=False)

    @property
    def method(self) -> str:
        """The method's name."""
        return self.fitted.method.name

    @property
    def features(self) -> list[str]:
        """The columns that the model judges."""
        method = self.fitted.method
        return list(map(str, as_list(getattr(method, method.subject))))

    def __repr__(self) -> str:
        return f"Model({self.method!r}, features={self.features})"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model in one step. Neighbour models contain their training values."""
        from polars_outliers.models import files

        method = self.fitted.method
        options = {field.name: getattr(method, field.name) for field in fields(method)}
        head = {"method": method.name, "options": options}
        files.write(_path(path), head | self.fitted.to_content())

    def update(self, batch: pl.DataFrame | pl.LazyFrame) -> "Model":
        """The model after learning from the rows of `batch` that it does not flag."""
        require("batch", batch, isinstance(batch, pl.DataFrame | pl.LazyFrame), "a Polars frame")
        return Model(bind(self.fitted.method, batch.collect_schema(), self.fitted).update(batch))


def load(path: str | PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote, in this release or an earlier one.

    This runs no code from the file.

    Args:
        path: The model's file.

    Example:
        >>> po.fit(payments, "knmod").save("payments.model")
        >>> po.load("payments.model").method
        'knmod'
    """
    from polars_outliers.models import files

    return Model(files.read(_path(path), _restore))


def _restore(content: Content) -> Fitted:
    method = METHODS[content.pop("method")](**content.pop("options"))
    return pipeline(method).restore(method, content)


def _path(path: Any) -> Path:
    require("path", path, isinstance(path, str | PathLike), "a file's path")
    return Path(expanduser(path))
