-- The table without its flagged rows. Rows that could not be judged stay.
SELECT COLUMNS(lambda name: name NOT LIKE '%outlier%')
FROM outliers_knmod('payments', group_by := 'merchant')
WHERE NOT is_outlier;
