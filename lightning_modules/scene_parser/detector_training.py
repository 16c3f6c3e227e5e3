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
from models.scene_parser.pairs import box_sizes, mirrored

BYTES_PER_PIXEL = 1600
"""Under autocast, ResNet-101 and its pyramid keep 1,050 for the backward pass, which needs room of its own."""


class DetectorTraining(LightningModule):
    """Trains a Faster R-CNN on the gold boxes of `photos`.

    An attribute head is trained along, and then dropped. Without it, the features would forget colours.
    """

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
        self.detector = detector
        self.photos = photos
        self.collate = collate
        self.batch_size = batch_size
        self.workers = workers
        self.lr = lr
        self.activation_bytes = BYTES_PER_PIXEL * detector.side**2
        vocabulary = collate.vocabulary
        self.attribute_head = nn.Linear(detector.feature_size, max(len(vocabulary.attributes), 1))
        nn.init.constant_(self.attribute_head.bias, -math.log(self.attribute_head.out_features))

    def train_dataloader(self) -> ResumableLoader:
        return ResumableLoader(self.photos, self.collate, self.batch_size, self.workers)

    def training_step(self, batch: PhotoBatch) -> Tensor:
        """Returns the sum of the detector's losses and the attribute loss. Half of the batches are mirrored."""
        if torch.rand(()) < 0.5:
            batch = batch._replace(pixels=batch.pixels.flip(-1), boxes=[mirrored(boxes) for boxes in batch.boxes])
        boxes, classes = self._usable_targets(batch)
        maps = self.detector.backbone_features(batch.pixels)
        features = torch.cat(self.detector.box_features(maps, batch.boxes))
        attributes = self.attribute_head(features)
        detection_losses = self.detector.losses(batch.pixels, maps, boxes, classes)
        loss = sum(detection_losses.values(), start=attribute_loss(attributes, torch.cat(batch.attributes)))
        self.log("detector/loss", loss)
        return loss

    def _usable_targets(self, batch: PhotoBatch) -> tuple[list[Tensor], list[Tensor]]:
        """Returns each image's gold boxes [R, 4] in pixels, cut to the image, and their classes [R].

        Empty boxes, names outside the vocabulary and all the boxes of an unreadable photo are left out.
        """
        name_count = len(self.collate.vocabulary.names)
        usable_boxes = []
        usable_classes = []
        for image_id, boxes, classes in zip(batch.ids, batch.boxes, batch.classes, strict=True):
            in_pixels = boxes.clamp(0, 1) * self.detector.side
            has_area = (box_sizes(in_pixels) >= 1).all(1)
            is_usable = has_area & (classes < name_count) & (image_id not in batch.unreadable)
            usable_boxes.append(in_pixels[is_usable])
            usable_classes.append(classes[is_usable])
        return usable_boxes, usable_classes

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = torch.optim.SGD(trained, self.lr, momentum=0.9, weight_decay=1e-4)
        schedule = linear_warmup_decay(optimizer, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
