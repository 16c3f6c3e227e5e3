"""Starts the processes of a run on several devices, and passes values between them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from torch import distributed

from compvqa.config.settings import Settings
from compvqa.machine.trainers import make_trainer
from vqa_core.errors import InputError

GRACE_SECONDS = 3
"""How long a later process waits with an InputError. If the first meets it too, that one reports it and ends all."""


def is_first(settings: Settings) -> bool:
    """Returns whether this is the first process of the run. Unlike `rank`, it works before they have joined."""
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
        if rank() > 0 and isinstance(error, InputError):
            time.sleep(GRACE_SECONDS)
        for process in getattr(trainer.strategy.launcher, "procs", ()):
            process.terminate()
        raise


def rank() -> int:
    """Returns this process's number, which is 0 until the processes have joined."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    """Returns the number of processes that have joined."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def from_each[T](value: T) -> list[T]:
    """Returns every process's value, by rank. It waits for all of them."""
    values = [value] * world_size()
    if distributed.is_initialized():
        distributed.all_gather_object(values, value)
    return values


def from_first[T](value: T) -> T:
    """Returns the first process's value in every process. It waits for all of them."""
    return from_each(value)[0]


def wait_for_all() -> None:
    from_each(None)
