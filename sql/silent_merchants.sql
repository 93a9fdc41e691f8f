-- Days up to yesterday on which a merchant sent nothing although it usually does.
SELECT merchant, window_start, outlier_reason
FROM outliers_collective(
    'payments', 'amount', group_by := 'merchant', time := 'ts', every := '1d', "end" := current_date)
WHERE is_outlier AND n_rows = 0
ORDER BY merchant, window_start;
