"""What a Faster R-CNN back end provides, and all that follows from it."""

from abc import abstractmethod

import torch
from torch import Tensor

from models.scene_parser.backbone import Maps
from models.scene_parser.detector import RegionDetector, distinct


class FasterRcnn(RegionDetector):
    """A Faster R-CNN, whose parts a subclass takes from a library.

    Boxes are one tensor [R, 4] for each image. They are in pixels, except in `regions`, `detect` and `box_features`.
    """

    @abstractmethod
    def backbone_features(self, pixels: Tensor) -> Maps:
        """Returns the feature maps of RGB bytes [B, 3, S, S]."""

    @abstractmethod
    def losses(self, pixels: Tensor, maps: Maps, boxes: list[Tensor], classes: list[Tensor]) -> dict[str, Tensor]:
        """Returns the losses of the proposals and of the box head, for the gold `boxes` and `classes` (from 0)."""

    @abstractmethod
    def propose(self, pixels: Tensor, maps: Maps) -> list[Tensor]:
        """Returns the boxes that the region proposal network finds in each image."""

    @abstractmethod
    def roi_features(self, maps: Maps, boxes: list[Tensor]) -> Tensor:
        """Returns the features [all images' boxes, D] from RoI Align and the two-layer MLP."""

    @abstractmethod
    def refine(self, features: Tensor, boxes: Tensor) -> Tensor:
        """Returns the regressed boxes [R, 4]. All classes share one regression, since most of them are rare."""

    def regions(self, pixels: Tensor, gold_boxes: list[Tensor], max_objects: int) -> list[tuple[Tensor, Tensor]]:
        maps = self.backbone_features(pixels)
        found = self.detect(pixels, maps, max_objects)
        features = self.box_features(maps, [torch.cat(pair) for pair in zip(found, gold_boxes, strict=True)])
        return list(zip(found, features, strict=True))

    def detect(self, pixels: Tensor, maps: Maps, max_objects: int) -> list[Tensor]:
        """Returns each image's detected boxes [R, 4] as fractions of its sides, best first."""
        proposals = self.propose(pixels, maps)
        features = self.roi_features(maps, proposals)
        boxes = self.refine(features, torch.cat(proposals)).float().clamp(0, self.side) / self.side
        scores, classes = self.best_classes(features)
        counts = [len(found) for found in proposals]
        images = zip(boxes.split(counts), scores.split(counts), classes.split(counts), strict=True)
        detected = []
        for image_boxes, image_scores, image_classes in images:
            kept = distinct(image_boxes, image_scores, image_classes)[:max_objects]
            detected.append(image_boxes[kept])
        return detected

    def box_features(self, maps: Maps, boxes: list[Tensor]) -> list[Tensor]:
        """Returns each image's features [R, D], for boxes as fractions of its sides."""
        features = self.roi_features(maps, [found.clamp(0, 1) * self.side for found in boxes])
        return list(features.float().split([len(found) for found in boxes]))
