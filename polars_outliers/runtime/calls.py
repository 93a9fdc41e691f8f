"""The user's call that is under way: it can be stopped, and a long one says what it is doing."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from polars_outliers.runtime import interrupts

log = logging.getLogger("polars_outliers")
QUIET_SECONDS, _SECONDS_BETWEEN_NOTICES = 15.0, 120.0


@dataclass
class _Call:
    subject: str
    stop: threading.Event = field(default_factory=threading.Event)
    next_notice: float = 0.0


_current: ContextVar[_Call | None] = ContextVar("call", default=None)


@contextmanager
def calling(subject: str) -> Iterator[None]:
    """`subject` starts with the method's name."""
    call = _Call(subject)
    token = _current.set(call)
    interrupts.subscribe(call.stop)
    try:
        yield
    except KeyboardInterrupt:
        call.stop.set()  # for the threads that still work for it
        raise
    finally:
        interrupts.unsubscribe(call.stop)
        _current.reset(token)


def current_method() -> str | None:
    call = _current.get()
    return call.subject.partition(" ")[0] if call else None


def stop_if_interrupted() -> None:
    if (call := _current.get()) and call.stop.is_set():
        raise KeyboardInterrupt


class Progress:
    """One step of a call. It speaks up once it has run a while and has as long again to go."""

    def __init__(self, activity: str = "working", advice: str = "") -> None:
        self._activity, self._advice, self._began = activity, advice, time.monotonic()

    def reached(self, share: float) -> None:
        now, call = time.monotonic(), _current.get()
        left = (elapsed := now - self._began) * (1 - share) / max(share, 1e-9)
        if call and share and min(elapsed, left) > QUIET_SECONDS and now > call.next_notice:
            call.next_notice = now + _SECONDS_BETWEEN_NOTICES
            wait = f"{left:.0f} s" if left < 120 else f"{left / 60:,.0f} min"
            log.warning(
                f"{call.subject}: {self._activity}, {share:.0%} done, about {wait} left. "
                f"{self._advice}".rstrip()
            )
