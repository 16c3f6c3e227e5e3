"""SIGTERM and Ctrl-C stop a command with an error. A training first finishes its step and saves."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Stopped(BaseException):
    """A signal has stopped the command. It is no `Exception`, so that neither Lightning nor Hydra catches it."""


class SignalWatch:
    """Turns SIGTERM and SIGINT into `Stopped`. `received` is the signal that came since the last `start`, if any."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._is_deferring = False
        self._process_id = os.getpid()

    def start(self, deferring: bool = False) -> None:
        """Installs the handlers. Call it inside each of Lightning's loops, since those install their own.

        While `deferring`, a signal is only noted, unless it is a second Ctrl-C. A second SIGTERM is only noted too:
        it often comes twice, to the process and to its group.
        """
        self.received = None
        self._is_deferring = deferring
        self._process_id = os.getpid()
        if _is_main_thread():
            for number in _SIGNALS:
                signal.signal(number, self._handle)

    def stop_deferring(self) -> None:
        """Has the next signal raise `Stopped` at once."""
        self._is_deferring = False

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Watches within the context, and then puts back the handlers that were there before."""
        before = {number: signal.getsignal(number) for number in _SIGNALS}
        self.start()
        try:
            yield
        finally:
            if _is_main_thread():
                for number, handler in before.items():
                    signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._process_id:  # a data loader's worker ends with its parent
            return
        is_insisting = number == signal.SIGINT and self.received is not None
        self.received = number
        if is_insisting or not self._is_deferring:
            raise Stopped


def _is_main_thread() -> bool:
    """Only the main thread may install handlers."""
    return threading.current_thread() is threading.main_thread()


watch = SignalWatch()
