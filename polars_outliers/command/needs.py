"""What a method needs of a source's columns."""

import polars as pl

from polars_outliers.bound import Fitted
from polars_outliers.columns.names import as_list
from polars_outliers.options import Method, require
from polars_outliers.sources.parts import Need, Needs
from polars_outliers.windows.monitor import Monitor

_OF_OPTION = {
    "features": Need.QUANTITY,
    "value": Need.VALUE,
    "given": Need.VALUE,
    "categorical": Need.KEY,
    "group_by": Need.KEY,
    "time": Need.TIME,
}
_OF_ROLE = {"quantity": Need.QUANTITY, "time": Need.TIME}


def needs_of(method: Method, fitted: Fitted | None, is_check: bool = True) -> Needs:
    roles: dict[str, Need] = {}
    for option in method.column_options:
        named = getattr(method, option)
        are_names = all(isinstance(name, str) for name in as_list(named))
        require(option, named, are_names, "a column's name or a list of names")
        need = Need.VALUE if option == "features" and method.is_causal else _OF_OPTION[option]
        roles |= dict.fromkeys(map(str, as_list(named)), need)
    for name, role in (getattr(method, "roles", None) or {}).items():
        roles[name] = _OF_ROLE.get(role, Need.KEY)
    # Today's keys may all look like numbers, although the model's did not.
    for name, known in fitted.labels.items() if fitted else ():
        if name in as_list(method.group_by):
            roles[name] = Need.TEXT if known.dtype == pl.String else Need.VALUE
        elif roles.get(name) is Need.QUANTITY:
            roles[name] = Need.KEY
    uses_defaults = getattr(method, method.subject) is None
    return Needs(roles, uses_defaults, is_check, isinstance(method, Monitor))
