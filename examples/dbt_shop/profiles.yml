shop:
  target: local
  outputs:
    local:
      type: duckdb
      path: shop.duckdb
      threads: 4
      plugins:
        - module: polars_outliers.dbt
