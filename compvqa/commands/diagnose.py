"""`diagnose`: why a run's answers were wrong, and what gold programs or graphs would gain."""

from collections.abc import Sequence
from pathlib import Path

from compvqa.api import diagnosing, running


def diagnose(arguments: Sequence[str]) -> str:
    """Returns the diagnosis as text. `arguments` are an evaluation's folder, or the options of a new one."""
    is_run = len(arguments) == 1 and (Path(arguments[0]).expanduser().is_dir() or "=" not in arguments[0])
    run = arguments[0] if is_run else running.evaluate(*arguments)
    return f"\n{diagnosing.diagnose(run)!r}"
