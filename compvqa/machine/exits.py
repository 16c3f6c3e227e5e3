"""Ends a command with a message and an exit status, where a traceback would not help the user."""

import errno
import logging
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from signal import SIGTERM, Signals
from typing import NoReturn

from compvqa.machine.messages import PACKAGES, is_later_process, message_handler, message_level
from compvqa.machine.signals import Stopped, watch
from vqa_core.errors import InputError, printable

_RESUME = "To resume, run the same command with its run folder as out=."
_STDOUT = 1
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def friendly_errors() -> Iterator[None]:
    """Shows the packages' messages, and exits without a traceback on bad input, a signal or the system's refusal."""
    _show_messages()
    watch.start()
    try:
        yield
    except (Stopped, Exception) as error:
        if isinstance(error, BrokenPipeError) and _is_output_closed():
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)  # Python flushes it once more at exit
            return
        if isinstance(error, Stopped) or watch.received:  # the signal may have ended a worker first
            _exit_by_signal(watch.received or SIGTERM)
        message = _message_for(error)
        if message is None:
            raise
        sys.exit(printable(f"Error: {message}"))


def _show_messages() -> None:
    for logger in map(logging.getLogger, PACKAGES):
        logger.handlers = [message_handler()]
        logger.propagate = False
        logger.setLevel(message_level())


def _is_output_closed() -> bool:
    """Returns whether the reader of standard output has gone, as after `| head`."""
    poller = select.poll()
    poller.register(_STDOUT, select.POLLERR | select.POLLHUP)
    return bool(poller.poll(0))


def _exit_by_signal(number: int) -> NoReturn:
    if not is_later_process():
        print(f"\nStopped by {Signals(number).name}. {_RESUME}", file=sys.stderr)
    sys.exit(128 + number)


def _message_for(error: Exception) -> str | None:
    """Returns what to tell the user of an error, or None if it is a fault of the program's."""
    if isinstance(error, InputError):  # a data loader's worker sends its traceback along, before the message
        return str(error).rpartition("InputError: ")[2].strip()
    if isinstance(error, BrokenPipeError):
        return f"A worker or another process that this one writes to has ended. {_RESUME}"
    cause = _system_error(error)
    if cause and cause.errno in _NO_ROOM:
        place = Path(cause.filename).parent if cause.filename else "the run folder or the cache"
        return f"Cannot write to {place}: {cause.strerror}. Make room there. {_RESUME}"
    if cause is error and cause.filename:
        return f"{str(cause.filename)[:400]}: {cause.strerror}."
    return None


def _system_error(error: BaseException | None) -> OSError | None:
    """Returns the OSError in an error's chain of causes. Libraries turn a full disk into errors of their own."""
    while error:
        if isinstance(error, OSError) and error.errno:
            return error
        error = error.__cause__ or error.__context__
    return None
