"""Stands in for a fine-tuned vision model on the photos that it was trained on."""

from pathlib import Path
from typing import Self

import torch
from torch.utils.data import DataLoader

from datamodules.loaders import ResumableLoader
from datamodules.tasks.fine_tuning import SamplesByPhoto
from lightning_modules.inference import Placement
from lightning_modules.training import checkpoints
from lightning_modules.vision.fine_tuning import VisionFineTuning
from models.vision.base import VisionModel

BATCH_SIZE = 32


class StandIn(VisionFineTuning):
    """The same base model, trained in the same way, but on `samples` alone. It is not validated."""

    samples: SamplesByPhoto
    batch_size = BATCH_SIZE
    validation_step = None  # type: ignore[assignment]

    @classmethod
    def like(cls, checkpoint: Path, samples: SamplesByPhoto, placement: Placement) -> Self:
        """Returns an untrained stand-in with the base model and the options of a fine-tuning's checkpoint."""
        module = cls(placement=placement, **checkpoints.settings_of(checkpoint, VisionFineTuning))
        module.samples = samples
        return module

    def train_dataloader(self) -> DataLoader:
        return ResumableLoader(self.samples, self.collate, self.batch_size // self.micro_batches, workers=0)

    def answerer(self, device: torch.device) -> VisionModel:
        """Returns the model for answering. A trainer that has finished leaves the weights on the CPU."""
        self.to(device)
        self.vision.use_dropout(False)
        self.vision.release()
        return self.vision
