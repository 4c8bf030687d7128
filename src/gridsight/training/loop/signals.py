"""Ctrl-C and SIGTERM, put off until the run can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_ECHO_SECONDS = 0.5


@contextmanager
def deferring_signals() -> Iterator[list[int]]:
    """Yields the list that a signal is added to. A second one has its usual effect at once."""
    caught: list[int] = []
    # Python gives signals to the main thread only. One that the caller ignores stays ignored.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) for number in numbers}
    usual = {number: handler for number, handler in usual.items() if handler not in (None, signal.SIG_IGN)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, frame: FrameType | None) -> None:
        # torchrun passes on a Ctrl-C that its ranks have just had from the terminal.
        if caught and time.monotonic() - moments[0] > _ECHO_SECONDS:
            restore()
            signal.raise_signal(number)
        caught.append(number)
        moments.append(time.monotonic())

    moments: list[float] = []
    for number in usual:
        signal.signal(number, note)
    try:
        yield caught
    finally:
        restore()
