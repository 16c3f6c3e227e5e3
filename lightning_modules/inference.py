"""Running a module outside a trainer's loops, in this process alone."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import Any, NamedTuple

import torch
from pytorch_lightning import LightningModule, Trainer
from torch import distributed

from vqa_core.io.progress import with_progress


class Placement(NamedTuple):
    """A device, and a precision by Lightning's name for it."""

    device: torch.device = torch.device("cpu")
    precision: str = "32-true"

    @classmethod
    def of(cls, trainer: Trainer) -> "Placement":
        return cls(trainer.strategy.root_device, trainer.precision)

    @property
    def frozen_dtype(self) -> torch.dtype:
        """The type of frozen models' weights, on a device that has it."""
        return {"bf16": torch.bfloat16, "16": torch.float16}.get(self.precision.partition("-")[0], torch.float32)

    def autocast(self) -> torch.autocast:
        dtype = torch.float16 if self.precision.startswith("16") else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled="16" in self.precision)


@contextmanager
def inference(
    module: LightningModule, batches: Iterable[Any], placement: Placement, title: str = ""
) -> Iterator[Iterator[Any]]:
    """The batches on the device, with the module there too. It is left as it was found.

    With a `title`, the progress is shown.
    """
    home, was_training = module.device, module.training
    module.to(placement.device).eval()
    with torch.no_grad(), placement.autocast():
        moved = (module.transfer_batch_to_device(batch, placement.device, 0) for batch in batches)
        is_first_process = not distributed.is_initialized() or distributed.get_rank() == 0
        is_shown = bool(title) and is_first_process
        yield with_progress(moved, title, length_hint(batches) or None, "batches") if is_shown else moved
    module.to(home).train(was_training)
