"""Notice Ctrl-C away from the main thread.

Polars and DuckDB call us on their own threads while the main one waits, and Python raises
KeyboardInterrupt only there. `faulthandler` can watch a signal from any thread: it writes to a
pipe, and then lets the signal's own handler run. We watch only while that handler is Python's
default one, and whatever the host sets in the meantime stays set.
"""

import ctypes
import faulthandler
import os
import selectors
import signal
import threading
import time

_LINGER_SECONDS = 0.2  # `.over` makes call after call, and a signal may fall between two
_BETWEEN_CALLS_SECONDS = 0.05
_SIGACTION_BYTES = 256  # more than `struct sigaction` takes on any platform; 152 on Linux


def _action() -> "ctypes.Array[ctypes.c_char]":
    """What the process does on SIGINT. The `signal` module knows only of Python's handlers."""
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    ctypes.pythonapi.sigaction(signal.SIGINT, None, action)
    return action


def _handler(action: "ctypes.Array[ctypes.c_char]") -> int | None:
    return ctypes.c_void_p.from_buffer(action).value  # the first field


def _host_wants_keyboard_interrupt() -> bool:
    return signal.getsignal(signal.SIGINT) is signal.default_int_handler


class _Watch:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.calls: set[threading.Event] = set()
        self.writer: int | None = None  # the pipe's, while the watch runs
        self.handler: int | None = None  # faulthandler's
        self.used = False
        self.unclaimed_until = 0.0

    def install(self) -> None:
        if self.writer is None:
            reader, self.writer = os.pipe()
            os.set_blocking(self.writer, False)
            threading.Thread(target=self.run, args=(reader, self.writer), daemon=True).start()
        elif _handler(_action()) == self.handler:
            return
        else:
            self.uninstall()
        faulthandler.register(signal.SIGINT, self.writer, all_threads=False, chain=True)
        self.handler = _handler(_action())

    def uninstall(self) -> None:
        latest = _action()
        faulthandler.unregister(signal.SIGINT)  # which goes back to the action that it found
        if _handler(latest) != self.handler:
            ctypes.pythonapi.sigaction(signal.SIGINT, latest, None)

    def run(self, reader: int, writer: int) -> None:
        selector = selectors.PollSelector()
        selector.register(reader, selectors.EVENT_READ)
        while True:
            signalled = selector.select(_LINGER_SECONDS)
            if signalled:
                time.sleep(0.005)  # until the handler has written all that it will
                os.read(reader, 1 << 16)
            with self.lock:
                if signalled and _host_wants_keyboard_interrupt():
                    for stop in self.calls:
                        stop.set()
                    if not self.calls:
                        self.unclaimed_until = time.monotonic() + _BETWEEN_CALLS_SECONDS
                if not (self.calls or self.used):
                    self.uninstall()
                    os.close(reader)
                    os.close(writer)
                    self.writer = None
                    return
                self.used = False


_watch = _Watch()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watch.__init__)  # type: ignore[misc]


def subscribe(stop: threading.Event) -> None:
    """Set `stop` on Ctrl-C, until `unsubscribe`."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if on_main_thread or os.name != "posix" or not _host_wants_keyboard_interrupt():
        return
    with _watch.lock:
        _watch.install()
        _watch.used = True
        _watch.calls.add(stop)
        if time.monotonic() < _watch.unclaimed_until:
            stop.set()


def unsubscribe(stop: threading.Event) -> None:
    with _watch.lock:
        _watch.calls.discard(stop)
