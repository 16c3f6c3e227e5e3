"""What every call shares: its way of giving options, and leaving the caller's process as it was."""

import logging
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from compvqa.machine.messages import PACKAGES, message_handler, message_level
from compvqa.machine.signals import Stopped, watch
from vqa_core.errors import InputError

log = logging.getLogger(__name__)


def as_arguments(options: Sequence[str], named: Mapping[str, object]) -> list[str]:
    """Returns a call's options as a command line's. A run or a path stands for its folder, and None for `null`."""
    for option in options:
        if not isinstance(option, str):
            raise InputError(f'Give an option as a keyword, or as a string such as "data.root=DIR", not as {option!r}.')
    return [*options, *(f"{key}={_as_text(value)}" for key, value in named.items())]


def _as_text(value: object) -> str:
    """Returns a Python value as it is written on a command line."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        items = (repr(os.fspath(item)) if isinstance(item, os.PathLike) else _as_text(item) for item in value)
        return f"[{','.join(items)}]"
    return str(value)


@contextmanager
def showing_messages() -> Iterator[None]:
    """Prints the packages' messages, such as a guess about a file, unless the caller has set up logging."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, PACKAGES):
            if logger.level == logging.NOTSET:
                logger.setLevel(message_level())
                stack.callback(logger.setLevel, logging.NOTSET)
            if not logger.hasHandlers():
                handler = message_handler()
                logger.addHandler(handler)
                stack.callback(logger.removeHandler, handler)
        yield


@contextmanager
def restoring_signals() -> Iterator[None]:
    """Lets a run save before a signal stops it, and then hands the signal to the caller's own handler.

    So an interrupt in a notebook is a KeyboardInterrupt, during the call and after it.
    """
    try:
        with watch.borrowed():
            yield
    except Stopped:
        log.info("Stopped. To resume, make the same call with its run folder as out=.")
        signal.raise_signal(watch.received or signal.SIGTERM)
        raise KeyboardInterrupt from None  # the caller's handler let it pass, but there is no run to return
