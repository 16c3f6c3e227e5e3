"""Fitting a run's batches into the card's memory."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from pytorch_lightning import LightningModule, Trainer

from compvqa.machine import processes
from vqa_core.errors import InputError

USABLE_SHARE, RESERVED = 0.8, 1e9
"""Of a card's bytes. The rest goes to fragmentation, the libraries' workspaces and CUDA itself."""
ADVICE = {
    "train": "Train anew with a lower batch_size (detector_training.batch_size for a scene parser's detector), and "
    "trainer.accumulate_grad_batches as many times higher, which keeps the recipe. Or use size=small.",
    "eval": "Resume with the same out= and a lower batch_size, or use trainer.accelerator=cpu or size=small.",
}
log = logging.getLogger(__name__)


def card_bytes(device: torch.device) -> float:
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else torch.inf


def micro_batches(module: LightningModule, batch_size: int, trainer: Trainer) -> int:
    """The fewest equal parts of a batch that the smallest card has room to train on."""
    card = min(processes.from_each(card_bytes(trainer.strategy.root_device)))
    # A trained weight has a gradient, two moments and a copy in autocast's type, and DDP copies the gradient.
    weights = sum(each.nbytes * (5.5 if each.requires_grad else 1) for each in module.parameters())
    sample = getattr(module, "activation_bytes", 0) * (1 if "16" in trainer.precision else 2)
    divisors = [parts for parts in range(1, batch_size + 1) if batch_size % parts == 0]
    room = card * USABLE_SHARE - RESERVED - weights
    parts = next((parts for parts in divisors if not sample or sample * batch_size / parts <= room), batch_size)
    if parts > 1:
        log.info(
            "To fit in %.0f GB, a batch of %d goes in %d parts, whose gradients add up.", card / 1e9, batch_size, parts
        )
    return parts


@contextmanager
def explaining_oom(kind: str) -> Iterator[None]:
    """For `train` or `eval`."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(f"The device ran out of memory. {ADVICE[kind]}") from None
