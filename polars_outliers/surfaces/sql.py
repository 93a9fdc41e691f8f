"""Add the table functions to a DuckDB connection."""

import itertools
from typing import TYPE_CHECKING, Any

from polars_outliers.methods import METHODS, VIEWS
from polars_outliers.surfaces.sql_macros import LEASES, layouts, macro, returned_type, text_macros

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# A rollback drops functions, but the connection goes on refusing their names. Two open transactions
# cannot add the same name either. So each set of functions has a prefix of its own.
_PREFIXES = map("__po_{}_".format, itertools.count())
_CALLS = (*METHODS.values(), *VIEWS.values(), None)
_LAST_ADDED = "SELECT function_name FROM duckdb_functions() WHERE function_name GLOB '__po_*_open'"


def register(connection: "DuckDBPyConnection") -> None:
    """Add `outliers_knmod` and the other table functions to a DuckDB connection.

    Nothing is written to the database. Call it on every connection and cursor that needs them;
    calling it twice is harmless. A rollback undoes a call made in its transaction: call it again.

    Args:
        connection: A DuckDB connection or cursor.

    Example:
        >>> import duckdb
        >>> con = duckdb.connect()
        >>> po.register(con)
        >>> strange = con.sql("FROM outliers_knmod('payments') WHERE is_outlier")
    """
    from polars_outliers.surfaces.sql_leases import Leases

    # The cursors of one database share its functions, but not its temporary macros.
    added = connection.execute(_LAST_ADDED).fetchall()
    prefix = added[0][0].removesuffix("open") if added else _add_functions(connection)
    connection.register(LEASES, Leases())
    connection.execute(text_macros(prefix))
    for method in _CALLS:
        connection.execute(macro(method, prefix))


def _add_functions(connection: "DuckDBPyConnection") -> str:
    from polars_outliers.surfaces import sql_arrow, sql_models

    facts: dict[str, tuple[Any, str, Any]] = {
        "describe": (sql_models.describe_model, "VARCHAR", "native"),
        "known_text": (sql_models.known_text_of, "VARCHAR[]", "arrow"),
        "is_carried": (sql_arrow.is_carried, "BOOLEAN", "native"),
        "refuse_width": (sql_arrow.refuse_width, "BOOLEAN", "native"),
    }
    steps: dict[str, tuple[Any, str, Any]] = {
        "open": (sql_arrow.open_calls, "BIGINT", "arrow"),
        "send": (sql_arrow.send, "BOOLEAN", "arrow"),
        "judge_rows": (sql_arrow.judge_rows, "BIGINT", "arrow"),
    }
    for method in _CALLS:
        for by_row in layouts(method):
            name = (method.name if method else "score") + ("_rows" if by_row else "_table")
            function = sql_arrow.results if by_row else sql_arrow.table_function(method)  # type: ignore[arg-type]
            steps[name] = (function, returned_type(method, by_row), "arrow")
    prefix = next(_PREFIXES)
    for name, (function, returns, kind) in (facts | steps).items():
        connection.create_function(
            prefix + name, function, None, returns,
            type=kind, null_handling="special", side_effects=name in steps,
        )  # type: ignore[call-overload]  # fmt: skip
    return prefix
