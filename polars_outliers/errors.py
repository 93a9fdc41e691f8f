"""Every error that this package raises on purpose."""

import difflib
from collections.abc import Iterable

_MOST_NAMES_LISTED = 30


class OutliersError(Exception):
    """The base of this package's errors."""


class ColumnError(OutliersError, ValueError):
    """A column is missing, has an unusable type or value, or has a name that a result needs."""


class TooLittleDataError(ColumnError):
    """There are too few usable rows or windows to fit a model."""


class SourceError(OutliersError):
    """A file or database cannot be read or written."""


class OptionError(OutliersError, ValueError):
    """An option is unknown, out of range or at odds with another."""


class LimitError(OutliersError, ValueError):
    """The input is past a stated limit."""


class ModelError(OutliersError, ValueError):
    """A model file cannot be read or written, or the model cannot do what was asked."""


def suggest(name: str, known: Iterable[str], kind: str) -> str:
    """The end of a message about an unknown name: the likely one, then the choices."""
    names = list(known)
    by_lowercase = {choice.lower(): choice for choice in names}
    close = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    guess = f"Did you mean {by_lowercase[close[0]]!r}? " if close else ""
    listed = ", ".join(map(repr, names[:_MOST_NAMES_LISTED]))
    rest = len(names) - _MOST_NAMES_LISTED
    return f"{guess}The {kind} are {listed}{f' and {rest} more' if rest > 0 else ''}."
