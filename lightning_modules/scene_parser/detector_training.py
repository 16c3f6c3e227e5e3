"""The scene parser's first stage: training its detector."""

import math

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from datamodules.loaders import ResumableLoader
from datamodules.samples import ImageSamples
from lightning_modules.optimization import linear_warmup_decay
from lightning_modules.scene_parser.photo_batches import PhotoBatch, PhotoCollator
from models.scene_parser.faster_rcnn import FasterRcnn
from models.scene_parser.graph import attribute_loss
from models.scene_parser.pairs import mirrored

BYTES_PER_PIXEL = 1600
"""Under autocast, ResNet-101 and its pyramid keep 1,050 for the backward pass, which needs room of its own."""


class DetectorTraining(LightningModule):
    """An attribute head is trained along, and then dropped. Without it, the features would forget colours."""

    def __init__(
        self,
        detector: FasterRcnn,
        *,
        photos: ImageSamples,
        collate: PhotoCollator,
        batch_size: int,
        workers: int,
        lr: float,
    ) -> None:
        super().__init__()
        self.photos, self.collate, self.batch_size, self.workers = photos, collate, batch_size, workers
        self.activation_bytes, self.micro_batches = BYTES_PER_PIXEL * detector.side**2, 1
        vocabulary = collate.vocabulary
        self.detector, self.classes, self.lr = detector, len(vocabulary.names), lr
        self.attribute_head = nn.Linear(detector.feature_size, max(len(vocabulary.attributes), 1))
        nn.init.constant_(self.attribute_head.bias, -math.log(self.attribute_head.out_features))

    def train_dataloader(self) -> ResumableLoader:
        return ResumableLoader(self.photos, self.collate, self.batch_size // self.micro_batches, self.workers)

    def training_step(self, batch: PhotoBatch) -> Tensor:
        """Half of the batches are mirrored. Boxes are cut to the image; empty ones and rare names are left out."""
        pixels, boxes = batch.pixels, batch.boxes
        if torch.rand(()) < 0.5:
            pixels, boxes = pixels.flip(-1), [mirrored(each) for each in boxes]
        usable_boxes, classes = [], []
        for key, found, labels in zip(batch.ids, boxes, batch.classes, strict=True):
            found = found.clamp(0, 1) * self.detector.side
            usable = (found[:, 2:] - found[:, :2] >= 1).all(1) & (labels < self.classes) & (key not in batch.unreadable)
            usable_boxes.append(found[usable])
            classes.append(labels[usable])
        maps = self.detector.backbone_features(pixels)
        attributes = self.attribute_head(torch.cat(self.detector.box_features(maps, boxes)))
        losses = self.detector.losses(pixels, maps, usable_boxes, classes).values()
        loss = sum(losses, attribute_loss(attributes, torch.cat(batch.attributes)))
        self.log("detector/loss", loss)
        return loss

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = torch.optim.SGD(trained, self.lr, momentum=0.9, weight_decay=1e-4)
        schedule = linear_warmup_decay(optimizer, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
