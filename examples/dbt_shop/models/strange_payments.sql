WITH payments AS (FROM {{ ref('payments') }})
FROM outliers_knmod('payments', ['amount', 'items'], group_by := 'merchant')
WHERE is_outlier
