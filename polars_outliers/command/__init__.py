"""The `polars-outliers` command."""
