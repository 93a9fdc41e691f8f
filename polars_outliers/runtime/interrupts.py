"""Notice Ctrl-C away from the main thread.

Polars and DuckDB call us on their own threads while the main one waits, and Python raises
KeyboardInterrupt only there. `faulthandler` can watch a signal from any thread: it writes to a
pipe, and then lets the signal's own handler run.
"""

import faulthandler
import os
import selectors
import signal
import threading
import time

_LINGER_SECONDS = 0.2  # `.over` makes call after call, and a signal may fall between two
_BETWEEN_CALLS_SECONDS = 0.05


class _Watch:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.calls: set[threading.Event] = set()
        self.running = self.used = False
        self.unclaimed_until = 0.0

    def run(self, reader: int, writer: int) -> None:
        selector = selectors.PollSelector()
        selector.register(reader, selectors.EVENT_READ)
        while True:
            signalled = selector.select(_LINGER_SECONDS)
            if signalled:
                time.sleep(0.005)  # until the handler has written all that it will
                os.read(reader, 1 << 16)
            with self.lock:
                # A program with a handler of its own may not want to stop.
                if signalled and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                    for stop in self.calls:
                        stop.set()
                    if not self.calls:
                        self.unclaimed_until = time.monotonic() + _BETWEEN_CALLS_SECONDS
                if not (self.calls or self.used):
                    faulthandler.unregister(signal.SIGINT)
                    os.close(reader)
                    os.close(writer)
                    self.running = False
                    return
                self.used = False


_watch = _Watch()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watch.__init__)  # type: ignore[misc]


def subscribe(stop: threading.Event) -> None:
    """Set `stop` on Ctrl-C, until `unsubscribe`."""
    if threading.current_thread() is threading.main_thread() or os.name != "posix":
        return
    with _watch.lock:
        if not _watch.running:
            reader, writer = os.pipe()
            os.set_blocking(writer, False)
            faulthandler.register(signal.SIGINT, writer, all_threads=False, chain=True)
            threading.Thread(target=_watch.run, args=(reader, writer), daemon=True).start()
        _watch.running = _watch.used = True
        _watch.calls.add(stop)
        if time.monotonic() < _watch.unclaimed_until:
            stop.set()


def unsubscribe(stop: threading.Event) -> None:
    with _watch.lock:
        _watch.calls.discard(stop)
