"""Fitting a frozen model's batches into the device's memory."""

import ctypes
import logging
import platform
from collections.abc import Callable, Iterable, Iterator

import torch

from vqa_core.errors import InputError

log = logging.getLogger(__name__)


def trim_heap() -> None:
    """glibc keeps what is freed between blocks in use. After a batch of an LLM, that is a gigabyte."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def halving_on_oom[A, R](
    compute: Callable[[list[A]], Iterable[R]],
    items: list[A],
    name: str,
    advice: str,
    release: Callable[[], None] = lambda: None,
) -> Iterator[R]:
    """Each item's result. When memory runs out, `release` drops what the model has cached, and the items that are left
    go in batches of half the size. No result may depend on its batch."""
    done, size, has_released = 0, len(items), False
    while batch := items[done : done + size]:
        try:
            for _, result in zip(batch, compute(batch), strict=True):
                done, has_released = done + 1, False
                yield result
        except torch.OutOfMemoryError:
            if len(batch) == 1 and has_released:
                raise InputError(f"{name} runs out of memory on a single input. {advice}") from None
            size, has_released = (len(batch) + 1) // 2, True
            release()
            log.debug("%s ran out of memory, and tries batches of %d.", name, size)
