"""SIGTERM and Ctrl-C stop a command with an error. A training first finishes its step and saves."""

import os
import signal
import threading
from typing import Any


class Stopped(BaseException):
    """Neither Lightning nor Hydra catches this."""


class _Watch:
    def __init__(self) -> None:
        self.received: int | None = None
        self.is_deferring, self._process = False, os.getpid()

    def start(self, deferring: bool = False) -> None:
        """While `deferring`, the first signal is only noted. Lightning puts its own handlers in place at each run."""
        self.is_deferring, self.received, self._process = deferring, None, os.getpid()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._handle)

    def _handle(self, number: int, _: Any) -> None:
        if os.getpid() == self._process:  # a data loader's worker ends with its parent
            is_first, self.received = self.received is None, number
            if not (self.is_deferring and is_first):
                raise Stopped


watch = _Watch()
