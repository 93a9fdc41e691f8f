"""A dbt-duckdb plugin that adds the table functions: `plugins: [{module: polars_outliers.dbt}]`.

`python -m polars_outliers.dbt` prints the folder of the dbt package.
"""

from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from dbt.adapters.duckdb.plugins import BasePlugin

from polars_outliers.checks.sql_check import failures_query
from polars_outliers.surfaces.sql import register
from polars_outliers.windows.options import parse_moment

# dbt_package/macros/check.sql calls it. Users keep copies of that file, so the call cannot change.
_WRITER = "polars_outliers_plugin_test"


class Plugin(BasePlugin):  # type: ignore[misc]
    def configure_connection(self, conn: Any) -> None:
        register(conn)
        known = conn.execute("FROM duckdb_functions() WHERE function_name = ?", [_WRITER])
        if not known.fetchall():
            conn.create_function(_WRITER, _write_test, side_effects=True)

    def configure_cursor(self, cursor: Any) -> None:
        register(cursor)  # each model runs on a cursor, which sees no temporary macro but its own


def _write_test(request: str, zone: str) -> str:
    given = yaml.safe_load(request)
    arguments, as_of = given["arguments"], given["as_of"]
    if column := arguments.pop("column_name", None):
        arguments.setdefault("features", column)
    moment = parse_moment("outliers_as_of", as_of) if as_of else datetime.now().astimezone()
    return failures_query("__po_model", arguments, moment, zone)


if __name__ == "__main__":
    print(Path(__file__).with_name("dbt_package"))
