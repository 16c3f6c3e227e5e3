"""Fitting a frozen model's batches into the device's memory."""

import ctypes
import logging
import platform
from collections.abc import Callable, Iterable, Iterator

import torch

from vqa_core.errors import InputError

log = logging.getLogger(__name__)


def trim_heap() -> None:
    """Returns freed memory to the system. glibc would keep it, and after a batch of an LLM that is a gigabyte."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def halving_on_oom[A, R](
    compute: Callable[[list[A]], Iterable[R]],
    items: list[A],
    name: str,
    advice: str,
    release: Callable[[], None] = lambda: None,
) -> Iterator[R]:
    """Yields each item's result from `compute`, in ever smaller batches while memory runs out.

    Each time it does, `release` drops what the model has cached, and the items that are left go in batches of half the
    size. So no result may depend on its batch. `name` and `advice` are for the error when one item does not fit.
    """
    done = 0
    size = len(items)
    has_released = False
    while batch := items[done : done + size]:
        try:
            for _, result in zip(batch, compute(batch), strict=True):
                done += 1
                has_released = False
                yield result
        except torch.OutOfMemoryError:
            if len(batch) == 1 and has_released:
                raise InputError(f"{name} runs out of memory on a single input. {advice}") from None
            size = (len(batch) + 1) // 2
            release()
            has_released = True
            log.debug("%s ran out of memory, and tries batches of %d.", name, size)
