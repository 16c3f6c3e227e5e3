"""Fits a run's batches into the card's memory."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from pytorch_lightning import LightningModule

from compvqa.machine import processes
from lightning_modules.inference import Placement
from vqa_core.errors import InputError

USABLE_SHARE = 0.8
"""The share of a card's memory that tensors can fill. The rest is lost to fragmentation."""
RESERVED = 1e9
"""The bytes that the libraries' workspaces and CUDA itself take."""
COPIES_OF_A_TRAINED_WEIGHT = 5.5
"""The weight, its gradient, DDP's copy of that, the optimiser's two moments, and a copy in half precision."""
_ADVICE = {
    "train": "Train anew with a lower batch_size (detector_training.batch_size for a scene parser's detector), and "
    "trainer.accumulate_grad_batches as many times higher, which keeps the recipe. Or use size=small.",
    "eval": "Resume with the same out= and a lower batch_size, or use trainer.accelerator=cpu or size=small.",
}
log = logging.getLogger(__name__)


def card_bytes(device: torch.device) -> float:
    """Returns the memory of a CUDA device. Any other device counts as unlimited."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else torch.inf


def count_micro_batches(module: LightningModule, batch_size: int, placement: Placement) -> int:
    """Returns the fewest equal parts of a batch that the run's smallest card has room to train on.

    A module without `activation_bytes` gets its batches whole.
    """
    card = min(processes.from_each(card_bytes(placement.device)))
    sample_bytes = getattr(module, "activation_bytes", 0)
    if not sample_bytes:
        return 1
    if "16" not in placement.precision:
        sample_bytes *= 2

    room = card * USABLE_SHARE - RESERVED - _weight_bytes(module)
    divisors = [parts for parts in range(1, batch_size + 1) if batch_size % parts == 0]
    enough = [parts for parts in divisors if sample_bytes * batch_size / parts <= room]
    parts = min(enough, default=batch_size)
    if parts > 1:
        log.info(
            "To fit in %.0f GB, a batch of %d goes in %d parts, whose gradients add up.", card / 1e9, batch_size, parts
        )
    return parts


def _weight_bytes(module: LightningModule) -> float:
    """Returns what the weights take during a training, with their gradients and the optimiser's state."""
    trained = sum(weight.nbytes for weight in module.parameters() if weight.requires_grad)
    frozen = sum(weight.nbytes for weight in module.parameters() if not weight.requires_grad)
    return trained * COPIES_OF_A_TRAINED_WEIGHT + frozen


@contextmanager
def explaining_oom(kind: str) -> Iterator[None]:
    """Turns running out of memory into an InputError with advice for this `kind` of run, `train` or `eval`."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(f"The device ran out of memory. {_ADVICE[kind]}") from None
