"""Lets training finish its step and save when the system asks the process to end."""

import contextlib
import signal
import threading
from collections.abc import Iterator

TERMINATED = 128 + signal.SIGTERM  # The exit status, as a shell reports that signal.


@contextlib.contextmanager
def deferring_sigterm(asked: threading.Event) -> Iterator[None]:
    """Sets `asked` in place of dying. Outside this block the signal kills at once, which every write survives."""
    if threading.current_thread() is not threading.main_thread():  # Python gives signals to no other.
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: asked.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if previous is None else previous)
