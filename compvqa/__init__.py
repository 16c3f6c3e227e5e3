"""The application: the Python API, commands, run folders, tracking and the report."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from compvqa.api.answer import Answer as Answer
    from compvqa.api.asking import Asker as Asker
    from compvqa.api.asking import ask as ask
    from compvqa.api.comparing import compare as compare
    from compvqa.api.diagnosing import diagnose as diagnose
    from compvqa.api.run import open_run as open_run
    from compvqa.api.running import evaluate as evaluate
    from compvqa.api.running import train as train
    from compvqa.api.tables import results as results
    from compvqa.api.tables import table as table
    from vqa_core.errors import InputError as InputError

__version__ = "0.6.0"

_MODULES = {
    "Answer": "compvqa.api.answer",
    "Asker": "compvqa.api.asking",
    "InputError": "vqa_core.errors",
    "ask": "compvqa.api.asking",
    "compare": "compvqa.api.comparing",
    "diagnose": "compvqa.api.diagnosing",
    "evaluate": "compvqa.api.running",
    "open_run": "compvqa.api.run",
    "results": "compvqa.api.tables",
    "table": "compvqa.api.tables",
    "train": "compvqa.api.running",
}


def __getattr__(name: str) -> object:
    """Imports a public name when it is first used, since most of them load torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'compvqa' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
