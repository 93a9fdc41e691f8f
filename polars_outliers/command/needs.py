"""What a detector needs of a source's columns."""

from typing import Any

import polars as pl

from polars_outliers.columns.names import as_list
from polars_outliers.detectors.base import Detector, require
from polars_outliers.models.model import Model
from polars_outliers.sources.parts import Needs, Role

_ROLES = {
    "features": Role.QUANTITY,
    "value": Role.VALUE,
    "given": Role.VALUE,
    "categorical": Role.KEY,
    "group_by": Role.KEY,
    "time": Role.TIME,
}


def needs_of(detector: Detector, model: Model | None, is_check: bool = True) -> Needs:
    roles: dict[str, Role] = {}
    for option in detector.column_options:
        named = getattr(detector, option)
        are_names = all(isinstance(name, str) for name in as_list(named))
        require(option, named, are_names, "a column's name or a list of names")
        roles |= dict.fromkeys(map(str, as_list(named)), _ROLES[option])
    if model:  # today's keys may all look like numbers, although the model's did not
        fitted: Any = model.fitted
        keys = (fitted.known if model.method == "collective" else fitted).keys
        types = [] if keys is None else keys.dtypes
        for name, dtype in zip(as_list(detector.group_by), types, strict=False):
            roles[str(name)] = Role.TEXT if dtype == pl.String else Role.VALUE
    uses_defaults = getattr(detector, detector.subject) is None
    return Needs(roles, uses_defaults, is_check)
