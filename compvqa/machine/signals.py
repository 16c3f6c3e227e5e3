"""SIGTERM and Ctrl-C stop a command with an error. A training first finishes its step and saves."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Stopped(BaseException):
    """Neither Lightning nor Hydra catches this."""


class _Watch:
    def __init__(self) -> None:
        self.received: int | None = None
        self.is_deferring, self._process = False, os.getpid()

    def start(self, deferring: bool = False) -> None:
        """While `deferring`, a signal is only noted, unless it is a second Ctrl-C. SIGTERM often comes twice: to the
        process, and to its group. Lightning puts its own handlers in place at each run."""
        self.is_deferring, self.received, self._process = deferring, None, os.getpid()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._handle)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Watches within the context, and then puts back the handlers that were there before."""
        before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
        self.start()
        try:
            yield
        finally:
            if threading.current_thread() is threading.main_thread():
                for number, handler in before.items():
                    signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, _: Any) -> None:
        if os.getpid() != self._process:  # a data loader's worker ends with its parent
            return
        is_insisting = number == signal.SIGINT and self.received is not None
        self.received = number
        if is_insisting or not self.is_deferring:
            raise Stopped


watch = _Watch()
