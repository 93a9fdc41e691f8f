"""Run the checks each morning, and whenever the payments have been loaded. For Airflow 3."""

import os
from datetime import datetime
from zoneinfo import ZoneInfo

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset
from airflow.timetables.assets import AssetOrTimeSchedule
from airflow.timetables.trigger import CronTriggerTimetable

FOLDER = os.environ.get("QUALITY_FOLDER", "/srv/quality")  # has checks.toml
ZONE = "Europe/London"


def day_of(run):
    """A run that an asset triggers has no logical date, and a manual one need not."""
    return (run.logical_date or run.run_after).astimezone(ZoneInfo(ZONE)).date()


with DAG(
    "outliers",
    schedule=AssetOrTimeSchedule(
        timetable=CronTriggerTimetable("15 6 * * *", timezone=ZONE),
        assets=[Asset("payments")],
    ),
    start_date=datetime(2026, 1, 1),
    catchup=False,  # `check` catches up on missed nights itself
    max_active_runs=1,
    user_defined_macros={"day_of": day_of},
):
    BashOperator(
        task_id="check",
        cwd=FOLDER,
        # By 06:15 the checks' delay has passed, so every run judges the day before its own.
        bash_command="polars-outliers check checks.toml"
        " --as-of {{ day_of(dag_run) }}T06:15 -o evidence/{{ day_of(dag_run) }}"
        "{{ ' --no-notify' if dag_run.run_type == 'backfill' else '' }}",
    )
