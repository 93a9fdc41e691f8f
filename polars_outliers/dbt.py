"""A dbt-duckdb plugin that adds the table functions: `plugins: [{module: polars_outliers.dbt}]`."""

from typing import Any

from dbt.adapters.duckdb.plugins import BasePlugin

from polars_outliers.surfaces.sql import register


class Plugin(BasePlugin):  # type: ignore[misc]
    def configure_connection(self, conn: Any) -> None:
        register(conn)

    def configure_cursor(self, cursor: Any) -> None:
        register(cursor)  # each model runs on a cursor, which sees no temporary macro but its own
