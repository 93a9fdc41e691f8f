name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
models:
  shop:
    # The functions are temporary, so a view that used one would break in the next connection.
    +materialized: table
vars:
  # The demo's payments are of early 2026. With live data, leave this out.
  outliers_as_of: "2026-02-03T06:00"
