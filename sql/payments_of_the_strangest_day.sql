-- The payments behind the strangest merchant-day.
SELECT payment_id, ts, merchant, amount, is_outlier, outlier_reason
FROM outliers_collective(
    'payments', 'amount', group_by := 'merchant', time := 'ts', every := '1d', output := 'rows')
QUALIFY outlier_score = max(outlier_score) OVER ()
ORDER BY ts;
