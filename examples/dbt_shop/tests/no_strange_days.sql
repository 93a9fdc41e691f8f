{{ config(severity='warn') }}
FROM {{ ref('merchant_days') }} WHERE is_outlier
