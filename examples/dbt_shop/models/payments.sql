-- Made by: polars-outliers demo -o payments.parquet
FROM 'payments.parquet'
