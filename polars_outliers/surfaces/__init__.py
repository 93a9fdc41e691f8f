"""Where users call in: Polars functions, namespaces and SQL. No statistics live here."""
