# dbt_packages has a copy, so that the example builds without `dbt deps`.
packages:
  - local: ../../polars_outliers/dbt_package
