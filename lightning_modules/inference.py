"""Running a module outside a trainer's loops, in this process alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from operator import length_hint
from typing import NamedTuple, Self, cast

import torch
from pytorch_lightning import LightningModule, Trainer
from torch import distributed
from torch.utils.data import Dataset

from datamodules.loaders import make_loader
from datamodules.samples import ImageSamples, Samples
from vqa_core.io.progress import with_progress


class Placement(NamedTuple):
    """A device, and a precision by Lightning's name for it."""

    device: torch.device = torch.device("cpu")
    precision: str = "32-true"

    @classmethod
    def of(cls, trainer: Trainer) -> Self:
        """Returns where a trainer runs this process's module."""
        return cls(trainer.strategy.root_device, trainer.precision)

    @property
    def frozen_dtype(self) -> torch.dtype:
        """The type of frozen models' weights, on a device that has it."""
        number_type = self.precision.partition("-")[0]
        return {"bf16": torch.bfloat16, "16": torch.float16}.get(number_type, torch.float32)

    def autocast(self) -> torch.autocast:
        """Returns the context of this precision, which does nothing unless it has 16 bits."""
        dtype = torch.float16 if self.precision.startswith("16") else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled="16" in self.precision)


@contextmanager
def inference[Batch](
    module: LightningModule, batches: Iterable[Batch], placement: Placement, title: str = ""
) -> Iterator[Iterator[Batch]]:
    """Puts a module on the device, in evaluation mode and without gradients, and gives the batches on that device.

    The module is left as it was found. With a `title`, the progress is shown.
    """
    home = module.device
    was_training = module.training
    module.to(placement.device).eval()
    with torch.no_grad(), placement.autocast():
        moved = (module.transfer_batch_to_device(batch, placement.device, 0) for batch in batches)
        yield with_progress_once(moved, title, length_hint(batches)) if title else moved
    module.to(home).train(was_training)


def inference_on[Item, Batch](
    module: LightningModule,
    samples: Sequence[Item] | Samples | ImageSamples,
    collate: Callable[[list[Item]], Batch],
    batch_size: int,
    placement: Placement,
    workers: int = 0,
    title: str = "",
) -> AbstractContextManager[Iterator[Batch]]:
    """Does as `inference` does, for samples that are yet to be batched. No workers are started for a single batch."""
    dataset = cast("Dataset[Item]", samples)  # a loader takes a plain sequence too
    loader = make_loader(dataset, collate, batch_size, workers if len(samples) > batch_size else 0)
    return inference(module, loader, placement, title)


def with_progress_once[Batch](batches: Iterable[Batch], title: str, count: int) -> Iterator[Batch]:
    """Gives the batches, with a progress bar in the first of a run's processes only. A `count` of 0 is unknown."""
    if distributed.is_initialized() and distributed.get_rank() > 0:
        return iter(batches)
    return with_progress(batches, title, count or None, "batches")
