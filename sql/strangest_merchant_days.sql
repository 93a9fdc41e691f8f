-- The ten merchant-days with the strangest amounts, timing or volume.
FROM outliers_collective('payments', ['amount', 'ts'], group_by := 'merchant', time := 'ts', every := '1d')
ORDER BY outlier_score DESC NULLS LAST
LIMIT 10;
