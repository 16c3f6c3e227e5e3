"""The application: commands, run folders, tracking and the report."""

from importlib import import_module
from typing import Any

__version__ = "0.5.0"


def __getattr__(name: str) -> Any:
    """`ask`, `Asker` and `Answer` import torch, so that waits until they are used."""
    if name in ("ask", "Asker", "Answer"):
        return getattr(import_module("compvqa.commands.ask"), name)
    raise AttributeError(f"module 'compvqa' has no attribute '{name}'")
