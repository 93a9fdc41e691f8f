-- The 20 strangest payments, each judged against its own merchant's.
SELECT payment_id, merchant, amount, items, outlier_score, outlier_reason
FROM outliers_knmod('payments', ['amount', 'items'], group_by := 'merchant')
WHERE is_outlier
ORDER BY outlier_score DESC, payment_id
LIMIT 20;
