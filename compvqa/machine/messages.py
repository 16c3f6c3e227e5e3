"""How the packages' log messages reach the user."""

import logging
import os

from vqa_core.errors import printable

PACKAGES = ("compvqa", "lightning_modules", "models", "datamodules", "vqa_core")


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def message_handler() -> logging.Handler:
    """Returns a handler that prints each message to standard error, without any control characters in it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable())
    return handler


def is_later_process() -> bool:
    """Returns whether this is one of a run's processes but the first. It asks the environment, and needs no torch."""
    return any(os.environ.get(name, "0") != "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))


def message_level() -> int:
    """Returns the lowest level that is shown. Of a run's several processes, the later ones only warn."""
    return logging.WARNING if is_later_process() else logging.INFO
