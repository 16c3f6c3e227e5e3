"""Gives the weights a vision model's answers about photos that it was not trained on.

On its own training photos, a fine-tuned model seems better than it is, and weights fitted there would trust it blindly.
"""

import logging
from collections.abc import Sequence
from math import ceil

from datamodules.seen_photos import SeenPhotos
from datamodules.tasks.cross_fitting import FOLDS, HELD_OUT, CrossFitting, fold_of
from datamodules.tasks.fine_tuning import SamplesByPhoto
from lightning_modules.hybrid.stand_in import BATCH_SIZE, StandIn
from lightning_modules.inference import Placement
from lightning_modules.training import checkpoints
from lightning_modules.vision.fine_tuning import LEAST_EPOCHS, LEAST_STEPS
from models.vision.base import VisionModel
from models.vision.tuned_folder import checkpoint_of
from vqa_core.question import Sample

log = logging.getLogger(__name__)


class UnseenVision:
    """Knows which training photos the vision model has seen, and which model can answer about them honestly."""

    def __init__(self, vision: VisionModel) -> None:
        self.vision = vision
        self.seen: set[str] = set()
        self.stand_in: StandIn | None = None

    def stand_in_for(self, task: CrossFitting, placement: Placement) -> tuple[str, StandIn, int] | None:
        """Returns a stand-in to train first, with its epochs, if the vision model has seen most of the photos."""
        checkpoint = checkpoint_of(self.vision.name)
        if checkpoint is None:
            return None
        self.seen = SeenPhotos.unpacked(checkpoints.read(checkpoint)["compvqa"]["seen_photos"]).among(task.training)
        unseen = [sample for sample in task.chosen if sample.image_id not in self.seen]
        if FOLDS * len(unseen) >= len(task.chosen):
            return None
        log.info("%s has seen these photos, so a stand-in for it is trained on two thirds of them.", self.vision.name)
        samples = SamplesByPhoto(task.training_samples.questions, True, photos=task.training.photos, group_size=8)
        self.stand_in = StandIn.like(checkpoint, samples, placement)
        return "stand_in", self.stand_in, max(LEAST_EPOCHS, ceil(LEAST_STEPS / ceil(len(samples) / BATCH_SIZE)))

    def answerer_of(self, samples: Sequence[Sample]) -> tuple[VisionModel, list[Sample]]:
        """Returns the vision model or its stand-in, and those of the samples that it has not seen."""
        if self.stand_in is None:
            return self.vision, [sample for sample in samples if sample.image_id not in self.seen]
        held_out = [sample for sample in samples if fold_of(sample.image_id) == HELD_OUT]
        return self.stand_in.answerer(self.vision.device), held_out
