"""What a Faster R-CNN back end provides, and all that follows from it."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms, nms

from models.scene_parser.backbone import Maps

SAME_CLASS_IOU, ANY_CLASS_IOU = 0.5, 0.7
"""A detection gives way to a better one that overlaps it this much."""
MIN_SCORE = 0.01


class Detector(nn.Module, ABC):
    """Every photo is scaled to `side` pixels square, so that none is padded to fit its batch.

    Boxes are in those pixels, one tensor [R, 4] for each image, except in `detect` and `box_features`.
    """

    side: int
    feature_size: int

    @abstractmethod
    def backbone_features(self, pixels: Tensor) -> Maps:
        """The feature maps of RGB bytes [B, 3, S, S]."""

    @abstractmethod
    def losses(self, pixels: Tensor, maps: Maps, boxes: list[Tensor], classes: list[Tensor]) -> dict[str, Tensor]:
        """The losses of the proposals and of the box head. Classes count from 0."""

    @abstractmethod
    def propose(self, pixels: Tensor, maps: Maps) -> list[Tensor]: ...

    @abstractmethod
    def roi_features(self, maps: Maps, boxes: list[Tensor]) -> Tensor:
        """RoI Align and the two-layer MLP: [all images' boxes, D]."""

    @abstractmethod
    def classify(self, features: Tensor) -> Tensor:
        """Scores [..., classes + 1], with the background last."""

    @abstractmethod
    def refine(self, features: Tensor, boxes: Tensor) -> Tensor:
        """The regressed boxes [R, 4]. All classes share one regression, since most of them are rare."""

    def detect(self, pixels: Tensor, maps: Maps, max_objects: int) -> list[Tensor]:
        """Each image's boxes as shares of its sides, best first. The best one is kept however weak it is."""
        proposals = self.propose(pixels, maps)
        features = self.roi_features(maps, proposals)
        boxes = self.refine(features, torch.cat(proposals)).float().clamp(0, self.side) / self.side
        scores, classes = self.classify(features).float().softmax(-1)[:, :-1].max(-1)
        sizes = [len(found) for found in proposals]
        images = zip(boxes.split(sizes), scores.split(sizes), classes.split(sizes), strict=True)
        return [_distinct(*image)[:max_objects] for image in images]

    def box_features(self, maps: Maps, boxes: list[Tensor]) -> list[Tensor]:
        """Each image's features [R, D], for boxes as shares of its sides."""
        features = self.roi_features(maps, [found.clamp(0, 1) * self.side for found in boxes])
        return list(features.float().split([len(found) for found in boxes]))


def _distinct(boxes: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
    kept = batched_nms(boxes, scores, classes, SAME_CLASS_IOU)
    kept = kept[nms(boxes[kept], scores[kept], ANY_CLASS_IOU)]
    return boxes[kept[: max(int((scores[kept] >= MIN_SCORE).sum()), 1)]]
