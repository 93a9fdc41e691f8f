-- Small clusters of payments that resemble each other and nothing else.
SELECT merchant, outlier_cluster, count(*) AS payments, sum(amount) AS total,
    min(ts) AS first_seen, max(ts) AS last_seen, min(outlier_reason) AS example
FROM outliers_knmod('payments', group_by := 'merchant')
WHERE outlier_cluster_size >= 3
GROUP BY merchant, outlier_cluster
ORDER BY outlier_cluster;
