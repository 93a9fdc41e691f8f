"""What the columns of a table are taken for."""

import polars as pl

from polars_outliers.columns.names import by_name, expand
from polars_outliers.columns.roles import Roles, infer_role, stated_roles
from polars_outliers.options import Columns
from polars_outliers.surfaces.frames import require_frame


def roles(frame: pl.DataFrame | pl.LazyFrame, roles: Roles | None = None) -> pl.DataFrame:
    """Each column's role, and why: `column`, `role` and `why`.

    A role is "quantity", "category", "time", "identifier", "label" or "text". It follows from the
    column's name, type and values, so a LazyFrame is read.

    Args:
        frame: A Polars DataFrame or LazyFrame.
        roles: Roles in place of the inferred ones, as every method takes them.

    Example:
        >>> po.roles(payments).row(0)
        ('payment_id', 'identifier', 'a different value in nearly every row')
    """
    require_frame(frame, "roles")
    stated = stated_roles(frame.collect_schema(), roles)
    found = [
        (one.name, *infer_role(one, stated.get(one.name))[:2]) for one in frame.lazy().collect()
    ]
    return pl.DataFrame(found, dict.fromkeys(("column", "role", "why"), pl.String), orient="row")


def default_features(
    frame: pl.DataFrame | pl.LazyFrame,
    *,
    group_by: Columns | None = None,
    given: Columns | None = None,
) -> list[str]:
    """The quantities, which a row method uses when no features are named.

    `detect` uses the categories and times too.

    Args:
        frame: A Polars DataFrame or LazyFrame.
        group_by: Key columns, which are left out.
        given: Context columns, which are left out.

    Example:
        >>> po.default_features(payments)
        ['amount', 'items', 'checkout_seconds']
    """
    require_frame(frame, "default_features")
    schema = frame.collect_schema()
    taken = expand(schema, group_by, "group_by") + expand(schema, given, "given")
    numbers = [n for n, dtype in schema.items() if dtype.is_numeric() or dtype == pl.Duration]
    found = roles(frame.select(by_name(name) for name in numbers if name not in taken))
    return found.filter(role="quantity")["column"].to_list()
