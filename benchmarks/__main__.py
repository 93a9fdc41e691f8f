"""Print the tables of docs/performance.md: python -m benchmarks [SECTION ...]"""

import importlib
import logging
import sys
import warnings

SECTIONS = (
    "first_use",
    "interfaces",
    "sql",
    "spark",
    "shapes",
    "groups",
    "neighbours",
    "scale",
    "checks",
    "nightly",
    "collective_speed",
    "collective_accuracy",
    "series",
    "incidents",
    "monitor_speed",
    "flag_rates",
)
# docs/methods.md and docs/detect.md have these, which run only when named.
ACCURACY = ("accuracy", "cell_errors", "paper_tests", "picture", "report_picture")

if unknown := set(sys.argv[1:]) - {*SECTIONS, *ACCURACY}:
    sys.exit(f"There is no section {unknown.pop()}. They are: {', '.join(SECTIONS + ACCURACY)}.")
logging.getLogger("polars_outliers").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="sklearn|pyod")
for section in sys.argv[1:] or SECTIONS:
    print(f"\n## {section}")
    importlib.import_module(f"benchmarks.{section}").main()
