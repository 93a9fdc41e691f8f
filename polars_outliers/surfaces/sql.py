"""Add the table functions to a DuckDB connection."""

import itertools
from typing import TYPE_CHECKING, Any

from polars_outliers.methods import METHODS, VIEWS
from polars_outliers.surfaces.sql_macros import macro, returned_type, text_macro

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# A rollback drops functions, but the connection goes on refusing their names. Two open transactions
# cannot add the same name either. So each set of functions has a prefix of its own.
_PREFIXES = map("__po_{}_".format, itertools.count())
_CALLS = (*METHODS.values(), *VIEWS.values(), None)
_LAST_ADDED = "SELECT function_name FROM duckdb_functions() WHERE function_name GLOB '__po_*_score'"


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
    # The cursors of one database share its functions, but not its temporary macros.
    added = connection.execute(_LAST_ADDED).fetchall()
    prefix = added[0][0].removesuffix("score") if added else _add_functions(connection)
    connection.execute(text_macro(prefix))
    for method in _CALLS:
        connection.execute(macro(method, prefix))


def _add_functions(connection: "DuckDBPyConnection") -> str:
    from polars_outliers.surfaces import sql_arrow

    functions: dict[str, tuple[Any, str, Any]] = {
        "describe": (sql_arrow.describe_model, "VARCHAR", "native"),
        "known_text": (sql_arrow.known_text_of, "VARCHAR[]", "arrow"),
        "is_carried": (sql_arrow.is_carried, "BOOLEAN", "native"),
        "refuse_width": (sql_arrow.refuse_width, "BOOLEAN", "native"),
        "refuse_text": (sql_arrow.refuse_text, "BOOLEAN", "native"),
    }
    for method in _CALLS:
        name = method.name if method else "score"
        functions[name] = (sql_arrow.arrow_function(method), returned_type(method), "arrow")  # type: ignore[arg-type]
    prefix = next(_PREFIXES)
    for name, (function, returns, kind) in functions.items():
        connection.create_function(
            prefix + name, function, None, returns, type=kind, null_handling="special"
        )  # type: ignore[call-overload]
    return prefix
