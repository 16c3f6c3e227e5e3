"""The commands. Heavy libraries are imported only once the options are known to be good."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from omegaconf import DictConfig

from compvqa.config import compose_config, describe_options
from vqa_core.errors import InputError

_PACKAGES = ("compvqa", "lightning_modules", "models", "datamodules")


def train() -> None:
    def command(config: DictConfig) -> Path:
        from compvqa.training import train_model

        return train_model(config)

    _run("train", command)


def evaluate() -> None:
    def command(config: DictConfig) -> Path:
        from compvqa.evaluation import evaluate_method

        return evaluate_method(config)

    _run("eval", command)


def _run(name: str, command: Callable[[DictConfig], Path]) -> None:
    arguments = [argument for argument in sys.argv[1:] if argument not in ("-h", "--help")]
    with friendly_errors():
        if len(arguments) < len(sys.argv[1:]):
            print(describe_options(name, arguments))
        else:
            command(compose_config(name, arguments))


def _is_later_process() -> bool:
    return any(os.environ.get(name, "0") != "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))


@contextmanager
def friendly_errors() -> Iterator[None]:
    """Shows the packages' messages, and ends on an InputError without a traceback."""
    for package in _PACKAGES:
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.WARNING if _is_later_process() else logging.INFO)
        logger.propagate = False
    try:
        yield
    except KeyboardInterrupt:
        sys.exit("Interrupted. To go on, run the same command with its run folder as out=.")
    except InputError as error:
        # A data loader's worker sends its traceback along, before the message.
        sys.exit(f"Error: {str(error).rpartition('InputError: ')[2].strip()}")
