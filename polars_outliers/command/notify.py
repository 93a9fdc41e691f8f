"""Deliver the outbox through Apprise."""

import logging
import warnings
from importlib.util import find_spec

from polars_outliers.command.history import outbox
from polars_outliers.command.history.store import History
from polars_outliers.command.messages import compose
from polars_outliers.command.result import ANY_FAILURE, Report
from polars_outliers.errors import cause_of, redact


def deliver(history: History, urls: list[str], report: Report) -> list[str]:
    """Returns why any receiver did not get its message, which then waits for the next run."""
    failures = []
    for number, url in enumerate(urls, 1):
        with history.turn():  # or overlapping runs would both send it
            if not (news := outbox.pending(history, url)):
                continue
            if cause := send(url, *compose(news, report)):
                failures.append(
                    f"Could not notify receiver {number}: {cause} The next run tries again."
                )
            else:
                outbox.mark_sent(history, url, urls)
    return failures


def send(url: str, title: str, body: str) -> str | None:
    """Returns the cause of a failure."""
    if not find_spec("apprise"):
        return "it needs Apprise. Install polars-outliers[notify]."
    try:
        # Loading its plugins imports modules that Python has deprecated.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return _through_apprise(url, title, body)
    except ANY_FAILURE as error:
        return f"{cause_of(error)}."


def _through_apprise(url: str, title: str, body: str) -> str | None:
    import apprise

    with apprise.LogCapture(level=logging.WARNING, fmt="%(message)s") as log:
        service = apprise.Apprise.instantiate(url)
        if not service:  # its own message would quote the URL
            return "Apprise does not know this kind of URL, or it is incomplete."
        if apprise.Apprise(service).notify(body, title, body_format=apprise.NotifyFormat.TEXT):
            return None
        return redact(" ".join(log.getvalue().split())) or "it refused the message."
