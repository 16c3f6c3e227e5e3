"""How the packages' log messages reach the user."""

import logging
import os

from vqa_core.errors import printable

PACKAGES = ("compvqa", "lightning_modules", "models", "datamodules", "vqa_core")


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def message_handler() -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable())
    return handler


def is_later_process() -> bool:
    return any(os.environ.get(name, "0") != "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))


def message_level() -> int:
    """Of a run's several processes, only the first tells how it goes."""
    return logging.WARNING if is_later_process() else logging.INFO
