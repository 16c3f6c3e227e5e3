"""`train.py` and `eval.py` as calls."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from compvqa.api.calls import as_arguments, restoring_signals, showing_messages
from compvqa.api.run import SavedRun, open_run
from compvqa.config.options import compose_settings
from compvqa.config.settings import Settings
from compvqa.runs import evaluation, training
from compvqa.runs.resuming import is_finished

log = logging.getLogger(__name__)


def evaluate(*options: str, **named: object) -> SavedRun:
    """Evaluates a method, and returns the run. The options are those of `eval.py`, as keywords or as strings:

    `evaluate("data.root=questions.csv", method="hybrid", data="custom")`
    """
    return _run("eval", evaluation.evaluate, as_arguments(options, named))


def train(*options: str, **named: object) -> SavedRun:
    """Trains a model, and returns the run. The options are those of `train.py`, as keywords or as strings."""
    return _run("train", training.train, as_arguments(options, named))


def _run(kind: str, command: Callable[[Settings], Path], arguments: Sequence[str]) -> SavedRun:
    """Runs a command, and returns its run. If `out` holds this work, finished, a cell that is run again gets that."""
    with showing_messages(), restoring_signals():
        settings = compose_settings(kind, arguments)
        if settings.out and is_finished(settings):
            log.info("%s is finished already.", settings.out)
            return open_run(settings.out)
        return open_run(command(settings))
