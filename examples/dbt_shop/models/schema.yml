models:
  - name: payments
    data_tests:
      - polars_outliers.check:
          name: payments_arrived_as_usual
          arguments:
            method: monitor
            time: ts
            every: 1d
            delay: 2h
      - polars_outliers.check:
          name: few_strange_payments
          arguments:
            method: knmod
            features: [amount, items]
            group_by: merchant
            max_share: 0.01
          config:
            store_failures: true
