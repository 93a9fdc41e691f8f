"""URLs, and the secrets that come with them."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from polars_outliers.errors import OptionError, hide, redact

_SECRET_KEY = re.compile("(?i)pass|secret|token|key|credential|sas|sig|auth")
_QUERY = re.compile(r"\?(?=[\w.%-]+=)")


def scheme_of(name: str | None) -> str | None:
    found = re.match(r"([A-Za-z]\w+)(?:\+\w+)?://", name or "")  # as in postgresql+psycopg://
    return found[1].lower() if found else None


def is_web(url: str) -> bool:
    return scheme_of(url) in ("http", "https")


def shown(name: str) -> str:
    """Any part of a web address's query may be what grants access."""
    return redact(name.partition("?")[0] if is_web(name) else name)


def hide_secrets(url: str, options: Mapping[str, object]) -> None:
    """Libraries quote them in their errors, encoded or not."""
    address, query = [*_QUERY.split(url, 1), ""][:2]
    pairs = [pair.partition("=")[::2] for pair in query.split("&")] + list(options.items())
    secrets = [str(value) for key, value in pairs if _SECRET_KEY.search(key)]
    secrets += [_login(address).partition(":")[2], url.partition("?")[2] * is_web(url)]
    for secret in {*secrets} - {"true", "false", "True", "False"}:  # as for aws_skip_signature
        hide(secret)
        hide(unquote(secret))


def require_encoded_login(url: str) -> None:
    """A driver would take a piece of the password for the host, look it up and quote it."""
    if re.search(r"[@/?#\s]|%(?![0-9A-Fa-f]{2})", _login(_QUERY.split(url, 1)[0])):
        raise OptionError(
            "The user or password in the database's URL has a character that must be "
            "percent-encoded: @ as %40, / as %2F, ? as %3F, # as %23, % as %25, a space as %20."
        )


def _login(address: str) -> str:
    login = address.partition("://")[2].rpartition("@")[0]
    return "" if "/" in login.partition(":")[0] else login  # that @ is in the path
