{# The plugin writes the query, so a copy of this file stays right after an upgrade. #}
{% test check(model) %}
    {% if execute %}
        {% set request = toyaml({"arguments": kwargs, "as_of": var("outliers_as_of", none)}) %}
        {% set writing %}
            SELECT polars_outliers_plugin_test(
                '{{ request.replace("'", "''") }}', current_setting('TimeZone'))
        {% endset %}
        WITH __po_model AS (FROM {{ model }})
        FROM ({{ run_query(writing)[0][0] }})
    {% endif %}
{% endtest %}
