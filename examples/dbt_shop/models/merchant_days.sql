WITH payments AS (FROM {{ ref('payments') }})
FROM outliers_collective('payments', 'amount', group_by := 'merchant', time := 'ts', every := '1d')
