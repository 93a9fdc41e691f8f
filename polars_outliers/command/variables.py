"""`${NAME}` in a checks file stands for an environment variable."""

import os
import re
from typing import Any

from polars_outliers.errors import OptionError, hide

_VARIABLE = re.compile(r"(\$?)\$\{([A-Za-z_]\w*)\}")
_SECRET_NAME = re.compile("(?i)pass|pwd|secret|token|key|credential|hook|sas|sig")


def with_variables(value: Any, key: str) -> Any:
    """In text at any depth. `$${NAME}` stays as `${NAME}`."""
    if isinstance(value, dict):
        return {name: with_variables(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_variables(item, key) for item in value]

    def look_up(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if not (found := os.environ.get(name := match[2])):
            raise OptionError(f"{key} needs the environment variable {name}, which is not set.")
        if key == "notify" or _SECRET_NAME.search(name):
            hide(found)
        return found

    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value
