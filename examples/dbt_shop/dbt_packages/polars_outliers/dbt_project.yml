name: polars_outliers
config-version: 2
