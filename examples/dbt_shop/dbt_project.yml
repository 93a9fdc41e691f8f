name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
models:
  shop:
    # The functions are temporary, so a view that used one would break in the next connection.
    +materialized: table
