"""Every error that this package raises on purpose."""

import difflib
import re
from collections.abc import Iterable

_MOST_NAMES_LISTED = 30
_SHORTEST_SECRET = 4  # a shorter one would be masked in ordinary words
_hidden: set[str] = set()
# Each pattern's group is the secret.
_SECRETS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE | re.VERBOSE)
    for pattern in (
        # scheme://user:password@host. A Path has one slash left, and users paste passwords as is.
        r"""\w\w:[/\\]+ [^\s:/]{0,256} : (\S{1,4096} | (?!\d+\b)[^\n@]{1,128}) @""",
        # A connection string, or a URL's query.
        r"""(?:password|passwd|pwd)= ('[^'\n]*' | "[^"\n]*" | [^\s&'"]+)""",
        r"""[?&;] (?:sig | [\w.-]{0,64}(?:pass|secret|token|signature|key|credential|auth))=
            ([^\s&'"]+)""",
        # DuckDB quotes part of a long query, and may cut a URL anywhere.
        r"""^LINE\ \d+:\ \.\.\. ([^\s'"]+(?=') | \S+(?=@))""",
        r"""\w\w:/+ [^\s:/]{0,256} : ([^\s@]{1,256}) \.\.\.$""",
    )
]


class OutliersError(Exception):
    """The base of this package's errors."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact(one) if isinstance(one, str) else one for one in args))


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


def hide(secret: str) -> None:
    """Keep this out of every later message."""
    if len(secret) >= _SHORTEST_SECRET:
        _hidden.add(secret)


def redact(text: str) -> str:
    """The text without hidden secrets, or the passwords and signatures of any URLs in it."""
    for hidden in sorted(_hidden, key=len, reverse=True):
        text = text.replace(hidden, "***")

    def masked(match: re.Match[str]) -> str:
        return f"{text[match.start() : match.start(1)]}***{text[match.end(1) : match.end()]}"

    if ":" in text or "=" in text:
        for secret in _SECRETS:
            text = secret.sub(masked, text)
    return text


def cause_of(error: BaseException) -> str:
    """Any exception as a message."""
    if isinstance(error, OutliersError):
        return str(error)
    if isinstance(error, OSError):  # one from Polars has no strerror
        return redact(error.strerror or str(error))
    return redact(f"{type(error).__name__}: {error}")


def suggest(name: str, known: Iterable[str], kind: str) -> str:
    """The end of a message about an unknown name: the likely one, then the choices."""
    names = list(known)
    by_lowercase = {choice.lower(): choice for choice in names}
    close = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    guess = f"Did you mean {by_lowercase[close[0]]!r}? " if close else ""
    listed = ", ".join(map(repr, names[:_MOST_NAMES_LISTED]))
    rest = len(names) - _MOST_NAMES_LISTED
    return f"{guess}The {kind} are {listed}{f' and {rest} more' if rest > 0 else ''}."
