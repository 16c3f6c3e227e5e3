"""The processes of a run on several devices."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import distributed

from compvqa.config.settings import Settings
from compvqa.machine.trainers import make_trainer
from vqa_core.errors import InputError

GRACE_SECONDS = 3


def is_first(settings: Settings) -> bool:
    """Known before the processes have met."""
    return make_trainer(settings).is_global_zero


@contextmanager
def launched(settings: Settings) -> Iterator[None]:
    """Starts the other processes, unless SLURM or torchrun has, and joins them. Every later trainer uses these.

    When this one fails or is stopped, those that it started end with it.
    """
    trainer = make_trainer(settings)
    if trainer.world_size > 1 and not distributed.is_initialized():
        if trainer.strategy.launcher:
            trainer.strategy.launcher.launch(lambda: None, trainer=trainer)
        trainer.strategy.setup_environment()
    try:
        yield
    except BaseException as error:
        if rank() and isinstance(error, InputError):  # if the first meets it too, that one tells it and ends this one
            time.sleep(GRACE_SECONDS)
        for process in getattr(trainer.strategy.launcher, "procs", ()):
            process.terminate()
        raise


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def from_each[T](value: T) -> list[T]:
    """Every process's value, by rank. It waits for all of them."""
    values: list[Any] = [value] * world_size()
    if distributed.is_initialized():
        distributed.all_gather_object(values, value)
    return values
